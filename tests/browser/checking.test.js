// Everyday jobs under My files: the three cards, their questions, and the check of a user's code.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const LAPTOP = { viewport: { width: 1280, height: 720 } };

const card = (ui, name) => ui.page.getByRole("region", { name, exact: true });
const dropped = (name) => fixture(`tutorial/${name}.pt`);

/** Waits until all of an element is in the window. */
const isInSight = (locator) =>
  eventually(async () => {
    const { y, height } = await locator.boundingBox();
    assert.ok(y >= 0 && y + height <= locator.page().viewportSize().height + 1, `it is at ${y}`);
  });

test("three files give the verdict with no question, and Replace and Remove change it", async (ui) => {
  await ui.drop(dropped("correct-pre-gelu"), dropped("weights_3"), dropped("input"));
  await says(ui.page.locator(".verdict"), /Matches a Pre-LN encoder with erf GELU and 4 heads/);
  await says(card(ui, "Weights"), /weights_3\.pt\s+3 layers, d_model 24/);
  await says(card(ui, "Input"), /input\.pt\s+Token ids: 2 items of 9 tokens/);
  await says(card(ui, "Attention"), /3 layers × 4 heads.*output was saved/);
  await says(ui.page.locator(".heatmaps figcaption"), /Your attention\nA correct encoder\nDifference/);

  await card(ui, "Attention").getByLabel("Replace").setInputFiles(dropped("no-scale-in-layer-1"));
  await says(ui.page.locator(".verdict"), /layer 1/i);
  const findings = await says(ui.findings, /no-scale[^]*Wrong[^]*Right/);
  await ui.page.reload();
  assert.equal(await says(ui.findings, /no-scale/), findings);

  await card(ui, "Input").getByLabel("Replace").setInputFiles(dropped("weights_3"));
  await says(ui.alert, /weights_3\.pt holds weights, not an input/);
  await ui.button("Remove the weights").click();
  await says(ui.subject, /^no-scale-in-layer-1\.pt: [^,]*$/);
  await says(card(ui, "Attention"), /Add the weights/);
});

test("a mistake that only the output shows is named", async (ui) => {
  await ui.drop(dropped("weights_1"), dropped("input"), dropped("merge-in-the-only-layer"));
  await says(ui.findings, /merge-no-transpose/);
});

test("there is one control for padding and one for causality, whichever side is shown", async (ui) => {
  await ui.drop(dropped("correct-pre-gelu"), dropped("weights_3"), dropped("input"));
  await says(ui.page.locator(".verdict.healthy"), /Matches a/);
  await ui.choose("Causal", "It should be");
  await says(ui.headline, /^Error/);
  await ui.choose("Causal", "From the files: no");
  await ui.box("Padding").fill("9 9 9");
  await says(ui.alert, /for 3 items/);
  await ui.box("Padding").fill("");
  await ui.choose("Show", "The weights' run");
  await says(ui.verdict, /^Both sets of attention agree/);
  await ui.unfold("Masks and patterns");
  await ui.page.getByRole("combobox", { name: "Pattern" }).waitFor();
  assert.equal(await ui.page.getByLabel(/padding|lengths|attention mask/i).count(), 1);
  assert.equal(await ui.page.getByLabel(/causal/i).count(), 1);
});

test(
  "weights alone ask for their heads in sight, and nothing is judged until then",
  async (ui) => {
    await ui.drop(dropped("weights_3"));
    await says(ui.headline, /One question first/);
    await isInSight(card(ui, "Weights").locator(".question"));
    assert.equal(await ui.thumbnails.count(), 0);
    await ui.choose("Heads", "4");
    await says(ui.subject, /^weights_3\.pt: 3 layers × 4 heads/);
  },
  LAPTOP,
);

test(
  "a wrong role is explained in sight, and once it is right every setting can be reached",
  async (ui) => {
    await ui.drop(fixture("own/unknown_names.safetensors"));
    await ui.choose("Heads", "2");
    await ui.unfold("The role of each tensor");
    const role = ui.page.getByRole("combobox", { name: /q_proj\.weight/ });
    await role.selectOption("ignore");
    await says(ui.alert, /query/);
    await isInSight(ui.alert);
    await role.selectOption("query.weight");
    await says(ui.subject, /^unknown_names\.safetensors/);
    for (const [name, choice] of [["Norm formula", "rms"], ["Activation", "gelu"]]) {
      await ui.button(/^Layer 1, head 0/).click();
      await says(ui.title, /^Layer 1/);
      const before = await ui.readout.innerText();
      await ui.choose(name, choice);
      await eventually(async () => assert.notEqual(await ui.readout.innerText(), before));
    }
  },
  LAPTOP,
);

test("attention dropped with a checkpoint is kept, even if the checkpoint is broken", async (ui) => {
  const [config, weights] = ["config.json", "model.safetensors"].map((name) => fixture(`families/bert/${name}`));
  await ui.drop(config, weights, fixture("attention/nan_row.npy"));
  await says(ui.headline, /NaN or infinity/);
  await says(card(ui, "Weights"), /Checkpoint/);

  await ui.drop(config, { name: "model.safetensors", bytes: readFileSync(weights).subarray(0, 900) }, fixture("attention/healthy.npy"));
  await says(ui.alert, /model\.safetensors/);
  await says(ui.subject, /^healthy\.npy/);
  await says(card(ui, "Weights"), /Choose/);
});

test("a folder that is broken, empty or of links is explained, and the last model keeps its own name", async (ui) => {
  const root = mkdtempSync(join(tmpdir(), "attnscope-folders-"));
  const choose = (folder) => ui.page.getByLabel("Choose a folder").setInputFiles(folder);
  try {
    for (const name of ["broken", "cache/blobs", "cache/snapshots/0a"]) mkdirSync(join(root, name), { recursive: true });
    writeFileSync(join(root, "broken/config.json"), readFileSync(fixture("families/bert/config.json")));
    writeFileSync(join(root, "broken/model.safetensors"), "cut short");
    writeFileSync(join(root, "cache/blobs/0a1b"), "{}");
    symlinkSync("../../blobs/0a1b", join(root, "cache/snapshots/0a/config.json"));

    await ui.tab("My files").click();
    await choose(fixture("families/bert_shards"));
    await says(ui.subject, /^bert_shards/);
    await choose(join(root, "broken"));
    await says(ui.alert, /model\.safetensors/);
    await choose(join(root, "cache"));
    await says(ui.alert, /Hugging Face's cache/);
    await ui.page.getByLabel("Choose a folder").dispatchEvent("cancel");
    await says(ui.page.locator(".target"), /empty or holds only symbolic links/);
    await says(ui.subject, /^bert_shards/);
    await says(card(ui, "Weights"), /bert_shards/);
  } finally {
    rmSync(root, { recursive: true });
  }
});

test("a rule that the fit found broken is not listed as unchecked", async (ui) => {
  await ui.drop(fixture("tables/zeros.pt"), fixture("tables/zeros-run.pt"));
  await says(ui.findings, /No positions[^]*the same vector for every place/);
  await ui.unfold("Not checked");
  assert.doesNotMatch(await says(ui.page.locator(".unchecked"), /Inverted mask/), /No positions/);
});
