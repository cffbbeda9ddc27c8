// Ten times the tokens: a linear cost grows 10 times, n√n 32 times, and a quadratic one 100 times.
import { milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { withEngine } from "../support/remote.js";

export const title = "Sparse attention, with its report";

const LENGTHS = [
  { tokens: 400, rounds: 21 },
  { tokens: 4000, rounds: 3 },
];

/** @type {Record<string, (tokens: number) => object>} */
const PATTERNS = {
  full: () => ({}),
  local: () => ({ radius: 16 }),
  // What is left when attention costs next to nothing.
  "local, radius 1": () => ({ kind: "local", radius: 1 }),
  "global-local": () => ({ radius: 16, global: [0, 1] }),
  linformer: () => ({ k: 64 }),
  lsh: () => ({ buckets: 16, rounds: 2 }),
  strided: (tokens) => ({ stride: Math.round(Math.sqrt(tokens)) }),
};

/** @param {import("../support/remote.js").Stage} stage */
export const run = (stage) =>
  withEngine(stage, async (engine) => {
    const kinds = Object.keys(PATTERNS);
    const rows = kinds.map((kind) => [kind]);
    for (const { tokens, rounds } of LENGTHS) {
      const turns = kinds.map((kind) => {
        const attention = { kind, ...PATTERNS[kind](tokens) };
        return () => engine.call("runUntrained", { attention }, tokens, { report: true });
      });
      await turnAbout(1, turns);
      const times = await turnAbout(rounds, turns);
      const full = times[kinds.indexOf("full")];
      rows.forEach((row, index) => row.push(milliseconds(times[index]), ratio(full, times[index])));
    }
    printTable(["Attention", ...LENGTHS.flatMap(({ tokens }) => [`${tokens} tokens`, "Against full"])], rows);
  });
