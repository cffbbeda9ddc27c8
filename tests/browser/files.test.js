// The user's own weights, attention, pictures and sounds.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { eventually, pageTests, says } from "./support/page.js";
import { ROOT, fixture } from "./support/servers.js";

const test = pageTests();

test("dropped attention is diagnosed to the row, and a bad file leaves it in place", async (ui) => {
  await ui.drop(fixture("attention/nan_row.npy"));
  await says(ui.verdict, /^1 of 150 rows is faulty in layer 1\./);
  await says(ui.headline, /NaN or infinity/);
  await ui.button("Show me").click();
  await says(ui.title, /Layer 1, head 2/);
  await says(ui.readout, /row 4: NaN/);

  await ui.drop(fixture("attention/cut_short.npy"));
  await says(ui.alert, /^cut_short\.npy: /);
  await ui.drop(fixture("attention/no_attention_recorded.pt"));
  await says(ui.alert, /eager/);
  await says(ui.subject, /^nan_row\.npy/);
  await ui.button("Share").click();
  await says(ui.page.locator(".popup"), /files cannot travel/);
});

test("a file's encoder, decoder and cross attention can each be shown", async (ui) => {
  await ui.drop(fixture("reports/nan_in_cross.pt"));
  await says(ui.subject, /encoder attention: 6 layers × 8 heads × 11 queries/);
  await ui.choose("Attention", "Decoder");
  await says(ui.subject, /decoder attention: .* 7 queries × 7 keys/);
  await ui.button("Show me").click();
  await says(ui.subject, /cross attention: .* 7 queries × 11 keys/);
  await ui.box("Target tokens").fill("Das Brot ist sehr warm . Ende");
  await says(ui.readout, /^Das ▸ Brot → translate NaN/);
});

test("layers of different shapes have their own heads and items", async (ui) => {
  await ui.drop(fixture("reports/swin_stages.pt"));
  await says(ui.subject, /2 layers of different shapes/);
  assert.equal(await ui.thumbnails.count(), 6);
  await ui.choose("Item", "3");
  await ui.button(/^Layer 1, head 3/).click();
  await says(ui.title, /^Layer 1, head 3/);
  assert.equal(await ui.page.getByRole("combobox", { name: "Item" }).count(), 0);
  await ui.page.keyboard.press("ArrowUp");
  await says(ui.title, /^Layer 0, head 1/);
  await ui.tab("Rollout").click();
  await says(ui.page.locator(".detail .notice"), /Rollout needs layers that all have the same tokens/);
});

test("tokens, padding and axes can be typed in", async (ui) => {
  await ui.drop(fixture("attention/mask_forgotten.npy"));
  await says(ui.page.locator(".file"), /\[3, 5, 10, 10\], read as LHQK/);
  await ui.box("Tokens").fill("['a', 'b', '##c', 'd', 'e', 'f', 'g', 'h', 'i', 'j']");
  await ui.box("Padding").fill("[1, 1, 1, 1, 1, 1, 1, 0, 0, 0]");
  await says(ui.findings, /row 0 \(“a”\) has .* on padding/);
  await ui.box("Axes").fill("bhqk");
  await says(ui.subject, /1 layers? × 5 heads.*batch of 3/);
  await ui.choose("Item", "2");
  await ui.box("Axes").fill("LQK");
  await says(ui.alert, /LQK/);
});

test("a folder of shards opens, and downloads as a model that opens again", async (ui) => {
  await ui.tab("My files").click();
  await ui.page.getByLabel("Choose a folder").setInputFiles(fixture("families/bert_shards"));
  await says(ui.subject, /^bert_shards/);
  await says(ui.readout, /^1 → 1/);
  const readout = await ui.readout.innerText();
  await ui.button("Export").click();
  await ui.drop(await ui.download(ui.button("Download model")));
  await says(ui.subject, /^attnscope-model\.safetensors/);
  assert.equal(await ui.readout.innerText(), readout);
});

/** A JPEG with an EXIF segment that says "turn a quarter clockwise". */
function turned(jpeg) {
  const exif = Buffer.from("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000", "hex");
  return Buffer.concat([jpeg.subarray(0, 2), exif, jpeg.subarray(2)]);
}

test("a dropped picture is turned upright, and a hovered patch lights it", async (ui) => {
  // Red on the left and blue on the right, so that upright it has red on top.
  const address = await ui.page.evaluate(() => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 300, height: 100 });
    const pen = canvas.getContext("2d");
    for (const [colour, x] of [["red", 0], ["blue", 150]]) Object.assign(pen, { fillStyle: colour }).fillRect(x, 0, 150, 100);
    return canvas.toDataURL("image/jpeg");
  });
  await ui.drop({ name: "photo.JPG", type: "image/jpeg", bytes: turned(Buffer.from(address.split(",")[1], "base64")) });
  await says(ui.subject, /197 queries/);
  const picture = ui.page.locator("canvas.picture");
  await eventually(async () => {
    const [red, , blue] = await picture.evaluate((canvas) => [...canvas.getContext("2d").getImageData(canvas.width * 0.4, canvas.height * 0.2, 1, 1).data]);
    assert.ok(red > blue);
  });
  const before = await ui.pixels("canvas.picture");
  await picture.hover({ position: { x: 35, y: 5 } });
  await says(ui.readout, /^r0 c1 →/);
  assert.notEqual(await ui.pixels("canvas.picture"), before);

  await ui.button("Export").click();
  const overlay = await ui.download(ui.button("Overlay PNG"));
  assert.deepEqual([overlay.name, overlay.bytes.subarray(1, 4).toString()], ["overlay-query-0.png", "PNG"]);
  await ui.page.keyboard.press("Escape");

  await ui.box("Text").fill("what is red");
  await says(ui.page.locator(".detail"), /\d+% crosses between text and media/);
  await ui.drop({ name: "broken.png", type: "image/png", bytes: "not a picture" });
  await says(ui.alert, /broken\.png: .*cannot decode/);
  await says(ui.subject, /200 queries/);
});

/** A stereo tone as a 16-bit WAV file. */
function wave(seconds, rate) {
  const header = Buffer.from(readFileSync(join(ROOT, "www/samples/speech.wav")).subarray(0, 44));
  const samples = Int16Array.from({ length: 2 * seconds * rate }, (_, index) => 8000 * Math.sin(index / 30));
  header.writeUInt16LE(2, 22);
  header.writeUInt16LE(4, 32);
  for (const [offset, value] of [[4, samples.byteLength + 36], [24, rate], [28, 4 * rate], [40, samples.byteLength]]) header.writeUInt32LE(value, offset);
  return { name: "tone.wav", type: "audio/wav", bytes: Buffer.concat([header, Buffer.from(samples.buffer)]) };
}

test(
  "a dropped stereo recording is shown in seconds and cropped, and a long one is refused",
  async (ui) => {
    await ui.drop(wave(2, 44_100));
    await says(ui.subject, /1500 queries/);
    await says(ui.page.locator(".detail"), /Cropped to the clip/);
    await ui.page.locator("canvas.sound").hover();
    await says(ui.readout, /^0\.9\d s →/);
    await ui.drop(wave(31, 8000));
    await says(ui.alert, /tone\.wav: it lasts 31\.0 seconds/);
    await ui.button("Sample").click();
    await eventually(async () => {
      for (const part of [ui.title, ui.page.locator("canvas.sound")]) await part.hover();
      assert.match(await ui.readout.innerText(), /^1\.[45]\d s →/);
    });
  },
  { link: "#v=1&layers=1&heads=2" },
);
