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
import { parts, says } from "../browser/support/page.js";
import { ROOT, serveSite } from "../browser/support/servers.js";

const BUDGET_BYTES = 1_000_000;
const SITE = join(ROOT, "pkg/site");
let browser;
before(async () => (browser = await launchChromium()));
after(() => browser.close());

for (const [engine, isolated] of [["single", false], ["threads", true]]) {
  test(`the download before the first heatmap is within its budget, with the engine "${engine}"`, async (context) => {
    const site = await serveSite({ folder: SITE, isolated });
    context.after(site.close);
    const page = await browser.newPage({ serviceWorkers: "block" });
    await page.goto(site.url);
    await says(parts(page).readout, /→/);
    await page.close();

    const paths = [...new Set(site.requests)].map((path) => (path === "/" ? "/index.html" : path));
    assert.deepEqual(paths.filter((path) => /engine\/.*wasm/.test(path)), [`/engine/${engine}/attnscope_bg.wasm`]);
    const total = paths.reduce((sum, path) => sum + gzipSync(readFileSync(join(SITE, path))).length, 0);
    context.diagnostic(`${total} bytes gzipped`);
    assert.ok(total <= BUDGET_BYTES, `${total} bytes`);
  });
}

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
  await page.waitForFunction(() => navigator.serviceWorker.controller);

  for (answer of [(_, response) => response.writeHead(503).end(), () => {}, (_, response) => response.write("<!doctype html>")]) {
    await page.reload();
    await says(parts(page).readout, /→/);
  }
});
