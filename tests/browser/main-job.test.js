// Build an encoder, see every head, read the verdict.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { eventually, pageTests, says } from "./support/page.js";
import { ROOT, fixture } from "./support/servers.js";

const test = pageTests();
const count = (locator, expected) => eventually(async () => assert.equal(await locator.count(), expected));

test("it opens on a drawn encoder, from a subfolder, within the download budget and with no other host", async (ui) => {
  await says(ui.verdict, /Rows are valid\. Not sparse: 0 of 24 heads.*normal before training/);
  await count(ui.thumbnails, 24);
  const gzipped = (path) => gzipSync(readFileSync(join(ROOT, "dist", path))).length;
  const fetched = [...new Set(ui.site.requests)].filter((path) => path !== "/offline.js").map((path) => (path === "/" ? "index.html" : path));
  assert.ok(fetched.some((path) => path.includes("engine/single")));
  for (const engine of ["single", "threads"]) {
    const total = fetched.reduce((sum, path) => sum + gzipped(path.replace("single", engine)), 0);
    assert.ok(total <= 1_500_000, `${total} bytes with the ${engine} engine`);
  }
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
  await says(ui.findings, /entropy is 0\.99/);
  await ui.choose("Preset", "PyTorch tutorial");
  await says(ui.verdict, /warning: saturated softmax, in layer 0/);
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

test("each planted bug is found, or the page says why it cannot be", async (ui) => {
  await ui.unfold("Break it");
  await ui.choose("Bug", "No 1/√d_k");
  await says(ui.page.locator("aside .notice"), /cannot be seen here/);
  await ui.choose("Bug", "Fully masked row");
  await says(ui.verdict, /faulty: NaN or infinity, in layer 0/);
  await ui.button("Go to row 12").click();
  await says(ui.readout, /^\[PAD\] → The NaN/);
  await says(ui.page.locator(".legend"), /Masked\s+NaN/);
  await ui.button("Remove the bug").click();
  await says(ui.verdict, /^Rows are valid/);
  await ui.button("Mask after the softmax").click();
  await says(ui.verdict, /rows that do not sum to 1/);
});

test("the tour goes from untrained to broken, downloads nothing, and can be ended", async (ui) => {
  await ui.button("Tour").click();
  await ui.button("Next").click();
  await says(ui.subject, /steps of training/);
  await ui.button("Next").click();
  await ui.button(/Load MiniLM/).waitFor();
  await ui.button("Next").click();
  await says(ui.verdict, /attention on padding/);
  await ui.button("End the tour").click();
  await count(ui.page.getByRole("region", { name: "Tour" }), 0);
  assert.deepEqual(ui.hub.requests, []);
});
