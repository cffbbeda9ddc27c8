// The package in a browser: the cache of models, the engine's own downloads, and the collector.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launchChromium } from "../../tools/browsers.js";
import { ROOT, releaseIn, serveSite } from "../browser/support/servers.js";
import { checkpoint, serveRepository, shortenLongTimers, withUntiedHead, withUnusedTensor } from "./support.js";

const VERSION_1 = "attnscope-models-v1";
const VERSION_2 = "attnscope-models-v2";
let browser, site;
before(async () => ([browser, site] = await Promise.all([launchChromium(), serveSite({ folder: join(ROOT, "pkg") })])));
after(() => Promise.all([browser.close(), site.close()]));

const fingerprints = new Map();

/** Node runs the other engine, whose last bits differ, so this loads the files in a page too. */
async function expected(scale) {
  if (!fingerprints.has(scale)) {
    const page = await browser.newPage();
    await page.goto(`${site.url}package.json`);
    const files = Object.entries(checkpoint(scale)).map(([name, content]) => [name, [...Buffer.from(content)]]);
    const load = async (files) => {
      const { Model } = await import(new URL("api.js", location.href));
      const model = await Model.load(Object.fromEntries(files.map(([name, bytes]) => [name, new Uint8Array(bytes)])));
      return Array.from(await (await model.run({ text: "a b c" })).attention(0, 0));
    };
    fingerprints.set(scale, await page.evaluate(load, files));
    await page.close();
  }
  return fingerprints.get(scale);
}

async function start(context, settings) {
  const hub = await serveRepository(settings);
  const page = await browser.newPage();
  const crashes = [];
  page.on("pageerror", (error) => crashes.push(error.message));
  context.after(async () => {
    hub.close();
    await page.close();
    assert.deepEqual(crashes, []);
  });
  hub.push(checkpoint());
  await page.goto(`${site.url}package.json`);

  /** Resolves to the model's fingerprint, or to the error's code and message. */
  const open = () =>
    page.evaluate(async (endpoint) => {
      try {
        const { Model } = await import(new URL("api.js", location.href));
        const model = await Model.fromHub("a/b", { endpoint });
        return Array.from(await (await model.run({ text: "a b c" })).attention(0, 0));
      } catch (error) {
        return `${error.code}: ${error.message}`;
      }
    }, hub.endpoint);

  const keys = (name) => page.evaluate(async (name) => (await (await caches.open(name)).keys()).map(({ url }) => url), name);
  const put = (name, key, bytes, status = 200) =>
    page.evaluate(
      async ([name, key, bytes, status]) => (await caches.open(name)).put(key, new Response(new Uint8Array(bytes), { status })),
      [name, key, [...bytes], status],
    );
  /** Stores files as the first release did. */
  const putVersion1 = async (files) => {
    for (const [file, bytes] of Object.entries(files)) await put(VERSION_1, `${hub.endpoint}/a/b/resolve/main/${file}`, bytes);
  };
  const weightsKeys = async () => (await keys(VERSION_2)).filter((key) => key.includes("model.safetensors"));
  return { hub, page, open, keys, put, putVersion1, weightsKeys };
}

const unavailable = (file, response) => response.writeHead(503, { "Retry-After": "0" }).end();
const signIn = (file, response) => response.writeHead(200, { "Content-Type": "text/html" }).end("\n<!doctype html>Sign in");

for (const headers of [true, false]) {
  test(`a cached model is used until the host's changes, ${headers ? "by its commit" : "on a mirror that names no commit"}`, async (context) => {
    const { hub, open, weightsKeys } = await start(context, { headers });
    assert.deepEqual([await open(), await open(), hub.downloads], [await expected(1), await expected(1), 1]);
    hub.push(checkpoint(2));
    assert.deepEqual([await open(), await open(), hub.downloads], [await expected(2), await expected(2), 2]);
    assert.equal((await weightsKeys()).length, 1);
  });
}

test("the cached copy opens when the host answers 503, asks to sign in, hangs or is gone", async (context) => {
  const { hub, open } = await start(context);
  await open();
  for (const intercept of [unavailable, signIn, () => true]) {
    hub.intercept = intercept;
    assert.deepEqual(await open(), await expected(1));
  }
  hub.close();
  assert.deepEqual(await open(), await expected(1));
});

