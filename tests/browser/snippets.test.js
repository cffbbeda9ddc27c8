// The page's snippets: copied, run in PyTorch, and what they save dropped on the page.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before } from "node:test";
import { pageTests, says } from "./support/page.js";
import { ROOT } from "./support/servers.js";

const test = pageTests();
const python = process.env.ATTNSCOPE_PYTHON;
const needsPython = { skip: !python && "ATTNSCOPE_PYTHON names no Python with PyTorch" };
const saved = mkdtempSync(join(tmpdir(), "attnscope-snippets-"));

before(() => python && execFileSync(python, [join(ROOT, "tests/reference/run_snippets.py"), saved], { stdio: "pipe" }));
after(() => rmSync(saved, { recursive: true }));

/** Drops every file of a folder that a snippet wrote to. */
const dropAll = (ui, folder) => ui.drop(...readdirSync(join(saved, folder)).map((name) => join(saved, folder, name)));

test(
  "each snippet is copied whole",
  async (ui) => {
    await ui.tab("My files").click();
    await ui.button("How to save them").click();
    const ways = {
      "Your own module": "own_module.py",
      "nn.TransformerEncoder": "transformer_encoder.py",
      "Hugging Face": "hugging_face.py",
      NumPy: "numpy_encoder.py",
      JavaScript: "javascript_encoder.js",
    };
    for (const [title, name] of Object.entries(ways)) {
      await ui.tab(title).click();
      await ui.button("Copy").click();
      await says(ui.page.locator(".sheet"), /Copied/);
      assert.equal(await ui.page.evaluate(() => navigator.clipboard.readText()), readFileSync(join(ROOT, `www/snippets/${name}`), "utf8"));
      assert.ok(await ui.page.locator(".sheet pre").evaluate((code) => code.scrollWidth <= code.clientWidth), `${name} is cut off`);
    }
  },
  { permissions: ["clipboard-read", "clipboard-write"] },
);

test(
  "a user's own module is cleared, and its mistake is named",
  async (ui) => {
    await dropAll(ui, "own");
    await says(ui.page.locator(".verdict"), /Matches a Pre-LN encoder with erf GELU and 3 heads/);
    await dropAll(ui, "own_unscaled");
    await says(ui.findings, /no-scale/);
    await says(ui.page.locator(".verdict"), /layer 1/i);
    await ui.tab("Steps").click();
    await ui.button("Show the weights' run").first().click();
    await says(ui.page.locator(".lesson"), /Softmax/);
    await dropAll(ui, "own_dropout");
    await says(ui.headline, /Dropout left on/);
  },
  needsPython,
);

test("an encoder in JavaScript is cleared, and one long list of its maps is drawn as layers", async (ui) => {
  const folder = join(saved, "javascript");
  mkdirSync(folder);
  copyFileSync(join(ROOT, "tests/fixtures/students/my_encoder.js"), join(folder, "my_encoder.js"));
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  const snippet = readFileSync(join(ROOT, "www/snippets/javascript_encoder.js"), "utf8");
  for (const code of [snippet, snippet.replace("stringify({ input, attention,", "stringify({ input, attention: attention.flat(),")]) {
    execFileSync("node", ["--input-type=module", "-e", code], { cwd: folder });
    await ui.drop(join(folder, "weights.json"), join(folder, "run.json"));
    await says(ui.headline, /Matches a Post-LN encoder with ReLU and 4 heads/);
    await says(ui.subject, /3 layers × 4 heads/);
    await ui.button(/^Remove/).last().click();
  }
});

test(
  "an encoder in NumPy has its wrong scale named",
  async (ui) => {
    await dropAll(ui, "numpy");
    await says(ui.findings, /scale-d-model|no-root/);
    await says(ui.readout, /cat|the/);
  },
  needsPython,
);

test(
  "nn.TransformerEncoder is cleared under either norm order, with padding and a causal mask",
  async (ui) => {
    await dropAll(ui, "encoder");
    await says(ui.page.locator(".verdict"), /Matches a Post-LN encoder with ReLU and 8 heads/);
    await dropAll(ui, "encoder_causal");
    await says(ui.page.locator(".verdict"), /Matches a (causal )?Pre-LN encoder with erf GELU and 8 heads/);
  },
  needsPython,
);

test(
  "a forgotten batch_first is named, and an input that is meant to have its tokens first is cleared",
  async (ui) => {
    await dropAll(ui, "encoder_forgotten_flag");
    await says(ui.headline, /Batch and tokens swapped/);
    await dropAll(ui, "encoder_tokens_first");
    await says(ui.headline, /Matches a Post-LN encoder/);
  },
  needsPython,
);

test(
  "maps that NaN has taken are not blamed on a mistake that gives the same NaN",
  async (ui) => {
    await dropAll(ui, "nan_padding");
    await says(ui.headline, /^Error: NaN in the input$/);
    await dropAll(ui, "empty_item");
    await says(ui.verdict, /^Item 1 is all padding/);
    await dropAll(ui, "times_infinity");
    await says(ui.verdict, /^All your maps in layer 0 are NaN, though the input is finite/);
    assert.doesNotMatch(await ui.page.locator(".panels").innerText(), /nan-input/);
  },
  needsPython,
);

test(
  "the folder saved from BERT, T5 or DINOv2 fills all three cards and is cleared",
  async (ui) => {
    await ui.tab("My files").click();
    for (const [name, size] of [["bert", /batch of 2/], ["t5", /2 layers × 4 heads/], ["dinov2", /2 heads × 17 queries/]]) {
      await ui.page.getByLabel("Choose a folder").setInputFiles(join(saved, name, "run"));
      await says(ui.subject, size);
      await says(ui.subject, /compared with a correct encoder with run$/);
      assert.equal(await ui.page.locator(".verdict.error").count(), 0, await ui.verdict.innerText());
      await ui.tab("Compare").click();
      await says(ui.page.locator(".panels"), /They agree/);
    }
  },
  needsPython,
);
