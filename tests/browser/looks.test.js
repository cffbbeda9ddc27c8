// What is within reach on a phone, by keyboard and by ear.
import assert from "node:assert/strict";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const PHONE = { viewport: { width: 390, height: 844 } };

/** Fails unless the verdict and the first head are whole on the first screen. */
async function needsNoScrolling(ui, state) {
  await ui.page.evaluate(() => scrollTo(0, 0));
  for (const part of [ui.page.locator(".verdict"), ui.thumbnails.first()]) {
    const { y, height } = await part.boundingBox();
    assert.ok(y >= 0 && y + height <= PHONE.viewport.height, `${state}: it ends at ${y + height}`);
  }
  assert.equal(await ui.page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, state);
}

test("on a phone the verdict and the first heads need no scrolling, on every tab", async (ui) => {
  await needsNoScrolling(ui, "Build");
  await ui.tab("Pretrained").click();
  await ui.button(/^BERT tiny/).click();
  await says(ui.subject, /bert_uncased/);
  await needsNoScrolling(ui, "a pretrained model");
  await ui.button("Break it").click();
  await ui.choose("Bug", "Padding mask forgotten");
  await says(ui.headline, /^Error/);
  await needsNoScrolling(ui, "a planted bug");

  await ui.tab("Build").click();
  await ui.choose("Input", "Random vectors");
  await says(ui.page.locator(".checks"), /Shape/);
  await needsNoScrolling(ui, "random vectors");

  await ui.drop(...["weights_3", "input", "no-scale-in-layer-1"].map((name) => fixture(`tutorial/${name}.pt`)));
  await says(ui.headline, /in layer 1/);
  await needsNoScrolling(ui, "checked code");
  const { y } = await ui.title.boundingBox();
  assert.ok(y < 1.2 * PHONE.viewport.height, `the maps start at ${y}`);
  await ui.button("Show the controls").click();
  await ui.button("Remove the attention").waitFor();
}, PHONE);

test("the keyboard works the arcs of all heads, and keeps the query in sight", async (ui) => {
  await ui.button("All heads").click();
  await ui.page.locator("[aria-label='Draw head 7'][aria-pressed='true']").waitFor();
  const arcs = ui.page.getByRole("group", { name: /^Arcs/ });
  for (const key of ["ArrowDown", "ArrowRight", "ArrowDown", "ArrowRight", "ArrowLeft"]) await arcs.press(key);
  await says(ui.readout, /^18 → 1 /);
  assert.ok((await arcs.evaluate((element) => element.scrollTop)) <= 24);
  await arcs.press("ArrowDown");
  await eventually(async () => assert.equal(await arcs.evaluate((element) => element.scrollTop), 48));
}, { link: "#v=4&view=arcs&input=random&batch=1&tokens=40&query=16" });

test("a click on the picture chooses the query, and the arrow keys move it", async (ui) => {
  const picture = ui.page.locator("canvas.picture");
  const { width } = await picture.boundingBox();
  await picture.click({ position: { x: width / 2 + 8, y: 3 } });
  await ui.title.hover();
  await says(ui.readout, /^r0 c0 →/);
  for (const key of ["ArrowDown", "ArrowRight"]) await picture.press(key);
  await says(ui.page.locator(".media figcaption"), /The query is “r1 c1”/);
}, { link: "#v=4&input=picture&layers=1&heads=2" });

test("a sound plays, and a line follows it over the spectrogram", async (ui) => {
  const player = ui.page.locator("audio[src]");
  await player.evaluate((audio) => Object.assign(audio, { muted: true }).play());
  await ui.page.locator(".track i").waitFor();
  assert.ok(Math.abs((await player.evaluate((audio) => audio.duration)) - 3.3) < 0.1);
}, { link: "#v=4&input=sound&layers=1&heads=1&dModel=16" });