test("a new commit keeps the weights whose ETag is the same, unless they are damaged", async (context) => {
  const { hub, open, keys, put, weightsKeys } = await start(context);
  await open();
  const [weights, count] = [await weightsKeys(), (await keys(VERSION_2)).length];
  for (const note of ["first", "second"]) {
    hub.push({ ...checkpoint(), "README.md": Buffer.from(note) });
    assert.deepEqual([await open(), await open(), hub.downloads], [await expected(1), await expected(1), 1]);
    assert.deepEqual([await weightsKeys(), (await keys(VERSION_2)).length], [weights, count]);
  }
  await put(VERSION_2, weights[0], [1, 2, 3]);
  hub.push(checkpoint());
  assert.deepEqual([await open(), hub.downloads, (await keys(VERSION_2)).length], [await expected(1), 2, count]);
  hub.close();
  assert.deepEqual(await open(), await expected(1));
});

test("a copy of version 2 opens with no download", async (context) => {
  const { hub, page, open, keys, put } = await start(context);
  await open();
  const key = (await keys(VERSION_2)).find((key) => key.endsWith(".record"));
  const { address, folder, commit, files } = await page.evaluate(async (key) => (await caches.match(key)).json(), key);
  await put(VERSION_2, key, Buffer.from(JSON.stringify({ address, folder, commit, files })));
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 1]);
});

test("where there is room for one copy, new weights take the place of the old", async (context) => {
  const { hub, page, open } = await start(context);
  const session = await page.context().newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: site.origin, quotaSize: 3_000_000 });
  hub.push(withUnusedTensor(checkpoint(), 2_000_000));
  await open();
  hub.push(withUnusedTensor(checkpoint(2), 2_000_000));
  for (let visit = 0; visit < 4; visit++) assert.deepEqual(await open(), await expected(2));
  assert.equal(hub.downloads, 3);
});

test("an update that fails leaves the old copy whole, and nothing else", async (context) => {
  const { hub, open, keys } = await start(context);
  await open();
  const before = await keys(VERSION_2);
  hub.push({ ...checkpoint(2), "tokenizer.json": Buffer.from(`${checkpoint()["tokenizer.json"]}`.replace('"a":1', '"a":4')) });
  hub.intercept = (file, response) => file === "model.safetensors" && unavailable(file, response);
  assert.match(await open(), /^network: .* 503/);
  assert.deepEqual(await keys(VERSION_2), before);
  hub.close();
  assert.deepEqual(await open(), await expected(1));
});

test("a damaged or lost entry is fetched again in the same call", async (context) => {
  const { hub, page, open, keys, put } = await start(context);
  await open();
  const keyOf = async (file) => (await keys(VERSION_2)).find((key) => key.endsWith(file));
  for (const [file, bytes] of [
    ["model.safetensors", checkpoint()["model.safetensors"].subarray(0, 9000)],
    ["config.json", Buffer.from("<html>Sign in to this network</html>")],
    ["config.json", Buffer.from('{"model_type": "mystery"}')],
    ["tokenizer.json", Buffer.from("{}")],
    [".record", Buffer.from("{")],
  ]) {
    await put(VERSION_2, await keyOf(file), bytes);
    assert.deepEqual(await open(), await expected(1), file);
  }
  // The config of an unknown model costs no weights, which are kept by their ETag.
  assert.equal(hub.downloads, 5);
  const tokenizers = (await keys(VERSION_2)).filter((key) => key.endsWith("tokenizer.json"));
  for (const key of tokenizers) await page.evaluate(async ([name, key]) => (await caches.open(name)).delete(key), [VERSION_2, key]);
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 6]);
});

test("a model of which only a range was fetched opens from the cache", async (context) => {
  const { hub, open, weightsKeys } = await start(context);
  hub.push(withUnusedTensor(checkpoint()));
  assert.deepEqual(await open(), await expected(1));
  assert.deepEqual((await weightsKeys()).map((key) => key.split("?")[1]), ["head", "rest"]);
  hub.close();
  assert.deepEqual(await open(), await expected(1));
});

