// Build an encoder, see every head, read the verdict.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const count = (locator, expected) => eventually(async () => assert.equal(await locator.count(), expected));

test("it opens on a drawn encoder, from a subfolder, and with no other host", async (ui) => {
  await says(ui.verdict, /Rows are valid\. Not sparse: 0 of 24 heads.*normal before training/);
  await count(ui.thumbnails, 24);
  await says(ui.headline, /^No fault found$/);
  const resources = await ui.page.evaluate(() => performance.getEntriesByType("resource").map((entry) => entry.name));
  assert.deepEqual([...resources.filter((name) => !name.startsWith(ui.site.url)), ...ui.hub.requests], []);
});

test("the grid follows the controls, and d_model and heads follow each other", async (ui) => {
  const before = await ui.pixels(".thumbnail canvas");
  await ui.number("Layers").fill("5");
  await ui.number("Heads").fill("4");
  await count(ui.thumbnails, 20);
  assert.notEqual(await ui.pixels(".thumbnail canvas"), before);

  await ui.number("Heads").fill("7");
  await says(ui.page.locator(".followed"), /7 heads do not divide 64, so d_model moved to 63/);
  await count(ui.thumbnails, 35);
  await ui.number("d_model").fill("96");
  await eventually(async () => assert.equal(await ui.number("Heads").inputValue(), "6"));
  await ui.page.getByRole("slider", { name: "Layer count" }).press("ArrowLeft");
  await count(ui.thumbnails, 24);
});

test("the presets teach their lessons", async (ui) => {
  await ui.choose("Preset", "JavaScript tutorial");
  await says(ui.findings, /entropy of attention is 0\.99/);
  await ui.choose("Preset", "PyTorch tutorial");
  await says(ui.headline, /^Warning: Saturated softmax$/);
  await says(ui.verdict, /warning in layer 0\. /);
  await says(ui.page.locator(".preset .hint"), /oversized scores saturate/);
  await ui.button("Use scaled embeddings").click();
  await says(ui.verdict, /^Rows are valid\. /);
  await ui.choose("Preset", "NumPy tutorial");
  await ui.choose("Input", "Random vectors");
  await says(ui.page.locator(".checks"), /✓ Shape: \[2, 10, 64\] → \[2, 10, 64\]\s+✓ Finite.*\s+Mean change \|output − input\|: 0\.1[0-7]/);
  await ui.choose("Item", "1");
  await ui.tab("Layers").click();
  await count(ui.page.getByRole("img", { name: /by layer: .* ends at/ }), 4);
});

