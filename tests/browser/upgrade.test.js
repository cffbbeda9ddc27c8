// A deploy while people have the page open, or are coming back to it.
import assert from "node:assert/strict";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import sirv from "sirv";
import { launchChromium } from "../../tools/browsers.js";
import { eventually } from "./support/page.js";
import { ROOT, listen, releaseIn } from "./support/servers.js";
import { launch } from "./support/webdriver.js";

const SITE = join(ROOT, "dist");
const [OLD, NEW] = [releaseIn(SITE), "release-1"];
/** Longer than the service worker waits for a host. */
const LATE_MILLISECONDS = 4500;

function nextRelease(context) {
  const folder = mkdtempSync(join(tmpdir(), "attnscope-"));
  context.after(() => rmSync(folder, { recursive: true }));
  cpSync(SITE, folder, { recursive: true });
  renameSync(join(folder, OLD), join(folder, NEW));
  for (const file of ["index.html", "offline.js"]) writeFileSync(join(folder, file), readFileSync(join(SITE, file), "utf8").replaceAll(OLD, NEW));
  appendFileSync(join(folder, NEW, "worker.js"), "// The next release.\n");
  return folder;
}

async function chromium() {
  const browser = await launchChromium();
  const page = await browser.newPage();
  return { goto: (url) => page.goto(url), evaluate: (task, argument) => page.evaluate(task, argument), close: () => browser.close() };
}

test("the page names no script, module or style outside the folder of its release", () => {
  const named = [...readFileSync(join(SITE, "index.html"), "utf8").matchAll(/(?:src|href)="([^"]+\.(?:js|wasm|css))"/g)];
  assert.ok(named.length > 1 && named.every(([, path]) => path.startsWith(`./${OLD}/`)), named.join());
});

for (const [name, open] of Object.entries({ Chromium: chromium, Firefox: () => launch("firefox") })) {
  test(`in ${name}, an open tab keeps its release, and a visit gets the next one whole though its module is late`, async (context) => {
    let answer = sirv(SITE, { dev: true });
    const [server, browser] = await Promise.all([listen((request, response) => answer(request, response)), open()]);
    context.after(() => browser.close().finally(server.close));
    const holds = (task, argument) => eventually(async () => assert.ok(await browser.evaluate(task, argument), `${task}`));
    const visit = async (query) => {
      await browser.goto(`${server.origin}/?${query}`);
      await holds(() => document.querySelector("#readout b") !== null);
    };
    await visit("first");
    await holds(async (file) => Boolean((await navigator.serviceWorker.ready) && (await caches.match(file))), `${OLD}/engine/threads/attnscope_bg.wasm`);
    await visit("second");

    const files = sirv(nextRelease(context), { dev: true });
    let delay = 0;
    answer = (request, response) => setTimeout(() => files(request, response), request.url.endsWith("page_bg.wasm") ? delay : 0);
    const ownWorker = async () => (await fetch(`${document.querySelector("meta[name=release]").content}worker.js`)).text();
    const oldWorker = readFileSync(join(SITE, OLD, "worker.js"), "utf8");
    assert.equal(await browser.evaluate(ownWorker), oldWorker);

    delay = LATE_MILLISECONDS;
    await visit("third");
    delay = 0;
    assert.match(await browser.evaluate(ownWorker), /The next release/);
    const fetched = await browser.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
    assert.ok(fetched.some((address) => address.includes(`/${NEW}/page_bg.wasm`)) && !fetched.some((address) => address.includes(OLD)));

    // Once the new service worker has taken over, the old release's files are still there for its tabs.
    await holds(async (file) => {
      const { installing, waiting, active } = await navigator.serviceWorker.ready;
      return !installing && !waiting && active.state === "activated" && Boolean(await caches.match(file));
    }, `${NEW}/worker.js`);
    assert.equal(await browser.evaluate(async (file) => (await fetch(file)).text(), `${OLD}/worker.js`), oldWorker);
  });
}
