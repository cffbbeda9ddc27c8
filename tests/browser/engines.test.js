// Both engines in real browsers: which one starts where, and that they compute the same.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after, before, describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import sirv from "sirv";
import { launchChromium } from "../../tools/browsers.js";
import { launch } from "./support/webdriver.js";

const local = (path) => fileURLToPath(new URL(path, import.meta.url));
const cases = JSON.parse(await readFile(local("../fixtures/encoders/cases.json"), "utf8"));
const policy = /content="(default-src[^"]*)"/.exec(await readFile(local("../../index.html"), "utf8"))[1];
const TOLERANCE = 1e-5;

// Each site is a folder of one server: the package, with the page's security policy and perhaps a fault.
const SITES = {
  isolated: {},
  plain: { open: true },
  "no-wasm": { missing: "threads/attnscope_bg.wasm" },
  "no-helper": { missing: "threads/helper.js" },
  "stalled-helper": { stalled: "threads/helper.js" },
};
const folders = { pkg: sirv(local("../../pkg"), { dev: true }), tests: sirv(local(".."), { dev: true }) };
const server = createServer((request, response) => {
  const [, name, folder, ...path] = request.url.split("/");
  const site = SITES[name];
  if (!site || request.url.endsWith(site.missing)) return response.writeHead(404).end();
  if (request.url.endsWith(site.stalled)) return;
  response.setHeader("Content-Security-Policy", policy);
  if (!site.open) response.setHeader("Cross-Origin-Opener-Policy", "same-origin").setHeader("Cross-Origin-Embedder-Policy", "require-corp");
  if (!folder) return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html><title>Engines</title>");
  request.url = `/${path.join("/")}`;
  folders[folder](request, response);
});
before(() => once(server.listen(0, "127.0.0.1"), "listening"));
after(() => server.close().closeAllConnections());

async function openChromium() {
  const browser = await launchChromium();
  const page = await browser.newPage();
  return { goto: (url) => page.goto(url), evaluate: (task, argument) => page.evaluate(task, argument), close: () => browser.close() };
}

const floats = (base64) => new Float32Array(new Uint8Array(Buffer.from(base64, "base64")).buffer);

function assertMatchesPyTorch(results) {
  cases.forEach(({ file, shape: [items, tokens, width], lengths, options, ...reference }, index) => {
    const { outputs, maps, loss, norms } = results[index];
    const near = (ours, theirs, what) => assert.ok(Math.abs(ours - theirs) <= TOLERANCE, `${file}, ${what}: ${ours}, not ${theirs}`);
    const [output, attention] = [floats(reference.output), floats(reference.attention)];
    assert.equal(maps.length * tokens * tokens, attention.length);
    outputs.forEach((values, item) => {
      for (let at = 0; at < lengths[item] * width; at++) near(values[at], output[item * tokens * width + at], "output");
    });
    maps.forEach((values, map) => {
      const real = lengths[Math.floor(map / options.heads) % items];
      for (let at = 0; at < real * tokens; at++) near(values[at], attention[map * tokens * tokens + at], "attention");
    });
    near(loss, reference.loss, "loss");
    reference.gradientNorms.forEach((norm, layer) => near(norms[layer], norm, "gradient norm"));
  });
}

for (const [name, open] of Object.entries({ Chromium: openChromium, Firefox: () => launch("firefox") })) {
  describe(name, () => {
    let browser;
    before(async () => (browser = await open()));
    after(() => browser?.close());

    const visit = (site) => browser.goto(`http://127.0.0.1:${server.address().port}/${site}/`);

    /** Runs a job of support/engine-worker.js on a fresh engine. */
    async function run(site, threads, job) {
      await visit(site);
      const inWorker = (message) =>
        new Promise((resolve, reject) => {
          const worker = new Worker("tests/browser/support/engine-worker.js", { type: "module" });
          worker.onmessage = ({ data }) => (data.failure ? reject(new Error(data.failure)) : resolve(data));
          worker.onerror = (event) => reject(new Error(event.message));
          worker.postMessage(message);
        });
      return browser.evaluate(inWorker, { threads, job });
    }

    test("the threaded engine gives the same bits on one thread, two and three", async () => {
      const one = await run("isolated", 1, "fingerprints");
      assert.deepEqual([one.engine, one.threads], ["threads", 1]);
      for (const threads of [2, 3]) assert.deepEqual(await run("isolated", threads, "fingerprints"), { ...one, threads });
    });

    test("the threaded engine matches PyTorch", async () => {
      const { engine, threads, result } = await run("isolated", 2, "fixtures");
      assert.deepEqual([engine, threads], ["threads", 2]);
      assertMatchesPyTorch(result);
    });

    test("both engines give the same findings and labels", async () => {
      const relaxed = await run("plain", 1, "reports");
      const single = await run("no-wasm", 1, "reports");
      assert.deepEqual([relaxed.engine, single.engine], ["threads", "single"]);
      assert.deepEqual(relaxed.result, single.result);
      for (const { bug, labels } of relaxed.result) assert.ok(bug || !labels.includes("faulty"));
    });

    test("init() with no argument uses one thread", async () => {
      assert.equal((await run("isolated", undefined, "fixtures")).threads, 1);
    });

    test("without isolation headers the threaded engine runs on one thread, and gives the same bits", async () => {
      const plain = await run("plain", 2, "fingerprints");
      assert.deepEqual([plain.engine, plain.threads], ["threads", 1]);
      assert.deepEqual(plain, await run("isolated", 1, "fingerprints"));
    });

    const faults = {
      "no-wasm": "when the threaded engine is missing",
      "no-helper": "when a helper cannot be loaded",
      "stalled-helper": "when a helper never starts",
    };
    for (const [site, when] of Object.entries(faults)) {
      test(`the single engine takes over ${when}, and matches PyTorch`, async () => {
        const { engine, threads, result } = await run(site, 2, "fixtures");
        assert.deepEqual([engine, threads], ["single", 1]);
        assertMatchesPyTorch(result);
      });
    }

    for (const site of ["isolated", "plain"]) {
      test(`a window's own thread gets no helpers, and can load and run a model, on the ${site} site`, async () => {
        await visit(site);
        const outcome = await browser.evaluate(async () => {
          const { default: init, Model } = await import(`${location.href}pkg/api.js`);
          const started = await init({ threads: 2 });
          const [[name, bytes]] = Object.entries(await (await Model.random({ layers: 2 })).save());
          const model = await Model.load({ [name]: new Blob([bytes]) });
          return { ...started, layers: (await model.run({ text: "one two three" })).layers };
        });
        assert.deepEqual(outcome, { threads: 1, layers: 2 });
      });
    }
  });
}
