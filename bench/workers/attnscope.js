// The npm package, as a contender.
import init, { Model, explain, importAttention, train } from "../../pkg/api.js";
import { download, middleRows, time, timeEach } from "./common.js";

export { peakMemory } from "./common.js";

/** @type {Model} */
let model;

/** @param {number | "single"} threads With "single", the browser is made to deny that it has relaxed SIMD. */
export async function start(threads) {
  if (threads === "single") WebAssembly.validate = () => false;
  const wanted = threads === "single" ? 1 : threads;
  if ((await init({ threads: wanted })).threads !== wanted) throw new Error("The threaded engine did not start.");
}

/**
 * The time from the files' bytes to a model that is ready, with the engine's own start.
 * @param {string} repository
 * @param {number | "single"} threads
 */
export async function load(repository, threads) {
  const names = ["config.json", "tokenizer.json", "model.safetensors"];
  const files = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await download(repository, name)])));
  return time(async () => {
    await start(threads);
    model?.free();
    model = await Model.load(files);
  });
}

/**
 * The time to stream a checkpoint in from the benchmark's server.
 * @param {string} folder Its owner, its name and perhaps a subfolder.
 * @param {number} threads
 */
export async function loadFromHub(folder, threads) {
  const [owner, name, subfolder] = folder.split("/");
  await start(threads);
  return time(async () => (model = await Model.fromHub(`${owner}/${name}`, { endpoint: `${location.origin}/hub`, subfolder })));
}

/** @param {number[]} ids */
async function infer(ids) {
  const trace = await model.run({ ids });
  const maps = [];
  for (let layer = 0; layer < trace.layers; layer++) {
    for (let head = 0; head < trace.heads; head++) maps.push(await trace.attention(layer, head));
  }
  await trace.output();
  trace.free();
  return maps;
}

/** @type {(ids: number[], count: number) => Promise<number>} */
export const run = (ids, count) => timeEach(count, () => infer(ids));

/** @param {number[]} ids */
export const sample = async (ids) => middleRows(await infer(ids), ids.length);

/**
 * Runs an untrained model, takes its report and reads a map from each layer if asked. Returns the milliseconds.
 * @param {import("../../pkg/api.js").Options} options
 * @param {number} tokens
 * @param {{ report?: boolean, maps?: boolean }} wanted
 */
export async function runUntrained(options, tokens, { report, maps }) {
  const untrained = await Model.random(options);
  const ids = Array.from({ length: tokens }, (_, index) => (index * 7919) % untrained.config.vocabSize);
  const elapsed = await time(async () => {
    const trace = await untrained.run({ ids });
    if (report) await trace.report();
    for (let layer = 0; maps && layer < trace.layers; layer++) {
      const total = (await trace.attention(layer, layer % trace.heads)).reduce((sum, weight) => sum + weight);
      if (!(Math.abs(total / tokens - 1) < 1e-4)) throw new Error(`The rows of layer ${layer} do not sum to 1.`);
    }
    trace.free();
  });
  untrained.free();
  return elapsed;
}

/** @param {Parameters<typeof train>[0]} options */
export async function runTraining(options) {
  const start = performance.now();
  const { model: trained, accuracy, memory } = await train(options);
  trained.free();
  return { milliseconds: performance.now() - start, accuracy, memory };
}

/**
 * @param {Float32Array} values
 * @param {number[]} shape
 */
