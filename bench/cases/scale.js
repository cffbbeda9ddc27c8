// Ten times the usual size should take no more than about ten times as long.
import { megabytes, milliseconds, printTable, ratio, turnAbout } from "../support/measure.js";
import { open } from "../support/remote.js";

export const title = "Ten times the size";

/** The call for the usual size, and for ten times that. 405² is ten times 128². */
const JOBS = {
  "Import and report, .npy": [["runImport", "npy", 128], ["runImport", "npy", 405]],
  "Import and report, JSON": [["runImport", "json", 64], ["runImport", "json", 202]],
  "A long text through MiniLM": [["runText", 100_000], ["runText", 1_000_000]],
};

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const engine = await open(stage, "attnscope");
  await engine.call("load", "sentence-transformers/all-MiniLM-L6-v2", 1);
  const rows = [];
  for (const [name, calls] of Object.entries(JOBS)) {
    const sizes = [0, 0];
    const turns = calls.map(([job, ...args], index) => async () => {
      const { milliseconds, bytes } = await engine.call(String(job), ...args);
      sizes[index] = bytes;
      return milliseconds;
    });
    await turnAbout(1, turns);
    const [usual, large] = await turnAbout(5, turns);
    rows.push([name, megabytes(sizes[0]), milliseconds(usual), megabytes(sizes[1]), milliseconds(large), ratio(large, usual)]);
  }
  await engine.close();
  printTable(["Job", "Usual size", "Time", "Large size", "Time", "Growth"], rows);
}
