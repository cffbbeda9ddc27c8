import { join } from "node:path";
import { milliseconds, printTable, ratio } from "../support/measure.js";
import { python, setting } from "../support/python.js";
import { withEngine } from "../support/remote.js";

/** @import { Stage } from "../support/remote.js" */

export const title = "Explaining 6 layers of d_model 512";

const FOLDER = "bench/explain";
const LENGTHS = [{ tokens: 32, rounds: 3 }, { tokens: 320, rounds: 1 }];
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
  await python("save_runs.py", join(setting("ATTNSCOPE_MODELS"), FOLDER), ...LENGTHS.map(({ tokens }) => String(tokens)));
  await withEngine(stage, async (engine) => {
    const rows = [];
    for (const [name, expected] of Object.entries(ANSWERS)) {
      const row = [name];
      for (const { tokens, rounds } of LENGTHS) {
        const results = [];
        while (results.length < rounds) results.push(await engine.call("runExplain", FOLDER, name, tokens));
        const wrong = results.find(({ answer }) => answer !== expected);
        if (wrong) throw new Error(`${name} on ${tokens} tokens got the answer ${wrong.answer}.`);
        const times = results.map((result) => result.milliseconds);
        row.push(milliseconds(times), ratio(times, results.map((result) => result.once)));
      }
      rows.push(row);
    }
    printTable(["One thread, no options", ...LENGTHS.flatMap(({ tokens }) => [`${tokens} tokens`, "Against loading and one run"])], rows);
  });
}
