// RMSNorm, rotary positions and relative biases in the page.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();

test("Build has RMSNorm, rotary positions and a free head width, and Steps shows them", async (ui) => {
  await ui.unfold("Architecture");
  await ui.number("Head width").fill("5");
  await ui.choose("Positions", "rotary");
  await says(ui.alert, /a head cannot be 5 wide/);
  await ui.number("Head width").fill("6");
  await ui.number("Rotary base").fill("500");
  await ui.choose("Norm formula", "rms");
  await ui.number("Heads").fill("3");
  await says(ui.subject, /3 heads/);
  assert.equal(await ui.number("d_model").inputValue(), "64");

  await ui.tab("Steps").click();
  await says(ui.page.locator(".flow"), /Rotate q and k\s+\[1, 3, \d+, 6\][^]*Add the residual[^]*RMSNorm/);
  await ui.tab(/Rotate/).click();
  await says(ui.page.locator(".equations"), /Rotate[^]*= 500/);
  await eventually(() => assert.match(ui.page.url(), /v=5.*headWidth=6.*normStyle=rms.*rotaryBase=500/));
});

test("Steps has a column for a relative bias, and its columns add up", async (ui) => {
  const folder = fixture("modern/mpnet_text");
  await ui.drop(...readdirSync(folder).map((name) => `${folder}/${name}`));
  await says(ui.subject, /1 layer × 1 head/);
  await ui.tab("Steps").click();
  await ui.tab(/Mask/).click();
  await says(ui.page.locator(".steps thead"), /scaled[^]*bias[^]*masked/);
  const cells = await ui.page.locator(".steps tbody tr:not([aria-hidden])").nth(2).locator("td").allInnerTexts();
  const [scaled, bias, , masked] = cells.slice(3).map((text) => Number(text.replace("−", "-")));
  assert.ok(bias !== 0 && Math.abs(scaled + bias - masked) < 2e-3, cells.join(" "));

  await ui.button("Export").click();
  assert.match(`${(await ui.download(ui.button("CSV"))).bytes}`, /query,key,score,scaled,bias,masked,softmax/);
  assert.match(`${(await ui.download(ui.button("SVG"))).bytes}`, />Bias</);
});
