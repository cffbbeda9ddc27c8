// ONNX Runtime Web's CPU backend, as a contender.
import { download, middleRows, time, timeEach } from "./common.js";

export { peakMemory } from "./common.js";

// Its build with nothing but the CPU backend, which starts soonest. A worker has no import map.
const address = "/bench/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";
const ort = await import(address);

/** @type {{ run(inputs: object): Promise<Record<string, { data: Float32Array }>> }} */
let session;

/**
 * The time from the file's bytes to a session that is ready, with the runtime's own start.
 * @param {string} repository
 * @param {number} threads
 */
export async function load(repository, threads) {
  const bytes = await download(repository, "attentions.onnx");
  ort.env.wasm.numThreads = threads;
  const elapsed = await time(async () => {
    session = await ort.InferenceSession.create(bytes, { executionProviders: ["wasm"], graphOptimizationLevel: "all" });
  });
  if (ort.env.wasm.numThreads !== threads) throw new Error("Its threads did not start.");
  return elapsed;
}

/** @param {number[]} ids */
async function infer(ids) {
  const outputs = await session.run({ ids: new ort.Tensor("int64", BigInt64Array.from(ids, BigInt), [1, ids.length]) });
  return Array.from({ length: Object.keys(outputs).length - 1 }, (_, layer) => outputs[`attention_${layer}`].data);
}

/** @type {(ids: number[], count: number) => Promise<number>} */
export const run = (ids, count) => timeEach(count, () => infer(ids));

/** @param {number[]} ids */
export const sample = async (ids) => middleRows(await infer(ids), ids.length);
