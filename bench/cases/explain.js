import { join } from "node:path";
import { milliseconds, printTable, ratio } from "../support/measure.js";
import { python, setting } from "../support/python.js";
import { withEngine } from "../support/remote.js";

/** @import { Stage } from "../support/remote.js" */

export const title = "Explaining 6 layers of d_model 512 on 64 tokens";

const FOLDER = "bench/explain";
const ROUNDS = 3;
/** Each saved run, and the right answer. */
const ANSWERS = {
  correct: "agrees",
  "no-scale": "no-scale",
  "merge-in-layer-4": "merge-no-transpose",
  "unknown-in-layer-0": "unexplained",
  "unknown-in-layer-4": "unexplained",
};

/** @param {Stage} stage */
export async function run(stage) {
  await python("save_runs.py", join(setting("ATTNSCOPE_MODELS"), FOLDER));
  await withEngine(stage, async (engine) => {
    const rows = [];
    for (const [name, expected] of Object.entries(ANSWERS)) {
      const times = [];
      const singleRuns = [];
      for (let round = 0; round < ROUNDS; round++) {
        const result = await engine.call("runExplain", FOLDER, name);
        if (result.answer !== expected) throw new Error(`${name} got the answer ${result.answer}.`);
        times.push(result.milliseconds);
        singleRuns.push(result.once);
      }
      rows.push([name, milliseconds(times), ratio(times, singleRuns)]);
    }
    printTable(["One thread, no options", "explain", "Against loading and one run"], rows);
  });
}
