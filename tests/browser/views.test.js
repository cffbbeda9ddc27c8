// Each view, each pattern and each export.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { eventually, pageTests, says } from "./support/page.js";
import { fixture } from "./support/servers.js";

const test = pageTests();
const WORDS = "<script> =1+1 \"quoted\" a,b שלום f ##g [SEP] i j";

/** Waits until a canvas has changed after `action`. */
async function repaints(ui, selector, action) {
  await ui.page.waitForTimeout(200);
  const before = await ui.pixels(selector);
  await action();
  await eventually(async () => assert.notEqual(await ui.pixels(selector), before));
}

async function showFile(ui) {
  await ui.drop(fixture("attention/healthy.npy"));
  await ui.box("Tokens").fill(WORDS);
  await says(ui.readout, /^<script> → <script>/);
}

test("arcs draw several heads, filter by sentence, and share the selection", async (ui) => {
  await ui.button("Add sentence B").click();
  await ui.tab("Arcs").click();
  await repaints(ui, ".arcs canvas", () => ui.button("Draw head 3").click());
  await ui.choose("Sentences", "B → A");
  await ui.page.locator(".arcs canvas").click({ position: { x: 60, y: 36 } });
  await ui.tab("Heatmap").click();
  await says(ui.readout, /^was → The/);
  await repaints(ui, ".layers canvas:last-child", () => ui.page.locator(".running").getByText("street").hover());
  assert.equal(await ui.page.locator(".running :is(.tint5, .tint10)").count(), 0);
  await ui.choose("Scale", "Stretched");
  await ui.page.locator(".running .tint10").first().waitFor();
});

