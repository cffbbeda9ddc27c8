// Opens the built page as a plain static host serves it: with the single engine, on one thread.

/** @import { Page } from "playwright-core" */

/**
 * Does something with a freshly opened page.
 * @template Result
 * @param {import("./remote.js").Stage} stage
 * @param {(page: Page) => Promise<Result>} task
 */
export async function withPage({ browser, origin }, task) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, serviceWorkers: "block" });
  try {
    page.setDefaultTimeout(120_000);
    await page.addInitScript((hub) => localStorage.setItem("attnscope-v1-endpoint", hub), `${origin}/hub`);
    await page.goto(`${origin}/dist/`);
    await page.locator("#readout b").waitFor();
    return await task(page);
  } finally {
    await page.close();
  }
}

/**
 * Picks a model from the list, and waits for its verdict.
 * @param {Page} page
 * @param {string} repository
 */
export async function pick(page, repository) {
  await page.getByRole("tab", { name: "Pretrained" }).click();
  await page.getByTitle(repository, { exact: true }).click();
  await page.locator(".verdict .hint", { hasText: repository }).waitFor();
  await page.locator(".old").waitFor({ state: "detached" });
}

/**
 * The milliseconds from each move of the d_model slider to the end of the frame that shows every thumbnail repainted.
 * @param {Page} page
 * @param {number} moves
 */
export const drag = (page, moves) =>
  page.getByRole("slider").first().evaluate(async (/** @type {HTMLInputElement} */ slider, moves) => {
    const { prototype } = CanvasRenderingContext2D;
    const [put, times, home] = [prototype.putImageData, /** @type {number[]} */ ([]), slider.valueAsNumber];
    for (let move = 1; move <= moves; move++) {
      const [start, waiting] = [performance.now(), new Set(document.querySelectorAll(".thumbnail canvas"))];
      await new Promise((resolve) => {
        prototype.putImageData = function (/** @type {unknown[]} */ ...args) {
          Reflect.apply(put, this, args);
          if (waiting.delete(this.canvas) && !waiting.size) requestAnimationFrame(() => setTimeout(resolve));
        };
        slider.valueAsNumber = home + 8 * (move % 2);
        slider.dispatchEvent(new Event("input", { bubbles: true }));
      });
      times.push(performance.now() - start);
    }
    prototype.putImageData = put;
    return times;
  }, moves);
