// Each contender gets the same weights and ids, and returns the output and every attention map to JavaScript.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { median, megabytes, milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { idsFor, operations } from "../support/models.js";
import { python, setting } from "../support/python.js";
import { open } from "../support/remote.js";

/** @import { Remote, Stage } from "../support/remote.js" */
/** @typedef {{ name: string, threads: number, isolated: boolean }} Host */

export const title = "Against ONNX Runtime Web";

const MODELS = [
  { name: "MiniLM", repository: "sentence-transformers/all-MiniLM-L6-v2" },
  { name: "BERT", repository: "google-bert/bert-base-uncased" },
  { name: "ModernBERT", repository: "answerdotai/ModernBERT-base" },
];
/** @type {Host[]} */
const HOSTS = [
  { name: "One thread", threads: 1, isolated: true },
  { name: "Two threads", threads: 2, isolated: true },
  { name: "No headers", threads: 1, isolated: false },
];
const LENGTHS = [16, 128, 512];
const TOLERANCE = 1e-4;
/** The operations of about a tenth of a second. A shorter pass is repeated to fill a turn. */
const TURN = 3e9;
/** A pass with more operations takes seconds, and so evens out the machine's swings by itself. */
const LONG_PASS = 5e10;

/** @type {(ours: number[], theirs: number[]) => void} */
function checkAgreement(ours, theirs) {
  if (ours.length !== theirs.length || !ours.every((weight, at) => Math.abs(weight - theirs[at]) <= TOLERANCE)) {
    throw new Error("The contenders' attention differs.");
  }
}

/**
 * @param {{ peer: Remote, engine: Remote, limit: Remote }} remotes
 * @param {number[]} ids
 * @param {number} work
 */
async function race({ peer, engine, limit }, ids, work) {
  checkAgreement(await engine.call("sample", ids), await peer.call("sample", ids));
  const turns = [peer, engine].map((contender) => () => contender.call("run", ids, Math.ceil(TURN / work)));
  const isLong = work > LONG_PASS;
  // The browser optimises wasm only once it has run for a while.
  if (!isLong) await turnAbout(2, turns);
  const [theirs, ours, limits] = await turnAbout(isLong ? 3 : 9, [...turns, () => limit.call("run")]);
  const shares = ours.map((time, round) => work / time / 1e6 / limits[round]);
  return { theirs, ours, share: median(shares), limit: median(limits) };
}

/**
 * @param {Stage} stage
 * @param {{ name: string, repository: string }} model
 * @param {Host} host
 */
async function measure(stage, { name, repository }, host) {
  const folder = join(setting("ATTNSCOPE_MODELS"), repository);
  if (!existsSync(join(folder, "attentions.onnx"))) await python("export_onnx.py", folder);
  const config = JSON.parse(await readFile(join(folder, "config.json"), "utf8"));

  const peer = await open(stage, "onnx", host);
  const engine = await open(stage, "attnscope", host);
  const limit = await open(stage, "limit");
  const theirLoad = await peer.call("load", repository, host.threads);
  const ourLoad = await engine.call("load", repository, host.threads);
  const speeds = [];
  for (const tokens of LENGTHS) {
    const result = await race({ peer, engine, limit }, idsFor(tokens), operations(config, tokens));
    const { theirs, ours } = result;
    const share = `${((100 * result.share) / host.threads).toFixed(0)}% of ${(host.threads * result.limit).toFixed(0)}`;
    speeds.push([name, host.name, tokens, milliseconds(theirs), milliseconds(ours), ratio(theirs, ours), share]);
  }
  const peaks = [await peer.call("peakMemory"), await engine.call("peakMemory")];
  await Promise.all([peer, engine, limit].map((remote) => remote.close()));
  return { speeds, load: [name, host.name, milliseconds([theirLoad]), milliseconds([ourLoad]), ...peaks.map(megabytes)] };
}

/** @param {Stage} stage */
export async function run(stage) {
  const results = [];
  for (const model of MODELS) {
    for (const host of HOSTS) results.push(await measure(stage, model, host));
  }
  const speedHeading = ["Model", "Host", "Tokens", "ONNX Runtime", "attnscope", "Speed-up", "Of the limit, in GFLOP/s"];
  const loadHeading = ["Model", "Host", "ONNX Runtime's load", "attnscope's load", "ONNX Runtime's memory", "attnscope's memory"];
  printTable(speedHeading, results.flatMap((result) => result.speeds));
  printTable(loadHeading, results.map((result) => result.load));
}