test(
  "a link to Q·K opens Steps, whose numbers lead from scores to the heatmap's weights",
  async (ui) => {
    const rows = await eventually(async () => {
      const texts = await ui.page.locator(".steps tbody tr:has(th)").allInnerTexts();
      assert.equal(texts.length, 12);
      return texts.map((text) => text.trim().replace(/−(?=\d)/g, "-").split(/\s+/).slice(2));
    });
    const total = rows.slice(0, 4).reduce((sum, row) => sum + Math.exp(row[1]), 0);
    for (const [key, [score, scaled, masked, weight]] of rows.entries()) {
      assert.ok(Math.abs(score / Math.sqrt(8) - scaled) < 1e-3);
      assert.equal(masked, key > 3 ? "−∞" : scaled);
      assert.ok(Math.abs(weight - (key > 3 ? 0 : Math.exp(scaled) / total)) < 2e-3);
    }
    await says(ui.readout, new RegExp(`^cross → The ${rows[0][3]}`));
    await says(ui.page.locator(".flow"), /Softmax\s+\[1, 8, 12, 12\]/);
    await ui.button("Export").click();
    assert.match(`${(await ui.download(ui.button("SVG"))).bytes}`, new RegExp(`query “cross”[^]*>${rows[0][0]}<`));
    await ui.drop(fixture("attention/healthy.npy"));
    await says(ui.page.locator(".detail .notice"), /needs the model's weights/);
  },
  { link: "#v=1&view=query&query=3&causal=true" },
);

test("an emoji that is split over tokens is once in the running text", async (ui) => {
  await ui.drop(fixture("attention/healthy.npy"));
  await ui.box("Tokens").fill("a ĠðŁ ĻĤ Ġb Ġc Ġd Ġe ĠðŁ Ļ Ĥ");
  await says(ui.page.locator(".running"), /^\s*a 🙂 b c d e 🙂$/);
});

test("summaries and switches say what they are", async (ui) => {
  await ui.unfold("Summaries");
  await ui.choose("Measure", "Norm-weighted");
  await says(ui.title, /norm-weighted/);
  await showFile(ui);
  await ui.choose("Show", "Maximum of the model");
  await says(ui.title, /^Maximum over all layers and heads$/);
  await ui.tab("Rollout").click();
  await says(ui.title, /Rollout through layer 11/);
  await ui.check("Hide special tokens").check();
  await ui.check("Merge word pieces").check();
  await says(ui.page.locator(".detail"), /Special tokens hidden.*Word pieces merged/);
  await says(ui.page.locator(".running"), /שלום fg i j$/);
});

test("heads sort and filter by label, entropy and the weight between two tokens", async (ui) => {
  const numbers = async () => (await ui.page.locator(".thumbnail small:last-child").allInnerTexts()).map((text) => Number(text.split("·")[1]));
  const ordered = (sign, test) =>
    eventually(async () => {
      const values = await numbers();
      assert.ok(values.length > 1 && values.length < 60 && values.every(test), `${values}`);
      assert.deepEqual(values, values.toSorted((a, b) => sign * (a - b)));
    });
  await showFile(ui);
  await ui.unfold("Sort and filter");
  await ui.choose("Sort by", "Entropy");
  await ui.number("Entropy at most").fill("0.4");
  await ordered(1, (entropy) => entropy <= 0.4);
  await ui.number("Entropy at most").fill("1");
  await ui.choose("Sort by", "Weight between two tokens");
  await ui.choose("From", "1 =1+1");
  await ui.number("Weight at least").fill("0.3");
  await ordered(-1, (weight) => weight >= 0.3);
  await ui.choose("Sort by", "Label");
  await ui.choose("Label", "sparse");
  await says(ui.page.locator(".thumbnail small:first-of-type"), /^sparse\nsparse\nsparse$/);
});

test("a click silences a head, and the ranking gives the same movement", async (ui) => {
  await ui.tab("Ablation").click();
  await ui.button("Rank all heads").click();
  await eventually(async () => assert.equal(await ui.page.locator(".ranking li").count(), 24));
  const [, layer, head, effect] = (await ui.page.locator(".ranking li").first().innerText()).match(/L(\d) H(\d)\s+([\d.]+%)/);
  await ui.button(new RegExp(`^Layer ${layer}, head ${head}`)).click();
  await says(ui.page.locator(".panels"), new RegExp(`move the output by ${effect}`));
  await ui.button("Restore all").click();
  await says(ui.page.locator(".panels"), /Click a head/);

  await ui.number("Layers").fill("48");
  await ui.box("Text").fill("word ".repeat(200));
  await says(ui.subject, /48 layers.*200 keys$/);
  await ui.button("Rank all heads").click();
  await ui.page.locator(".ranking li").first().waitFor();
  await ui.button("Cancel").click();
  await ui.button("Rank all heads").waitFor();
  assert.ok((await ui.page.locator(".ranking li").count()) < 384);
});

test("a pinned run is shown beside another, and other shapes are named", async (ui) => {
  await ui.tab("Compare").click();
  await ui.button("Pin this run").click();
  await says(ui.verdict, /^Both sets of attention agree/);
  await ui.unfold("Break it");
  await ui.choose("Bug", "Scores not divided by √d_k");
  await says(ui.verdict, /first difference .*no-scale/);
  await says(ui.readout, /[\d.]+ \| [\d.]+ \| -?[\d.]+/);
  await says(ui.page.locator(".legend"), /shared by both runs[^]*shared by both runs[^]*Blue is more in this run/);
  const rowsOfTicks = (ramp) => new Set([...ramp.querySelectorAll("span")].map((tick) => tick.getBoundingClientRect().top)).size;
  assert.equal(await ui.page.locator(".ramp").last().evaluate(rowsOfTicks), 1);
  await ui.button("Remove the bug").click();
  await ui.number("Layers").fill("2");
  await says(ui.alert, /2 layers × 8 heads.*3 layers × 8 heads/);
  await says(ui.headline, /^Warning/);
  assert.equal(await ui.page.locator(".verdict.healthy").count(), 0);
  await ui.button("Unpin").click();
  await says(ui.verdict, /^Rows/);
});

test("each pattern shows what it saves and raises no alarm", async (ui) => {
  await ui.unfold("Masks and patterns");
  // Of 144 pairs. LSH's count depends on the hashing.
  for (const [pattern, share] of [["Local window", "37.5"], ["Strided", "62.5"], ["Linformer", "50.0"], ["Reformer LSH", "[4-9]\\d.\\d"], ["Global + local", "50.0"]]) {
    await ui.choose("Pattern", pattern);
    await says(ui.page.getByRole("table", { name: "Cost" }), new RegExp(`Pairs computed\\s+${share}%\\s+100.0%\\s+Time.*s\\s+Memory`));
    await says(ui.verdict, /^Rows are valid\. /);
    await says(ui.readout, pattern === "Linformer" ? /→ slot 0/ : /→ The/);
  }
  await ui.box("Global positions").fill("0, 12");
  await says(ui.alert, /12 is past the end/);
  await ui.choose("Pattern", "Linformer");
  await ui.check("Causal: hide later tokens").check();
  await says(ui.alert, /Linformer cannot be causal/);
});

test(
  "at 4,096 tokens, layers appear as they finish, a new request cancels, and the map zooms to single cells",
  async (ui) => {
    await ui.number("Tokens").fill("4096");
    await ui.page.locator(".thumbnail.waiting").first().waitFor();
    await ui.number("Layers").fill("1");
    await says(ui.subject, /1 layers? × 2 heads × 4096 queries/);
    await says(ui.page.locator(".running"), /511$/);
    for (let step = 0; step < 13; step++) await ui.button("Zoom in").click();
    const { x, y, width, height } = await ui.heatmap.boundingBox();
    const keys = [];
    for (const offset of [0, 30]) {
      await ui.page.mouse.move(x + width / 2 + offset, y + height / 2);
      keys.push(Number((await says(ui.readout, /^20\d\d → 20\d\d/)).split(" ")[2]));
    }
    assert.ok(keys[1] - keys[0] <= 1, `${keys}`);
  },
  { link: "#v=1&input=random&batch=1&layers=40&heads=2&dModel=16" },
);

test("each export downloads, keeps tokens as text, and ours import again", async (ui) => {
  await showFile(ui);
  const [readout, files] = [await ui.readout.innerText(), {}];
  await ui.button("Export").click();
  for (const name of ["SVG", "PNG", "CSV", "NumPy .npy", "JSON", "Markdown report"]) files[name] = await ui.download(ui.button(name));

  const texts = await ui.page.evaluate((svg) => [...new DOMParser().parseFromString(svg, "image/svg+xml").querySelectorAll("text")].map((text) => text.textContent), `${files.SVG.bytes}`);
  assert.ok(["<script>", "=1+1", '"quoted"', "שלום", "Queries", "Keys"].every((text) => texts.includes(text)), `${texts}`);
  assert.ok(files.PNG.bytes.subarray(1, 4).toString() === "PNG" && files.PNG.bytes.readUInt32BE(16) > 1000);
  assert.match(`${files.CSV.bytes}`, /^\uFEFFquery \\ key,<script>,'=1\+1,/);
  assert.match(`${files["Markdown report"].bytes}`, /Rows are valid[^]*&lt;script&gt;/);
  const script = "import io, sys, numpy; ours = numpy.load(io.BytesIO(sys.stdin.buffer.read())); print(ours.shape, (ours[:, 0] == numpy.load(sys.argv[1])).all())";
  const opened = execFileSync(process.env.ATTNSCOPE_NUMPY ?? "python3", ["-c", script, fixture("attention/healthy.npy")], { input: files["NumPy .npy"].bytes });
  assert.equal(`${opened}`.trim(), "(12, 1, 5, 10, 10) True");

  await ui.drop(files.JSON);
  await says(ui.subject, /^attention\.json: 12 layers × 5 heads/);
  assert.equal(await says(ui.readout, /^<script>/), readout);
  await ui.drop(files["NumPy .npy"]);
  await says(ui.readout, new RegExp(`^0 → 0 ${readout.split(" ")[3]}`));
});
