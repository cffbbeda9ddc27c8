// Drives the built page in Chromium as a user would.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launchChromium } from "../../../tools/browsers.js";
import { serveHub, serveSite } from "./servers.js";

/** Tries `check` until it stops throwing. */
export async function eventually(check, milliseconds = 60_000) {
  for (const deadline = Date.now() + milliseconds; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits until a locator's text matches, and returns the text. */
export const says = (locator, pattern, milliseconds) =>
  eventually(async () => {
    const text = (await locator.allInnerTexts()).join("\n");
    assert.match(text, pattern);
    return text;
  }, milliseconds);

/** The page's parts, by the names that a user of a screen reader knows them by. */
export function parts(page) {
  const role = (kind) => (name) => page.getByRole(kind, { name, exact: typeof name === "string" });
  return {
    page,
    button: role("button"),
    tab: role("tab"),
    number: role("spinbutton"),
    box: role("textbox"),
    check: role("checkbox"),
    choose: (name, label) => role("combobox")(name).selectOption({ label }),
    unfold: (title) => page.locator("details:not([open]) > summary", { hasText: title }).click(),
    verdict: role("status")("Verdict"),
    headline: page.locator(".verdict .headline"),
    subject: page.locator(".verdict .hint"),
    alert: page.getByRole("alert"),
    findings: page.locator(".findings"),
    title: page.locator(".detail h2"),
    readout: page.locator("#readout"),
    heatmap: page.getByRole("img", { name: /^Heatmap/ }),
    thumbnails: page.getByRole("button", { name: /^Layer \d+, head \d+/ }),
    pixels: (selector) => page.locator(selector).first().evaluate((canvas) => canvas.toDataURL()),

    /** Drops files on the window. Each is a path, or `{ name, bytes, type }`. */
    async drop(...files) {
      const encoded = files.map((file) => {
        const { name, bytes, type } = typeof file === "string" ? { name: basename(file), bytes: readFileSync(file) } : file;
        return { name, type, base64: Buffer.from(bytes).toString("base64") };
      });
      await page.evaluate((encoded) => {
        const dataTransfer = new DataTransfer();
        for (const { name, type, base64 } of encoded) {
          dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (char) => char.charCodeAt(0))], name, { type }));
        }
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
      }, encoded);
    },

    /** Clicks a button, and returns the file that it downloads. */
    async download(button) {
      const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
      return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
    },
  };
}

/** Sets up a browser, a site and a Hub for one test file. Returns a `test` whose body gets a freshly opened page, with More on unless it is a `newcomer`'s. */
export function pageTests() {
  let browser, site, hub;
  before(async () => ([browser, site, hub] = await Promise.all([launchChromium(), serveSite(), serveHub()])));
  after(() => Promise.all([browser.close(), site.close(), hub.close()]));

  return (title, body, { link = "", skip = false, newcomer = false, ...settings } = {}) =>
    test(title, { skip }, async () => {
      Object.assign(hub, { trouble: undefined, requests: [], bytes: 0 });
      site.requests.length = 0;
      const context = await browser.newContext({ viewport: { width: 1400, height: 1000 }, serviceWorkers: "block", ...settings });
      await context.addInitScript((endpoint) => localStorage.getItem("attnscope-v1-endpoint") ?? localStorage.setItem("attnscope-v1-endpoint", endpoint), hub.origin);
      if (!newcomer) await context.addInitScript(() => localStorage.setItem("attnscope-v1-more", "true"));
      const page = await context.newPage();
      const crashes = [];
      page.on("pageerror", (error) => crashes.push(error.message));
      page.on("console", (message) => /panicked|Content Security Policy/.test(message.text()) && crashes.push(message.text()));
      try {
        await page.goto(site.url + link);
        const ui = parts(page);
        await says(ui.readout, /→/);
        await body({ ...ui, browser, context, site, hub });
      } finally {
        await context.close();
        assert.deepEqual(crashes, []);
      }
    });
}
