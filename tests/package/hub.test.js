// Downloads in Node, which has no cache.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Model } from "../../pkg/api.js";
import { checkpoint, fingerprint, rejectsWith, serveRepository, shortenLongTimers } from "./support.js";

const expected = async (scale) => fingerprint(await Model.load(checkpoint(scale)));

async function start(context, settings) {
  const hub = await serveRepository(settings);
  context.after(hub.close);
  hub.push(checkpoint());
  return { hub, open: (name = "a/b", options = {}) => Model.fromHub(name, { endpoint: hub.endpoint, ...options }) };
}

test("a model is found by a short address, in a subfolder, and at a revision", async (context) => {
  const { hub, open } = await start(context);
  const inFolder = Object.entries(checkpoint(2)).map(([name, bytes]) => [`runs/best/${name}`, bytes]);
  hub.push({ ...checkpoint(), ...Object.fromEntries(inFolder) });
  hub.push(checkpoint(3), "refs/pr/7");
  assert.notDeepEqual(await expected(1), await expected(2));
  for (const [scale, name, options] of [
    [1, "hf.co/a/b"],
    [2, "a/b/runs/best"],
    [2, "a/b", { subfolder: "runs/best" }],
    [2, "https://hf.co/a/b/tree/main/runs/best"],
    [2, "https://huggingface.co/a/b/blob/main/runs/best/config.json"],
    [3, "a/b", { revision: "refs/pr/7" }],
  ]) {
    assert.deepEqual(await fingerprint(await open(name, options)), await expected(scale), name);
  }
});

for (const headers of [true, false]) {
  test(`a refusal says whether the revision, the folder or the model is missing, ${headers ? "with" : "without"} the Hub's headers`, async (context) => {
    const { open } = await start(context, { headers });
    await rejectsWith("network", () => open("a/b", { revision: "v9" }), /no revision "v9" of a\/b/);
    await rejectsWith("network", () => open("a/b/nowhere"), /no nowhere\/config\.json/);
    await rejectsWith("network", () => open("a/c", { revision: "v9" }), /model does not exist/);
  });
}

/** Pushes other weights just before the first ones are asked for. */
function pushDuringDownload(hub) {
  hub.intercept = (file) => void (file === "tokenizer.json" && hub.push(checkpoint(2)));
}

test("a push during a download does not mix two revisions", async (context) => {
  const { hub, open } = await start(context);
  pushDuringDownload(hub);
  assert.deepEqual(await fingerprint(await open()), await expected(1));
});

test("a mirror that serves only branches works, and a push during a download is then refused", async (context) => {
  const { hub, open } = await start(context, { commits: false });
  assert.deepEqual(await fingerprint(await open()), await expected(1));
  pushDuringDownload(hub);
  await rejectsWith("network", open, /changed during the download/);
});

test("a download that stalls fails, before its first byte or halfway, and a slow one does not", async (context) => {
  const { hub, open } = await start(context);
  context.after(shortenLongTimers());
  const weights = checkpoint()["model.safetensors"];
  hub.intercept = () => true;
  await rejectsWith("network", open, /nothing arrived for 30 seconds/);
  hub.intercept = (file, response) => file === "model.safetensors" && (response.write(weights.subarray(0, 5000)), true);
  await rejectsWith("network", open, /broke off after 5 kB \(nothing arrived for 30 seconds/);

  hub.intercept = (file, response) => {
    if (file !== "model.safetensors") return false;
    for (let piece = 0; piece < 10; piece++) setTimeout(() => response.write(weights.subarray(piece, piece + 1)), 250 * piece);
    return setTimeout(() => response.end(weights.subarray(10)), 2500);
  };
  assert.deepEqual(await fingerprint(await open()), await expected(1));
});

test("a fetch from another realm works, as test runners provide", async (context) => {
  const files = checkpoint();
  context.mock.method(globalThis, "fetch", async (url) => {
    const bytes = files[url.split("/").at(-1)];
    if (!bytes) return new Response(null, { status: 404 });
    return new Response(ReadableStream.from([runInNewContext("Uint8Array.from(bytes)", { bytes })]));
  });
  const model = await Model.fromHub("a/b", { endpoint: "http://mocked.invalid" });
  assert.deepEqual(await fingerprint(model), await expected(1));
});

test("a silent host can be cancelled, and an error in onProgress reaches the caller", async (context) => {
  const { hub, open } = await start(context);
  const onProgress = () => assert.fail("mine");
  await assert.rejects(open("a/b", { onProgress }), /mine/);
  await rejectsWith("cancelled", () => open("a/b", { signal: AbortSignal.abort() }));
  const stop = new AbortController();
  hub.intercept = () => (stop.abort(), true);
  await rejectsWith("cancelled", () => open("a/b", { signal: stop.signal }));
});