function npy(values, shape) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.join(", ")}), }`.padEnd(117) + "\n";
  const parts = [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, header.length, 0), header];
  return new Blob([...parts, /** @type {ArrayBuffer} */ (values.buffer)]);
}

/**
 * The time to import 12 × 12 maps and report on them.
 * @param {"npy" | "json"} format
 * @param {number} tokens
 */
export async function runImport(format, tokens) {
  const list = (/** @type {number} */ length) => Array.from({ length }, (_, index) => index);
  const row = (/** @type {number} */ query) => list(tokens).map((key) => (1 + ((query + key) % tokens)) / ((tokens * (tokens + 1)) / 2));
  const map = list(tokens).map(row);
  const values = new Float32Array(144 * tokens * tokens);
  const flat = map.flat();
  list(144).forEach((index) => values.set(flat, index * flat.length));
  const twelve = (/** @type {string} */ text) => `[${Array(12).fill(text)}]`;
  const file = format === "npy" ? npy(values, [12, 12, tokens, tokens]) : new Blob([twelve(twelve(JSON.stringify(map)))]);
  const bytes = await file.arrayBuffer();
  const milliseconds = await time(async () => {
    const trace = await importAttention({ [`attention.${format}`]: bytes });
    await trace.report();
    trace.free();
  });
  return { milliseconds, bytes: bytes.byteLength };
}

/**
 * The time that the loaded model takes on a text, all of which is tokenized before it is cut.
 * @param {number} bytes
 */
export async function runText(bytes) {
  const text = "".padEnd(bytes, "The animal didn't cross the street because it was too tired. ");
  return { milliseconds: await time(async () => (await model.run({ text })).free()), bytes };
}

/**
 * The forward and backward passes of training, on one sequence.
 * @param {import("../../pkg/api.js").Options} options
 * @param {number} tokens
 */
export async function runGradients(options, tokens) {
  const untrained = await Model.random(options);
  await untrained.gradients({ ids: Array.from({ length: tokens }, (_, index) => index % untrained.config.vocabSize) });
  untrained.free();
}

/**
 * The time to explain a saved run, and the time to load its weights and run them once on as many tokens.
 * @param {string} folder
 * @param {string} name
 * @param {number} tokens
 */
export async function runExplain(folder, name, tokens) {
  const weights = { "weights.pt": await download(folder, "weights.pt") };
  const files = { ...weights, "run.pt": await download(folder, `${name}-${tokens}.pt`) };
  const start = performance.now();
  const { agrees, bug, model: fitted } = await explain(files);
  const milliseconds = performance.now() - start;
  fitted.free();
  const once = await time(async () => {
    const loaded = await Model.load(weights, { heads: 8 });
    (await loaded.run({ ids: Array(tokens).fill(1) })).free();
    loaded.free();
  });
  return { milliseconds, once, answer: agrees ? "agrees" : (bug ?? "unexplained") };
}

/** @param {import("../../pkg/api.js").Input} input */
const timeRun = (input) => time(async () => (await model.run(input)).free());

/**
 * The time to find a bug in one layer of the loaded model by comparing two runs, and the time of one run.
 * @param {number[]} ids
 */
export async function runCompare(ids) {
  const [right, wrong] = [await model.run({ ids }), await model.run({ ids }, { bug: "merge-no-transpose", bugLayer: 3 })];
  const start = performance.now();
  const { findings } = await right.compare(wrong);
  const milliseconds = performance.now() - start;
  right.free();
  wrong.free();
  if (findings[0]?.cause !== "merge-no-transpose") throw new Error(`compare found ${findings[0]?.cause}.`);
  return { milliseconds, once: await timeRun({ ids }) };
}

/**
 * The time to silence each head of the loaded model, and the time of one run with its predictions.
 * @param {number[]} ids
 */
export async function runEffects(ids) {
  const milliseconds = await time(() => model.headEffects({ ids }));
  const once = await time(async () => {
    const trace = await model.run({ ids });
    await trace.predictions();
    trace.free();
  });
  return { milliseconds, once };
}

/**
 * The time that the loaded model takes to write so many answers, and to write one.
 * @param {number} answers
 */
export async function runWriting(answers) {
  const text = (/** @type {number} */ count) => `translate English to German: The house has ${count + 2} windows, and the garden is wonderful.`;
  const texts = Array.from({ length: answers }, (_, index) => text(index));
  return { milliseconds: await timeRun({ text: texts }), once: await timeRun({ text: text(0) }) };
}
