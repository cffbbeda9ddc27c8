// The built site: its size, and its offline copy.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";
import sirv from "sirv";
import { launchChromium } from "../../tools/browsers.js";
import { eventually, parts, says } from "../browser/support/page.js";
import { ROOT, serveSite } from "../browser/support/servers.js";

const BUDGET_BYTES = 1_000_000;
const SITE = join(ROOT, "pkg/site");
let browser;
before(async () => (browser = await launchChromium()));
after(() => browser.close());

const ENGINE = /engine\/(single|threads)\//;

/** Opens the page, and keeps the engine's files back until `releaseEngine` is called. */
async function openWithoutEngine(context, isolated) {
  const site = await serveSite({ folder: SITE, isolated });
  const page = await browser.newPage({ serviceWorkers: "block" });
  context.after(() => Promise.all([site.close(), page.close()]));
  let releaseEngine;
  const released = new Promise((resolve) => (releaseEngine = resolve));
  const readoutsAtRequest = [];
  await page.route(ENGINE, async (route) => {
    readoutsAtRequest.push(await parts(page).readout.count());
    if (await released) await route.continue();
    else await route.abort();
  });
  await page.goto(site.url);
  await says(parts(page).readout, /→/);
  return { site, page, releaseEngine, readoutsAtRequest };
}

for (const [engine, isolated] of [[/Engine: relaxed SIMD, 1 thread/i, false], [/Engine: relaxed SIMD/i, true]]) {
  test(`the first heatmap is within the download budget, and the engine takes over, ${isolated ? "with" : "without"} threads`, async (context) => {
    const { site, page, releaseEngine, readoutsAtRequest } = await openWithoutEngine(context, isolated);
    const paths = [...new Set(site.requests)].map((path) => (path === "/" ? "/index.html" : path));
    const total = paths.reduce((sum, path) => sum + gzipSync(readFileSync(join(SITE, path))).length, 0);
    context.diagnostic(`${total} bytes gzipped`);
    assert.ok(total <= BUDGET_BYTES, `${total} bytes`);

    // This asks about the run that the preview made, before there is an engine.
    const ui = parts(page);
    const first = await ui.pixels(".detail canvas");
    await ui.thumbnails.nth(9).click();
    releaseEngine(true);
    await says(ui.title, /Layer 1.*head 1/i);
    await eventually(async () => assert.notEqual(await ui.pixels(".detail canvas"), first));
    await says(page.locator("aside footer"), engine);
    assert.equal(await ui.alert.count(), 0);
    assert.ok(readoutsAtRequest.every((count) => count === 1), "The engine was asked for before the first heatmap.");
  });
}

test("an engine that cannot be fetched after the first heatmap is reported", async (context) => {
  const { page, releaseEngine } = await openWithoutEngine(context, false);
  releaseEngine(false);
  await says(parts(page).alert, /The engine cannot run/);
});

test("the offline copy is used when the host answers 503, hangs or stops halfway", async (context) => {
  let answer = sirv(SITE, { dev: true });
  const server = createServer((request, response) => answer(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => {
    server.closeAllConnections();
    server.close();
  });
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  await page.evaluate(() => navigator.serviceWorker.ready.then(() => true));

  for (answer of [(_, response) => response.writeHead(503).end(), () => {}, (_, response) => response.write("<!doctype html>")]) {
    await page.reload();
    await says(parts(page).readout, /→/);
  }
});
