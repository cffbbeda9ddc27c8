// How soon the page answers.
import { milliseconds, printTable } from "../support/measure.js";
import { drag, pick, withPage } from "../support/page.js";

/** @import { Page } from "playwright-core" */

export const title = "The page";

/**
 * From a click on each of 30 thumbnails to the end of the frame that shows its heatmap.
 * @param {Page} page
 */
const switchHeads = (page) =>
  page.locator(".detail h2").evaluate(async (heading) => {
    const times = [];
    for (const thumbnail of [...document.querySelectorAll("button.thumbnail")].slice(20, 50)) {
      const [start, name] = [performance.now(), thumbnail.ariaLabel?.split(":")[0] ?? ""];
      thumbnail.dispatchEvent(new MouseEvent("click", { bubbles: true }));
      await new Promise((resolve) => {
        const look = () => (heading.textContent?.startsWith(`${name} `) ? setTimeout(resolve) : requestAnimationFrame(look));
        requestAnimationFrame(look);
      });
      times.push(performance.now() - start);
    }
    return times;
  });

/**
 * The gaps between the turns of a timer while the pointer hovers and zooms. No task can be longer than its gap.
 * @param {Page} page
 */
async function hoverAndZoom(page) {
  const { x = 0, y = 0, width = 0, height = 0 } = (await page.getByRole("img", { name: /^Heatmap/ }).boundingBox()) ?? {};
  const watch = await page.evaluateHandle(() => {
    const gaps = /** @type {number[]} */ ([]);
    let last = performance.now();
    setInterval(() => gaps.push(-last + (last = performance.now())));
    return gaps;
  });
  for (let move = 0; move < 120; move++) {
    await page.mouse.move(x + width * (0.3 + (move % 40) / 80), y + height * (0.3 + (move % 30) / 60));
    if (move % 3 === 0) await page.mouse.wheel(0, move < 60 ? -100 : 100);
    if (move === 59) await page.locator(".layers.zoomed").waitFor();
  }
  return watch.jsonValue();
}

/** @param {Page} page */
async function trainUntilSparse(page) {
  const start = performance.now();
  await page.getByRole("button", { name: "Trained", exact: true }).click();
  await page.locator(".why", { hasText: "has learned a toy task" }).waitFor();
  return performance.now() - start;
}

/** @param {import("../support/remote.js").Stage} stage */
export async function run(stage) {
  const { painted, shown } = await withPage(stage, async (page) => {
    // The first move waits for the engine's download, and the browser optimises wasm only once it has run for a while.
    await drag(page, 12);
    return drag(page, 60);
  });
  /** @type {Record<string, number[]>} */
  const times = { "A slider's move to the repainted grid": painted, "The same, to the end of the frame that shows it": shown };
  await withPage(stage, async (page) => {
    await pick(page, "sentence-transformers/all-MiniLM-L6-v2");
    await page.getByRole("textbox", { name: "Text", exact: true }).fill("The animal didn't cross the street. ".repeat(80));
    await page.locator(".verdict .hint", { hasText: "512 keys" }).waitFor();
    times["Switching heads, MiniLM at 512 tokens"] = await switchHeads(page);
    times["The main thread's pauses while hovering and zooming there"] = await hoverAndZoom(page);
  });
  const training = [];
  while (training.length < 5) training.push(await withPage(stage, trainUntilSparse));
  times["A click on Trained to the trained model"] = training;
  const rows = Object.entries(times).map(([name, values]) => [name, milliseconds(values), milliseconds([Math.max(...values)])]);
  printTable(["One thread", "Median", "Longest"], rows);
}
