// Opens the built page as a plain static host serves it: without isolation headers, and so on one thread.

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
    await page.addInitScript(() => localStorage.setItem("attnscope-v1-more", "true"));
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
  await page.getByTitle(`${repository}:`).click();
  await page.locator(".verdict .hint", { hasText: repository }).waitFor();
  await page.locator(".old").waitFor({ state: "detached" });
}

/**
 * The milliseconds from each move of a slider until every thumbnail is repainted, and until the end of the frame that shows them.
 * The moves go through d_model, heads and layers in turn, a step up and back again.
 * @param {Page} page
 * @param {number} moves
 */
export const drag = (page, moves) =>
  page.getByRole("slider").evaluateAll(async (/** @type {HTMLInputElement[]} */ sliders, moves) => {
    const { prototype } = CanvasRenderingContext2D;
    const put = prototype.putImageData;
    /** @type {{ painted: number[], shown: number[] }} */
    const times = { painted: [], shown: [] };
    for (let move = 0; move < moves; move++) {
      const start = performance.now();
      const slider = sliders[(move >> 1) % 3];
      slider.stepUp(move % 2 ? -1 : 1);
      const thumbnails = sliders[1].valueAsNumber * sliders[2].valueAsNumber;
      const painted = new Set();
      await new Promise((resolve) => {
        prototype.putImageData = function (/** @type {unknown[]} */ ...args) {
          Reflect.apply(put, this, args);
          if (this.canvas.closest(".thumbnail")) painted.add(this.canvas);
          if (painted.size === thumbnails) resolve(undefined);
        };
        slider.dispatchEvent(new Event("input", { bubbles: true }));
      });
      times.painted.push(performance.now() - start);
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      times.shown.push(performance.now() - start);
    }
    prototype.putImageData = put;
    return times;
  }, moves);
