// What a browser without relaxed SIMD gets, and what plain JavaScript would give.
import { milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { idsFor } from "../support/models.js";
import { open } from "../support/remote.js";

export const title = "The single engine";

const REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2";
const TOKENS = 128;

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const ids = idsFor(TOKENS);
  const plain = await open(stage, "plain");
  await plain.call("load", REPOSITORY);
  await plain.call("run", idsFor(4));
  const baseline = await plain.call("run", ids);
  await plain.close();

  const engines = [await open(stage, "attnscope"), await open(stage, "attnscope")];
  await engines[0].call("load", REPOSITORY, "single");
  await engines[1].call("load", REPOSITORY, 1);
  const sample = /** @type {number[]} */ (await engines[0].call("sample", ids));
  if (!sample.every((weight, at) => Math.abs(weight - baseline.sample[at]) <= 1e-4)) throw new Error("The baseline's attention differs.");
  const turns = engines.map((engine) => () => engine.call("run", ids, 1));
  await turnAbout(3, turns);
  const [single, relaxed] = await turnAbout(15, turns);
  await Promise.all(engines.map((engine) => engine.close()));
  const row = [`MiniLM, ${TOKENS} tokens`, milliseconds([baseline.milliseconds]), milliseconds(single), milliseconds(relaxed), ratio(single, relaxed)];
  printTable(["One thread", "Plain JavaScript, one run", "Single engine", "With relaxed SIMD", "Speed-up"], [row]);
}
