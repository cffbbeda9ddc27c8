// The built site: its size, what it shows while it arrives, and its offline copy.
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
import { ROOT, TINY, serveHub, serveSite } from "../browser/support/servers.js";

/** To catch accidents, such as a module that was built without optimisation. */
const MOST_BYTES = 2_500_000;
const SITE = join(ROOT, "pkg/site");
let browser;
before(async () => (browser = await launchChromium()));
after(() => browser.close());

async function setUp(context, { isolated = false, serviceWorkers = "block" } = {}) {
  const site = await serveSite({ folder: SITE, isolated });
  const page = await browser.newPage({ serviceWorkers });
  context.after(() => Promise.all([site.close(), page.close()]));
  return { site, page, ui: parts(page), bar: page.getByRole("progressbar", { name: "Loading" }) };
}

/** Keeps the files that match back, until the function that it returns is called. */
async function holdBack(page, pattern) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(pattern, (route) => released.then(() => route.continue()));
  return release;
}

const modulesAmong = (paths) => [...new Set(paths.flatMap((path) => /engine\/(\w+)\//.exec(path)?.[1] ?? []))].sort();

/** Waits until the offline copy has the page, and just these modules. */
async function keepsOffline(page, modules) {
  await page.evaluate(() => navigator.serviceWorker.ready.then(() => true));
  const stored = async () => {
    const name = (await caches.keys()).find((name) => name.startsWith("attnscope-site-"));
    return (await (await caches.open(name)).keys()).map((request) => request.url);
  };
  await eventually(async () => assert.deepEqual(modulesAmong(await page.evaluate(stored)), modules));
}

for (const isolated of [false, true]) {
  test(`the first heatmap takes under 2,500 KB, ${isolated ? "with" : "without"} threads`, async (context) => {
    const { site, page, ui } = await setUp(context, { isolated });
    await page.goto(site.url);
    await says(ui.readout, /→/);
    await parts(page).button(/^More/).click();
    await says(page.locator("aside footer"), isolated ? /Engine: relaxed SIMD/i : /Engine: relaxed SIMD, 1 thread/i);
    const paths = [...new Set(site.requests)].map((path) => (path === "/" ? "/index.html" : path));
    const total = paths.reduce((sum, path) => sum + gzipSync(readFileSync(join(SITE, path))).length, 0);
    context.diagnostic(`${total} bytes gzipped`);
    assert.ok(total <= MOST_BYTES, `${total} bytes`);
  });
}

test("the frame and a progress bar show while the modules arrive, and the controls work before the engine does", async (context) => {
  const { site, page, ui, bar } = await setUp(context);
  const releasePage = await holdBack(page, /page_bg\.wasm/);
  const releaseBindings = await holdBack(page, /engine\/\w+\/attnscope\.js/);
  const releaseEngine = await holdBack(page, /attnscope_bg\.wasm/);
  const position = () => bar.evaluate((bar) => bar.position);
  await page.goto(site.url, { waitUntil: "commit" });
  await says(page.getByRole("heading"), /^attnscope\s+Loading…$/);
  assert.equal(await position(), 0);

  releasePage();
  await says(ui.verdict, /Starting/);
  assert.equal(await ui.tab("Findings").count(), 0);
  const withPage = await position();
  assert.ok(withPage > 0.2 && withPage < 0.6, `${withPage}`);
  await ui.number("Layers").fill("2");

  releaseEngine();
  await eventually(async () => assert.ok((await position()) > 0.9));
  releaseBindings();
  await says(ui.verdict, /of 16 heads/);
  assert.deepEqual([await bar.count(), await ui.alert.count()], [0, 0]);
});

for (const [files, place, message] of [
  [/page_bg\.wasm/, "#starting", /could not start\s+Reload the page.*page_bg\.wasm could not be fetched/],
  [/engine\/(single|threads)\//, "[role=alert]", /The engine cannot run/],
]) {
  test(`a failure to fetch ${files.source} is reported, and ends the progress bar`, async (context) => {
    const { site, page, bar } = await setUp(context);
    await page.route(files, (route) => route.abort());
    await page.goto(site.url);
    await says(page.locator(place), message);
    assert.equal(await bar.count(), 0);
  });
}

test("the offline copy has one engine, and the tokenizer once a model has used it", async (context) => {
  const { site, page, ui } = await setUp(context, { serviceWorkers: "allow" });
  const hub = await serveHub();
  context.after(hub.close);
  await page.goto(site.url);
  await keepsOffline(page, ["threads"]);
  assert.deepEqual(modulesAmong(site.requests), ["threads"]);

  await page.goto(`${site.url}#v=4&tab=pretrained&model=${TINY}&endpoint=${hub.origin}`);
  await ui.button(/^Download 18 MB/).click();
  await says(ui.subject, /bert_uncased/);
  await keepsOffline(page, ["threads", "tokenizer"]);

  site.close();
  hub.close();
  await page.reload();
  await says(ui.subject, /bert_uncased/);
  await says(ui.readout, /\[CLS\]/);
  assert.equal(await ui.alert.count(), 0);
});

test("a browser that runs the single engine keeps that one", async (context) => {
  const { site, page, ui } = await setUp(context, { serviceWorkers: "allow" });
  await page.route(/engine\/threads\//, (route) => route.abort());
  await page.goto(site.url);
  await keepsOffline(page, ["single"]);
  await page.unrouteAll();
  site.close();
  await page.reload();
  await says(ui.readout, /→/);
  await parts(page).button(/^More/).click();
  await says(page.locator("aside footer"), /Engine: SIMD/i);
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
  await keepsOffline(page, ["threads"]);

  for (answer of [(_, response) => response.writeHead(503).end(), () => {}, (_, response) => response.write("<!doctype html>")]) {
    await page.reload();
    await says(parts(page).readout, /→/);
  }
});
