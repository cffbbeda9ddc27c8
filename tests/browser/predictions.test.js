// A model's answers, and what each head does to them.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { eventually, pageTests, says } from "./support/page.js";
import { FULL, fixture } from "./support/servers.js";

const test = pageTests();

const dropModel = (ui, folder) => ui.drop(...readdirSync(fixture(folder)).map((name) => fixture(`${folder}/${name}`)));

test("a word is filled in, heads are coloured by their effect, and silencing one has that effect", async (ui) => {
  await ui.tab("Pretrained").click();
  await ui.button(/^BERT tiny/).click();
  await says(ui.subject, /bert_uncased/);
  await ui.tab("Predictions").click();
  await says(ui.page.locator(".predictions"), /Put \[MASK\] in the text/);
  await ui.button("A word to fill in").click();
  const answers = ui.page.getByRole("table", { name: "Best answers" });
  await says(answers, /Probability\n\w+\s+[\d.]+%/);

  const maps = await ui.pixels(".thumbnail canvas");
  await ui.button("Colour heads by effect").click();
  const last = ui.button(/^Layer 1, head 1.*Without it/);
  const [, change] = (await last.getAttribute("aria-label")).match(/Without it: (\S+) points/);
  assert.notEqual(await ui.pixels(".thumbnail canvas"), maps);
  await last.click();
  await ui.button("Silence L1 H1").click();
  assert.ok((await says(answers, /Untouched\s+Change/)).includes(change));

  await ui.button("Restore L1 H1").click();
  await ui.button("Show the maps again").click();
  await eventually(async () => assert.equal(await ui.pixels(".thumbnail canvas"), maps));

  await ui.button("Several texts").click();
  await says(ui.page.locator(".detail"), /over all 4 items/);
  await ui.choose("Item", "1 She opened the door …");
  await says(ui.page.locator(".running"), /She opened/);
  await ui.button("Mean of all items").click();
  await says(ui.page.locator(".panels"), /on average over 4 items/);
  await ui.check(/^A batch/).uncheck();
  await says(ui.page.locator(".running"), /France.*She opened/s);
});

test("a dropped token classifier tags each token, and a click reads another", async (ui) => {
  await dropModel(ui, "answers/bert_tokens");
  await says(ui.subject, /2 layers × 3 heads/);
  await ui.box("Text").fill("the cat sat");
  await ui.tab("Predictions").click();
  await ui.button(/^sat (none|animal|place)$/).click();
  await says(ui.page.locator(".predictions"), /The class of “sat”/);
});

test("the list of models fits in a low window", async (ui) => {
  await ui.tab("Pretrained").click();
  const { y, height } = await ui.page.locator(".models").boundingBox();
  assert.ok(y + height <= 600, `it ends at ${y + height}`);
}, { viewport: { width: 1280, height: 600 } });

test("a decoder writes its own target or takes one, and each kind of attention is shown", async (ui) => {
  await dropModel(ui, "answers/t5_next");
  await says(ui.page.locator(".written"), /The model writes/);
  await ui.box("Text").fill("The cat sat on the mat");
  await ui.box("Target").fill("the dog");
  await ui.choose("Attention", "Cross");
  await says(ui.subject, /cross attention/);
  await ui.button(/^Layer 0, head 0/).click();
  await says(ui.readout, /^<pad> ▸ \S+ → /);
  for (const view of ["Arcs", "Steps", "Heatmap"]) {
    await ui.tab(view).click();
    await says(ui.title, /Layer 0, head 0/);
  }
  await ui.tab("Predictions").click();
  await ui.button("Silence L0 H0").click();
  await says(ui.page.getByRole("table", { name: "Best answers" }), /Untouched/);
  await ui.choose("Attention", "Decoder");
  await says(ui.subject, /one head silenced, decoder attention/);
  await ui.button("Silence L0 H0").waitFor();
});

test("Whisper writes down the sample, and its cross-attention has each word over the sound", async (ui) => {
  await ui.tab("Pretrained").click();
  await ui.button(/^Whisper/).click();
  await says(ui.page.locator(".written"), /The model writes “\w+ \w+/, 240_000);
  await ui.choose("Attention", "Cross");
  await says(ui.subject, /cross attention/);
  const before = await ui.readout.innerText();
  await ui.page.getByRole("img", { name: /each written word/ }).click();
  await eventually(async () => assert.notEqual(await ui.readout.innerText(), before));
}, { skip: !FULL });