test("version 1 of the cache opens online and offline with no download, and is replaced when it is outdated", async (context) => {
  const { hub, open, keys, putVersion1 } = await start(context);
  // The two revisions differ only far from the start of the file.
  const [first, second] = [1, 2].map((scale) => withUnusedTensor(checkpoint(scale), 200_000));
  hub.push(first);
  await putVersion1(first);
  hub.intercept = unavailable;
  assert.deepEqual(await open(), await expected(1));
  hub.intercept = undefined;
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 0]);
  hub.push(second);
  assert.deepEqual([await open(), await keys(VERSION_1)], [await expected(2), []]);
});

test("version 1's ranged files open, and a copy that mixes two revisions is replaced", async (context) => {
  const { hub, open, putVersion1 } = await start(context);
  const { "model.safetensors": weights, ...small } = checkpoint();
  const padded = withUnusedTensor(checkpoint());
  const head = padded["model.safetensors"].subarray(0, 16_384);
  const rest = weights.subarray(8 + Number(weights.readBigUInt64LE(0)));
  hub.push(padded);
  await putVersion1({ ...small, "model.safetensors?head": head, "model.safetensors?rest": rest });
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 0]);
  await putVersion1({ "tokenizer.json": Buffer.from(`${small["tokenizer.json"]}`.replace('"a":1', '"a":4')) });
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 1]);
});

test("a copy that holds only the layers' bytes opens offline, and gets its task head once it is online", async (context) => {
  const { hub, open, putVersion1 } = await start(context);
  const files = withUntiedHead(checkpoint());
  const { "model.safetensors": weights, ...small } = files;
  const bodyStart = 8 + Number(weights.readBigUInt64LE(0));
  const headStart = bodyStart + JSON.parse(weights.subarray(8, bodyStart))["lm_head.weight"].data_offsets[0];
  const ranges = { "model.safetensors?head": weights.subarray(0, bodyStart), "model.safetensors?rest": weights.subarray(bodyStart, headStart) };
  hub.push(files);
  await putVersion1({ ...small, ...ranges });
  hub.intercept = unavailable;
  assert.deepEqual(await open(), await expected(1));
  hub.intercept = undefined;
  assert.deepEqual([await open(), await open(), hub.downloads], [await expected(1), await expected(1), 1]);
});

test("a full cache fails no load and keeps no part of the model, and what an abandoned download left is deleted", async (context) => {
  const { hub, page, open, keys, put } = await start(context);
  await put(VERSION_2, `${hub.endpoint}/a/c/resolve/main/.download-1000-1/config.json`, [1]);
  const session = await page.context().newCDPSession(page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: site.origin, quotaSize: 5000 });
  assert.deepEqual([await open(), await keys(VERSION_2)], [await expected(1), []]);
});

test("a stalled download of the engine or the tokenizer fails, spares the cache, and the next call tries again", async (context) => {
  const { hub, page, open } = await start(context);
  await open();
  await page.reload();
  await page.evaluate(`void (${shortenLongTimers})()`);
  for (const module of ["**/attnscope_bg.wasm", "**/tokenizer_bg.wasm"]) {
    await page.unrouteAll();
    await page.route(module, () => {});
    assert.match(await open(), /^network: .*nothing arrived for 30 seconds/);
  }
  await page.unrouteAll();
  assert.deepEqual([await open(), hub.downloads], [await expected(1), 1]);
});

test("a loop of runs that frees nothing stays small", async (context) => {
  const { page } = await start(context);
  const bytes = await page.evaluate(async (release) => {
    const { Model } = await import(new URL("api.js", location.href));
    const model = await Model.random({ dModel: 8, heads: 8, layers: 2 });
    // Each trace keeps 64 MB of maps.
    for (let run = 0; run < 30; run++) await model.run({ ids: new Uint32Array(1000) });
    const engine = await import(new URL(`site/${release}/engine/threads/attnscope.js`, location.href));
    return (await engine.default()).memory.buffer.byteLength;
  }, releaseIn());
  assert.ok(bytes > 64e6 && bytes < 1e9, `${bytes} bytes`);
});
