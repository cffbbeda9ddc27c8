// Each figure is from a fresh engine, since wasm memory never shrinks.
import { megabytes, printTable } from "../support/measure.js";
import { withEngine } from "../support/remote.js";

export const title = "Memory on long inputs";

const MODEL = { dModel: 128, heads: 8, layers: 6, maxTokens: 8192 };

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  /** @type {(job: string, ...args: unknown[]) => Promise<string>} */
  const peak = async (job, ...args) =>
    megabytes(await withEngine(stage, (engine) => engine.call(job, ...args).then(() => engine.call("peakMemory")), 2));
  const rows = [];
  for (const tokens of [2048, 4096, 8192]) {
    const inference = await peak("runUntrained", MODEL, tokens, {});
    const reading = await peak("runUntrained", MODEL, tokens, { maps: true });
    const gradients = await peak("runGradients", MODEL, tokens);
    rows.push([tokens, megabytes(4 * MODEL.layers * MODEL.heads * tokens ** 2), inference, reading, gradients]);
  }
  printTable(["Tokens", "All the maps would take", "A run", "And a whole map of each layer", "Forward and backward"], rows);
}
