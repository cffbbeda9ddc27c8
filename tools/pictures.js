// Draws docs/pictures/ again. Run it with Node after `./dev test` has built the package and fetched MiniLM.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { Model, importAttention } from "../pkg/api.js";
import { eventually, parts, says } from "../tests/browser/support/page.js";
import { MINILM, ROOT, fixture, serveHub, serveSite } from "../tests/browser/support/servers.js";
import { launchChromium } from "./browsers.js";

const folder = `${ROOT}docs/pictures`;
const FILES = ["nan_row", "scores_not_weights", "all_ones", "softmax_over_queries", "dropout_left_on", "zero_row", "mask_after_softmax",
  "mask_inverted", "mask_forgotten", "causal_off_by_one", "scale_multiplied"];
/** Each rule of training, with an experiment that raises it and the chart that shows it. */
const EXPERIMENTS = [
  ["loss-stalled", "Learning rate too low", "Loss"],
  ["diverged", "Exploding gradients", "Gradient norm"],
  ["overfitting", "Overfitting", "Loss"],
  ["gradient-flow", "Vanishing gradients", "Gradient norm"],
];

/**
 * Saves the head that a trace's first finding names, under that finding's rule.
 * @param {import("../pkg/api.js").Trace} trace
 */
async function drawFault(trace) {
  const [{ rule, layer = 0, head = 0 }] = (await trace.report()).findings.filter(({ severity }) => severity !== "note");
  await writeFile(`${folder}/${rule}.svg`, await trace.svg(rule === "residual" ? trace.layers - 1 : layer, head));
}

await mkdir(folder, { recursive: true });
const [browser, site, hub] = await Promise.all([launchChromium(), serveSite({ isolated: true }), serveHub()]);
for (const { file, options } of JSON.parse(await readFile(fixture("attention/cases.json"), "utf8"))) {
  if (FILES.includes(file.replace(".npy", ""))) await drawFault(await importAttention({ [file]: await readFile(fixture(`attention/${file}`)) }, options));
}
const model = await Model.fromHub(MINILM, { endpoint: hub.origin });
for (const bug of /** @type {const} */ (["no-residual", "no-positions"])) {
  await drawFault(await model.run({ text: "the cat saw the dog in the garden" }, { bug }));
}

const page = await browser.newPage({ viewport: { width: 1440, height: 950 } });
const ui = parts(page);
await page.goto(`${site.url}#v=1&panel=training`);
for (const [rule, experiment, chart] of EXPERIMENTS) {
  await ui.choose(/^Experiment/, experiment);
  await ui.button("Run the experiment").click();
  await says(ui.findings, new RegExp(rule));
  await eventually(() => ui.button("Pause").waitFor({ state: "detached" }));
  await page.locator(".chart", { hasText: chart }).screenshot({ path: `${folder}/${rule}.png` });
}
await ui.drop(...["encoders/post_relu.safetensors", "views/vectors.npy", "views/scale-d-model.npy"].map(fixture));
await says(page.locator(".heatmaps figcaption"), /Difference/);
await page.locator(".heatmaps").screenshot({ path: `${folder}/mismatch.png` });
await page.setViewportSize({ width: 1280, height: 900 });
await ui.drop(...["weights_3", "input", "no-scale-in-layer-1"].map((name) => fixture(`tutorial/${name}.pt`)));
await says(ui.headline, /in layer 1/);
await ui.button("Show me").click();
await says(ui.title, /^Layer 1/);
await page.evaluate(() => scrollTo(0, 0));
await page.screenshot({ path: `${folder}/my-files.png` });

const freshPage = await browser.newPage({ viewport: { width: 1360, height: 830 } });
await freshPage.goto(site.url);
await parts(freshPage).button("Trained").click();
await says(freshPage.locator(".why"), /has learned/);
await freshPage.waitForTimeout(1000);
await freshPage.screenshot({ path: `${folder}/page.png` });
await browser.close();
[site, hub].forEach((server) => server.close());
