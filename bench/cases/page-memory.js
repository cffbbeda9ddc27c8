// What the page holds while it loads a large model, and after long use.
import { megabytes, printTable, ratio } from "../support/measure.js";
import { drag, pick, withPage } from "../support/page.js";

/** @import { Page } from "playwright-core" */

export const title = "The page's memory";

/** bert-base-uncased without its pooler and its prediction head, in f32. */
const BERT_BYTES = 4 * 108_891_648;
const SWITCHED = ["sentence-transformers/all-MiniLM-L6-v2", "google/bert_uncased_L-2_H-128_A-2"];

/**
 * Wasm memory never shrinks, so its size is its peak.
 * @param {Page} page
 * @returns {Promise<number>}
 */
const engineMemory = (page) => page.workers()[0].evaluate("memory.buffer.byteLength");

/** @param {Page} page */
async function holdings(page) {
  const session = await page.context().newCDPSession(page);
  await session.send("HeapProfiler.collectGarbage");
  const own = await page.evaluate("import('./page.js').then(async (page) => (await page.default()).memory.buffer.byteLength)");
  const [{ usedSize }, { nodes }] = [await session.send("Runtime.getHeapUsage"), await session.send("Memory.getDOMCounters")];
  return [megabytes(await engineMemory(page)), megabytes(Number(own)), megabytes(usedSize), nodes];
}

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const peak = await withPage(stage, (page) => pick(page, "google-bert/bert-base-uncased").then(() => engineMemory(page)));
  printTable(["Loading and running", "Weights kept", "The engine's peak", "Ratio"], [["bert-base-uncased", megabytes(BERT_BYTES), megabytes(peak), ratio([peak], [BERT_BYTES])]]);

  await withPage(stage, async (page) => {
    const rows = [];
    for (const [moves, total] of [[100, 100], [1000, 1100]]) {
      await drag(page, moves);
      rows.push([`${total} slider moves`, ...(await holdings(page))]);
    }
    for (let switches = 1; switches <= 100; switches++) {
      await pick(page, SWITCHED[switches % 2]);
      if ([4, 24, 100].includes(switches)) rows.push([`And ${switches} model switches`, ...(await holdings(page))]);
    }
    printTable(["After", "Engine", "Page's wasm", "JavaScript heap", "DOM nodes"], rows);
  });
}
