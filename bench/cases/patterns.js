// Ten times the tokens: a linear cost grows 10 times, n√n 32 times, and a quadratic one 100 times.
import { milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { withEngine } from "../support/remote.js";

export const title = "Sparse attention, with its report";

const LENGTHS = [400, 4000];

/** @type {Record<string, (tokens: number) => object>} */
const PATTERNS = {
  full: () => ({}),
  local: () => ({ radius: 16 }),
  "global-local": () => ({ radius: 16, global: [0, 1] }),
  linformer: () => ({ k: 64 }),
  lsh: () => ({ buckets: 16, rounds: 2 }),
  strided: (tokens) => ({ stride: Math.round(Math.sqrt(tokens)) }),
};

/** @param {import("../support/remote.js").Stage} stage */
export const run = (stage) =>
  withEngine(stage, async (engine) => {
    const rows = [];
    for (const [kind, fields] of Object.entries(PATTERNS)) {
      const turns = LENGTHS.map((tokens) => () => engine.call("runUntrained", { attention: { kind, ...fields(tokens) } }, tokens, { report: true }));
      await turnAbout(1, turns);
      const [short, long] = await turnAbout(5, turns);
      rows.push([kind, milliseconds(short), milliseconds(long), ratio(long, short)]);
    }
    printTable(["Attention", "400 tokens", "4,000 tokens", "Growth"], rows);
  });
