// The baseline: BERT on nested arrays, the way a tutorial writes it.
import { download } from "./common.js";

/** @typedef {number[][]} Matrix */

/** @type {{ num_hidden_layers: number, num_attention_heads: number, layer_norm_eps: number }} */
let config;
/** @type {Map<string, Matrix>} */
const weights = new Map();

/** @param {string} repository */
export async function load(repository) {
  const text = new TextDecoder();
  config = JSON.parse(text.decode(await download(repository, "config.json")));
  const { buffer } = await download(repository, "model.safetensors");
  const body = 8 + new DataView(buffer).getUint32(0, true);
  for (const [name, { dtype, shape, data_offsets }] of Object.entries(JSON.parse(text.decode(buffer.slice(8, body))))) {
    if (dtype !== "F32") continue;
    const values = new Float32Array(buffer.slice(body + data_offsets[0], body + data_offsets[1]));
    const width = shape.at(-1);
    const rows = Array.from({ length: values.length / width }, (_, row) => Array.from(values.subarray(row * width, (row + 1) * width)));
    weights.set(name.replace(/^bert\./, "").replace(/gamma$/, "weight").replace(/beta$/, "bias"), rows);
  }
}

/** @param {string} name */
const get = (name) => /** @type {Matrix} */ (weights.get(name));

/** @type {(a: number[], b: number[]) => number} */
function dot(a, b) {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index] * b[index];
  return sum;
}

/** @type {(a: Matrix, b: Matrix) => Matrix} */
const timesTransposed = (a, b) => a.map((row) => b.map((other) => dot(row, other)));
/** @type {(a: Matrix, b: Matrix) => Matrix} */
const add = (a, b) => a.map((row, i) => row.map((value, j) => value + b[i % b.length][j]));
/** @type {(x: Matrix, name: string) => Matrix} */
const linear = (x, name) => add(timesTransposed(x, get(`${name}.weight`)), get(`${name}.bias`));

/** @type {(x: Matrix, name: string) => Matrix} */
function layerNorm(x, name) {
  const [[gain], [shift]] = [get(`${name}.LayerNorm.weight`), get(`${name}.LayerNorm.bias`)];
  return x.map((row) => {
    const mean = row.reduce((sum, value) => sum + value) / row.length;
    const centred = row.map((value) => value - mean);
    const deviation = Math.sqrt(dot(centred, centred) / row.length + config.layer_norm_eps);
    return centred.map((value, index) => (value / deviation) * gain[index] + shift[index]);
  });
}

/** @type {(scores: number[], scale: number) => number[]} */
function softmax(scores, scale) {
  const largest = Math.max(...scores);
  const powers = scores.map((score) => Math.exp((score - largest) * scale));
  const total = powers.reduce((sum, power) => sum + power);
  return powers.map((power) => power / total);
}

/**
 * With erf as in Abramowitz and Stegun, 7.1.26.
 * @param {number} x
 */
function gelu(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x) * Math.SQRT1_2);
  const series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return Math.max(x, 0) - (Math.abs(x) * series * Math.exp((-x * x) / 2)) / 2;
}

/**
 * One run: its time, and the middle row of every map.
 * @param {number[]} ids
 */
export function run(ids) {
  const start = performance.now();
  const table = (/** @type {string} */ name) => get(`embeddings.${name}_embeddings.weight`);
  let x = layerNorm(add(add(ids.map((id) => table("word")[id]), table("position")), [table("token_type")[0]]), "embeddings");
  const width = x[0].length / config.num_attention_heads;
  /** @type {Matrix[]} */
  const maps = [];
  for (let layer = 0; layer < config.num_hidden_layers; layer++) {
    const name = `encoder.layer.${layer}`;
    const projections = ["query", "key", "value"].map((part) => linear(x, `${name}.attention.self.${part}`));
    const heads = Array.from({ length: config.num_attention_heads }, (_, head) => {
      const [q, k, v] = projections.map((all) => all.map((row) => row.slice(head * width, (head + 1) * width)));
      const map = timesTransposed(q, k).map((scores) => softmax(scores, 1 / Math.sqrt(width)));
      maps.push(map);
      return timesTransposed(map, v[0].map((_, column) => v.map((row) => row[column])));
    });
    const joined = x.map((_, token) => heads.flatMap((head) => head[token]));
    x = layerNorm(add(x, linear(joined, `${name}.attention.output.dense`)), `${name}.attention.output`);
    const hidden = linear(x, `${name}.intermediate.dense`).map((row) => row.map(gelu));
    x = layerNorm(add(x, linear(hidden, `${name}.output.dense`)), `${name}.output`);
  }
  return { milliseconds: performance.now() - start, sample: maps.flatMap((map) => map[ids.length >> 1]) };
}
