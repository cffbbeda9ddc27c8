// Training in the page.
import assert from "node:assert/strict";
import { eventually, pageTests, says } from "./support/page.js";

const test = pageTests();
const SMALL = { link: "#v=1&dModel=16&heads=1&layers=1&dFf=32&panel=training" };
const status = (ui) => ui.page.locator("#training-status");

test("one click makes attention sparse; the model answers, replays, survives a moved control, and reopens", async (ui) => {
  const sentence = await ui.box("Text").inputValue();
  await ui.tab("Training").click();
  await ui.button("Start").click();
  await says(status(ui), /Step (\d+) of \1 .*accuracy (99|100).* (0\.[7-9]\d|1\.00) on the right key/);
  await says(ui.title, /sparse/);
  assert.equal(await ui.page.getByRole("img", { name: /by step: .* ends at/ }).count(), 5);
  await ui.box("Text").fill("3 1 4 1 5 9 2 6");
  await says(ui.page.locator(".answer"), /6\s+2\s+9\s+5\s+1\s+4\s+1\s+3\s*$/);
  await says(ui.page.locator(".legend"), /Right key/);
  const verdict = await says(ui.verdict, /^Rows are valid\. \d+ of 24/);
  const saved = await ui.download(ui.button("Download model"));

  await ui.page.getByRole("slider", { name: "Replay" }).press("Home");
  await says(ui.verdict, /Not sparse/);
  assert.equal((await ui.download(ui.button("Download model at step 0"))).name, "attnscope-model-step-0.safetensors");
  await ui.page.getByRole("slider", { name: "Replay" }).press("End");
  await ui.number("Layers").fill("2");
  await says(ui.subject, /An untrained encoder/);
  await ui.button("Show the trained model").click();
  await says(ui.subject, /after 300 steps/);
  await ui.button("Reset").click();
  await eventually(async () => assert.equal(await ui.box("Text").inputValue(), sentence));

  await ui.drop(saved);
  await says(ui.subject, /^attnscope-model/);
  assert.match(await ui.box("Text").inputValue(), /^\d( \d){7}$/);
  await ui.box("Text").fill("3 1 4 1 5 9 2 6");
  await eventually(async () => assert.equal(await ui.verdict.innerText(), verdict));
});

test("it steps, pauses and resumes, and shows the memory that its settings save", async (ui) => {
  await ui.tab("Training").click();
  await ui.unfold("Training settings");
  await ui.check("Activation checkpointing").check();
  await ui.choose("Precision", "f16");
  await ui.box("Steps").fill("5000");
  for (const step of [1, 2]) {
    await ui.button("Single step").click();
    await says(status(ui), new RegExp(`^Step ${step} of 5000`));
  }
  await says(ui.page.locator(".panels"), /steps a second: \d+% forward.*Activation memory: .*, down from .*Loss scale/);
  await ui.button("Resume").click();
  await says(status(ui), /^Step \d\d/);
  await ui.button("Pause").click();
  await ui.button("Resume").waitFor();
  const paused = Number((await status(ui).innerText()).split(" ")[1]);
  await ui.button("Single step").click();
  await says(status(ui), new RegExp(`^Step ${paused + 1} of`));
});

test(
  "impossible settings are refused with the reason",
  async (ui) => {
    await ui.unfold("Training settings");
    for (const [name, value, reason] of [["Batch size", "0", /“Batch size”/], ["Constant rate", "-1", /“Constant rate”/], ["Constant rate", "NaN", /“Constant rate”/], ["Batch size", "99999999", /memory|limit/]]) {
      await ui.box(name).fill(value);
      await ui.button("Start").click();
      await says(ui.alert, reason);
      await ui.box(name).fill("");
    }
    await ui.choose("Task", "Masked words");
    await ui.box("Passage to learn from").fill("too short");
    await ui.button("Start").click();
    await says(ui.alert, /words/);
    assert.equal(await status(ui).count(), 0);
  },
  SMALL,
);

test(
  "an experiment fails with its finding, and its button cures it",
  async (ui) => {
    await ui.choose(/^Experiment/, "Exploding gradients");
    await says(ui.subject, /^An untrained encoder/);
    await ui.button("Run the experiment").click();
    await says(ui.findings, /Training diverged/);
    await says(ui.headline, /^(Error|Warning)/);
    assert.equal(await ui.number("Layers").inputValue(), "4");
    await ui.choose(/^Experiment/, "Overfitting");
    await ui.button("Run the experiment").click();
    await says(ui.findings, /^\W*Overfitting/);
    await ui.button("Train on 256 sequences").click();
    await says(status(ui), /Step (\d+) of \1 .*accuracy (9|100)/);
    assert.equal(await ui.findings.count(), 0);
  },
  SMALL,
);

test(
  "the fusion task makes a word look at the right patch",
  async (ui) => {
    await ui.choose("Task", "Picture and words");
    await ui.button("Start").click();
    await says(status(ui), /accuracy (9[6-9]|100).* (0\.[6-9]\d|1\.00) on the right key/);
    await ui.page.locator("canvas.picture").waitFor();
    await says(ui.page.locator(".detail"), /crosses between text and media/);
  },
  { link: "#v=1&panel=training" },
);

test(
  "the panel says that a start takes a planted bug out",
  async (ui) => {
    const notice = ui.page.getByText("Training never has the planted bug");
    await notice.waitFor();
    await ui.button("Single step").click();
    await notice.waitFor({ state: "detached" });
  },
  { link: `${SMALL.link}&bug=no-scale` },
);