test("the keyboard moves through heads and cells, and the pointer reads a cell", async (ui) => {
  await ui.thumbnails.first().focus();
  for (const key of ["ArrowRight", "ArrowDown"]) await ui.page.keyboard.press(key);
  await says(ui.title, /Layer 1, head 1/);
  for (const key of ["ArrowDown", "ArrowRight", "ArrowRight"]) await ui.heatmap.press(key);
  await says(ui.readout, /^animal → didn't 0\.\d{3} row entropy (0\.9\d|1\.00)$/);
  await says(ui.page.locator(".running .query"), /^animal$/);
  await ui.heatmap.hover();
  await says(ui.readout, /^(street|the|because) → /);
  await ui.choose("Scale", "Fixed 0–1");
  await says(ui.page.locator(".legend"), /1\.00\s+Linear scale, fixed/);
});

test("bad input is explained beside its cause, and the last picture stays", async (ui) => {
  const picture = await ui.pixels(".thumbnail canvas");
  await ui.box("Text").fill("  ");
  await says(ui.page.locator(".top").getByRole("alert"), /text is empty/);
  assert.equal(await ui.pixels(".thumbnail canvas"), picture);
  await ui.box("Text").fill("<script>alert(1)</script> 你好 🙂");
  await says(ui.page.locator(".running"), /< script > alert \( 1 \) < \/ script > 你 好 🙂/);
  await count(ui.alert, 0);

  await ui.number("d_model").fill("65536");
  await says(ui.page.locator("aside").getByRole("alert"), /would need .* GB/);
  await ui.number("Layers").fill("-1");
  await says(ui.alert, /Layers must be a whole number from 1 up/);
  await count(ui.thumbnails, 24);
});

for (const [link, cause] of [
  ["#v=1&heads=banana", /heads=banana/],
  ["#v=1&heads=7", /do not divide/],
  ["#v=9", /version/],
  ["#%E0%A4%A", /could not be read/],
]) {
  const body = async (ui) => {
    await says(ui.alert, cause);
    await count(ui.thumbnails, 24);
  };
  test(`the mangled link ${link} gets a message and the default picture`, body, { link });
}

test("a share link and a reload restore the model, text, view and selection", async (ui) => {
  await ui.number("Heads").fill("2");
  await ui.box("Text").fill("a & b = 100% #你");
  await ui.button(/^Layer 2, head 1/).click();
  await ui.heatmap.press("ArrowDown");
  await ui.tab("Arcs").click();
  const readout = await says(ui.readout, /^& → a/);
  await ui.button("Share").click();
  const link = await ui.box("Link").inputValue();
  for (const open of [() => ui.page.reload(), () => ui.page.goto(`${ui.site.url}icon.svg`).then(() => ui.page.goto(link))]) {
    await open();
    await says(ui.title, /Layer 2, head 1/);
    assert.equal(await says(ui.readout, /→/), readout);
    assert.equal(await ui.tab("Arcs").getAttribute("aria-selected"), "true");
  }
});

const released = JSON.parse(readFileSync(fixture("released/link-v1.json")));
test(
  "a version 1 link that sets every field still shows what it did",
  async (ui) => {
    assert.deepEqual([await ui.title.innerText(), await ui.readout.innerText(), await ui.subject.innerText()], released.shows);
    await count(ui.alert, 0);
  },
  { link: released.link },
);

test("a planted bug is named with its lines of code, or the page offers the comparison that names it", async (ui) => {
  await ui.unfold("Break it");
  const menu = ui.page.getByRole("combobox", { name: "Bug" });
  await count(menu.locator("optgroup"), 7);
  await count(menu.locator("optgroup option"), 33);
  await ui.choose("Bug", "Scores not divided by √d_k");
  await says(ui.page.locator("aside .notice"), /Named from the measurements alone/);
  await says(ui.page.locator(".finding .fix").first(), /^Wrong\s+.*scores.*\s+Right\s+.*sqrt/);

  await ui.choose("Bug", "Heads split without a transpose");
  await ui.choose("Plant it in", "Layer 1");
  await says(ui.subject, /no-transpose planted in layer 1/);
  await says(ui.page.locator("aside .notice"), /These measurements cannot show it/);
  await ui.button("Compare with the correct run").click();
  await says(ui.headline, /^Error: Heads split without a transpose$/);
  await says(ui.verdict, /first difference is in layer 1/);
  await ui.button("Remove the bug").click();
  await says(ui.headline, /^No fault found$/);

  await ui.choose("Bug", "Mask tiled over the heads");
  await ui.button("Run such a batch").click();
  await says(ui.headline, /^Error: Mask tiled over the heads$/);
});

test("a finding leads to its row, and the rules that could not be checked say why", async (ui) => {
  await ui.unfold("Not checked");
  await says(ui.page.locator(".unchecked"), /Attention on padding\. No key is known to be padding/);
  await ui.unfold("Break it");
  await ui.choose("Bug", "Fully masked rows");
  await says(ui.verdict, /faulty, first in layer 0\./);
  await says(ui.headline, /Fully masked rows/);
  await ui.button("Go to row 12").click();
  await says(ui.readout, /^\[PAD\] → The NaN/);
  await says(ui.page.locator(".legend"), /Masked\s+NaN/);
  await ui.button("Remove the bug").click();
  await says(ui.verdict, /^Rows are valid/);
  await ui.button("Mask after the softmax").click();
  await says(ui.verdict, /rows are faulty/);
});

test("the tour goes from untrained to broken, downloads nothing, and gives the user's work back", async (ui) => {
  await ui.number("Layers").fill("2");
  await ui.box("Text").fill("my own words");
  await ui.button("Tour").click();
  await ui.button("Next").click();
  await says(ui.subject, /steps of training/);
  await ui.button("Next").click();
  await ui.button(/Load MiniLM/).waitFor();
  await ui.button("Next").click();
  await says(ui.headline, /Padding mask forgotten/);
  await ui.button("End the tour").click();
  await count(ui.page.getByRole("region", { name: "Tour" }), 0);
  await says(ui.subject, /^An untrained encoder: 2 layers × 8 heads × 3 queries/);
  assert.deepEqual(ui.hub.requests, []);
});
