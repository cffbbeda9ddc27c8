// The jobs that users wait for, each against the plain run that it is made of, at a usual size and at ten times that.
// A hundred answers would pass the limit on a run's memory.
import { milliseconds, printTable, ratio } from "../support/measure.js";
import { idsFor } from "../support/models.js";
import { open, openInNode } from "../support/remote.js";

/** @import { Remote, Stage } from "../support/remote.js" */

export const title = "Comparing, silencing and writing";

const JOBS = [
  { job: "`compare`, a bug in one layer of MiniLM", repository: "sentence-transformers/all-MiniLM-L6-v2", call: "runCompare", sizes: [50, 500], unit: "tokens" },
  { job: "`headEffects`, DistilGPT-2", repository: "distilbert/distilgpt2", call: "runEffects", sizes: [16, 160], unit: "tokens" },
  { job: "T5 writes", repository: "google-t5/t5-small", call: "runWriting", sizes: [10, 30], unit: "answers" },
];

/**
 * @param {Remote} engine
 * @param {(typeof JOBS)[number]} job
 */
async function measure(engine, { repository, call, sizes, unit }) {
  const argument = (/** @type {number} */ size) => (unit === "tokens" ? idsFor(size) : size);
  await engine.call("load", repository, 1);
  await engine.call(call, argument(sizes[0]));
  const cells = [];
  for (const size of sizes) {
    const results = [];
    while (results.length < (size === sizes[0] ? 3 : 1)) results.push(await engine.call(call, argument(size)));
    const times = results.map((result) => result.milliseconds);
    cells.push(`${milliseconds(times)}, ${ratio(times, results.map((result) => result.once))}`);
  }
  await engine.close();
  return cells;
}

/** @param {Stage} stage */
export async function run(stage) {
  const rows = [];
  for (const job of JOBS) {
    const inBrowser = await measure(await open(stage, "attnscope"), job);
    const inNode = await measure(await openInNode(stage), job);
    rows.push(...job.sizes.map((size, index) => [job.job, `${size} ${job.unit}`, inBrowser[index], inNode[index]]));
  }
  printTable(["One thread; the time, and how many plain runs that is", "Size", "Chromium", `Node ${process.version}`], rows);
}
