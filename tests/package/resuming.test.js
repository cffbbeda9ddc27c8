// Downloads that fail for a while.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Model } from "../../pkg/api.js";
import { checkpoint, fingerprint, rejectsWith, serveRepository, withUnusedTensor } from "./support.js";

const expected = await fingerprint(await Model.load(checkpoint()));

async function start(context, settings) {
  const hub = await serveRepository(settings);
  context.after(hub.close);
  hub.push(checkpoint());
  const waits = [];
  const onProgress = ({ wait }) => wait && waits.push(wait);
  return { hub, waits, open: (options) => Model.fromHub("a/b", { endpoint: hub.endpoint, onProgress, ...options }) };
}

function refuseOnce(hub, wanted, status, headers) {
  hub.intercept = (file, response) => file === wanted && ((hub.intercept = undefined), response.writeHead(status, headers).end());
}

describe("a passing failure", { concurrency: true }, () => {
  for (const [file, status, headers, seconds] of [
    ["config.json", 503, {}, [1]],
    ["model.safetensors", 503, { "Retry-After": "3" }, [3, 2, 1]],
    ["model.safetensors", 429, { "Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT" }, []],
    ["tokenizer.json", 429, { RateLimit: '"resolvers";r=0;t=2' }, [2, 1]],
  ]) {
    test(`${status} for ${file} with ${JSON.stringify(headers)} is waited out`, async (context) => {
      const { hub, open, waits } = await start(context);
      refuseOnce(hub, file, status, headers);
      assert.deepEqual([await fingerprint(await open()), waits], [expected, seconds]);
    });
  }

  test("a wait can be cancelled, and one of an hour is not begun", async (context) => {
    const { hub, open, waits } = await start(context);
    refuseOnce(hub, "model.safetensors", 429, { "Retry-After": "3600" });
    await rejectsWith("network", open, /too many requests/);
    assert.deepEqual(waits, []);
    refuseOnce(hub, "model.safetensors", 429, { "Retry-After": "200" });
    const stop = new AbortController();
    await rejectsWith("cancelled", () => open({ signal: stop.signal, onProgress: ({ wait }) => wait && stop.abort() }));
  });

  for (const ranges of [true, false]) {
    test(`a download that is cut five times goes on, from a host ${ranges ? "with" : "without"} ranges`, async (context) => {
      const { hub, open } = await start(context, { ranges });
      hub.cuts = [0.01, 0.2, 0.5, 0.7, 0.95];
      assert.deepEqual([await fingerprint(await open()), hub.downloads], [expected, ranges ? 1 : 6]);
    });
  }

  test("the range of a partly needed file goes on too", async (context) => {
    const { hub, open } = await start(context);
    hub.push(withUnusedTensor(checkpoint()));
    hub.cuts = [1, 0.9998];
    assert.deepEqual([await fingerprint(await open()), hub.cuts], [expected, []]);
  });

  test("the rest of another revision is never joined to the start", async (context) => {
    for (const [headers, message] of [[true, /changed during/], [false, /broke off/]]) {
      const { hub, open } = await start(context, { headers, commits: false });
      hub.cuts = [0.5];
      await rejectsWith("network", () => open({ onProgress: ({ wait }) => wait && hub.push(checkpoint(2)) }), message);
    }
  });
});
