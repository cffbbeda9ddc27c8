// Each contender gets the same weights and ids, and returns the output and every attention map to JavaScript.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { median, megabytes, milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { python, setting } from "../support/python.js";
import { open } from "../support/remote.js";

/** @import { Remote, Stage } from "../support/remote.js" */

export const title = "Against ONNX Runtime Web";

const MODELS = [
  { name: "MiniLM", repository: "sentence-transformers/all-MiniLM-L6-v2", lengths: [16, 128, 512] },
  { name: "BERT", repository: "google-bert/bert-base-uncased", lengths: [128] },
];
const ROUNDS = 15;
const LOADS = 3;
const TOLERANCE = 1e-4;

/** @param {number} tokens */
const idsFor = (tokens) => [101, ...Array.from({ length: tokens - 2 }, (_, index) => 2000 + ((index * 7919) % 20_000)), 102];

/**
 * The operations in a pass's matrix products.
 * @param {Record<string, number>} config
 * @param {number} tokens
 */
const operations = ({ num_hidden_layers: layers, hidden_size: width, intermediate_size: hidden }, tokens) =>
  2 * layers * tokens * width * (4 * width + 2 * hidden + 2 * tokens);

/** @type {(ours: number[], theirs: number[]) => void} */
function checkAgreement(ours, theirs) {
  if (ours.length !== theirs.length || !ours.every((weight, at) => Math.abs(weight - theirs[at]) <= TOLERANCE)) {
    throw new Error("The contenders' attention differs.");
  }
}

/**
 * Loads each contender several times in fresh workers, and keeps the last.
 * @param {Stage} stage
 * @param {string} repository
 * @param {[string, number | "single"][]} kinds
 */
async function loadAll(stage, repository, kinds) {
  /** @type {Remote[]} */
  const contenders = [];
  const loaders = kinds.map(([module, threads], index) => async () => {
    await contenders[index]?.close();
    contenders[index] = await open(stage, module);
    return contenders[index].call("load", repository, threads);
  });
  return { loads: await turnAbout(LOADS, loaders), contenders };
}

/** @param {Stage} stage */
async function measureLimit(stage) {
  const limit = await open(stage, "limit");
  const [speeds] = await turnAbout(ROUNDS, [() => limit.call("run")]);
  await limit.close();
  return median(speeds);
}

/** @param {Stage} stage */
export async function run(stage) {
  const limit = await measureLimit(stage);
  /** @type {Record<string, (string | number)[][]>} */
  const rows = { speed: [], slower: [], load: [] };
  for (const { name, repository, lengths } of MODELS) {
    const folder = join(setting("ATTNSCOPE_MODELS"), repository);
    if (!existsSync(join(folder, "attentions.onnx"))) await python("export_onnx.py", folder);
    const config = JSON.parse(await readFile(join(folder, "config.json"), "utf8"));

    const plain = await open(stage, "plain");
    await plain.call("load", repository);
    await plain.call("run", idsFor(4));
    const baselines = new Map();
    for (const tokens of lengths) baselines.set(tokens, await plain.call("run", idsFor(tokens)));
    await plain.close();

    for (const threads of [1, 2]) {
      /** @type {[string, number | "single"][]} */
      const kinds = [["onnx", threads], ["attnscope", threads]];
      if (threads === 1) kinds.push(["attnscope", "single"]);
      const { loads, contenders } = await loadAll(stage, repository, kinds);
      for (const tokens of lengths) {
        const [ids, baseline, work] = [idsFor(tokens), baselines.get(tokens), operations(config, tokens)];
        // About a tenth of a second for each turn.
        const turns = contenders.map((contender) => () => contender.call("run", ids, Math.ceil(3e9 / work)));
        for (const contender of contenders) checkAgreement(await contender.call("sample", ids), baseline.sample);
        // The browser optimises wasm only once it has run for a while.
        await turnAbout(2, turns);
        const [theirs, ours, single] = await turnAbout(ROUNDS, turns);
        const share = `${((100 * work) / median(ours) / 1e6 / (threads * limit)).toFixed(0)}%`;
        rows.speed.push([name, tokens, threads, milliseconds(theirs), milliseconds(ours), ratio(theirs, ours), share]);
        if (single) rows.slower.push([name, tokens, milliseconds(single), ratio(theirs, single), milliseconds([baseline.milliseconds])]);
      }
      const peaks = await Promise.all(contenders.slice(0, 2).map((contender) => contender.call("peakMemory")));
      rows.load.push([name, threads, milliseconds(loads[0]), milliseconds(loads[1]), ...peaks.map(megabytes)]);
      await Promise.all(contenders.map((contender) => contender.close()));
    }
  }
  console.log(`\nThe register-only limit is ${limit.toFixed(1)} GFLOP/s a thread.`);
  printTable(["Model", "Tokens", "Threads", "ONNX Runtime", "attnscope", "Speed-up", "Of the limit"], rows.speed);
  printTable(["Model", "Tokens", "Single engine", "Speed-up on ONNX Runtime", "Plain JavaScript, one run"], rows.slower);
  printTable(["Model", "Threads", "ONNX Runtime's load", "attnscope's load", "ONNX Runtime's memory", "attnscope's memory"], rows.load);
}
