// The engine near the end of WebAssembly's 4 GiB, and under a caller who frees nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Model, importAttention, train } from "../../pkg/api.js";
import { releaseIn } from "../browser/support/servers.js";
import { checkpoint, rejectsWith, serveRepository } from "./support.js";

const { start } = await import(`../../pkg/site/${releaseIn()}/engine.js`);
const grownTo = async () => (await start()).memory.buffer.byteLength;

/** A .npy file of uniform attention. */
function npy(layers, heads, tokens) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${layers}, ${heads}, ${tokens}, ${tokens}), }`.padEnd(117);
  const values = new Float32Array(layers * heads * tokens * tokens).fill(1 / tokens);
  return { "a.npy": Buffer.concat([Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}\n`, "latin1"), Buffer.from(values.buffer)]) };
}

test("loops that free nothing last, in little memory, and leave alone what is still held", async () => {
  const model = await Model.random({ dModel: 8, heads: 8, layers: 2 });
  const held = await model.run({ text: "a b c" });
  const before = await held.attention(1, 1);
  // Each loop drops about 2 GB.
  for (let run = 0; run < 30; run++) await model.run({ ids: new Uint32Array(1000) });
  const file = npy(4, 4, 1000);
  for (let run = 0; run < 30; run++) await importAttention(file);
  const saved = await (await Model.random({ dModel: 512, vocabSize: 20_000, layers: 2 })).save();
  for (let run = 0; run < 30; run++) await Model.load(saved);
  assert.ok((await grownTo()) < 1e9, `${await grownTo()} bytes`);
  assert.deepEqual(await held.attention(1, 1), before);
});

test("a batch that is too large is refused from its size, before any id is read", async () => {
  const model = await Model.random();
  const unreadable = (length) => Object.defineProperty(new Array(length), 1, { get: () => assert.fail("An id was read.") });
  const ids = new Array(10_000).fill(unreadable(4000));
  await rejectsWith("too-large", () => model.run({ ids }), /limit is 1\.5 GB/);
  await rejectsWith("too-large", () => model.gradients({ ids }), /limit is 1\.5 GB/);
  await rejectsWith("too-large", () => model.run({ ids: unreadable(1e8) }), /tokens/);
  await rejectsWith("too-large", () => importAttention(npy(1, 1, 2), { attentionMask: [unreadable(3e6)] }), /2,000,000 values/);

  const deep = await Model.random({ dModel: 128, heads: 128, layers: 64, dFf: 1 });
  await rejectsWith("too-large", () => deep.run({ ids: new Array(200).fill(unreadable(2)) }), /1,638,400 attention maps/);
  const vectors = new Float32Array(200 * 128);
  await rejectsWith("too-large", () => deep.run({ vectors, shape: [200, 1, 128] }), /1,638,400 attention maps/);
});

test("with memory full, every call works or gives too-large, and all work again after free()", async (context) => {
  const hub = await serveRepository();
  context.after(hub.close);
  hub.push(checkpoint());
  const model = await Model.random({ dModel: 16, heads: 2, layers: 1 });
  const large = await Model.random({ dModel: 512, vocabSize: 40_000, layers: 1 });
  const long = await model.run({ ids: new Uint32Array(2000) });
  const wide = await model.run({ ids: new Array(50_000).fill([1, 2]) });
  const saved = await large.save();
  const json = { "a.json": JSON.stringify(new Array(2000).fill(new Array(2000).fill(0))) };
  const file = npy(4, 4, 1000);
  const calls = [
    () => Model.random(),
    () => Model.random({ dModel: 512, vocabSize: 40_000 }),
    () => Model.load(saved),
    () => Model.load(checkpoint()),
    () => Model.load({ "a.safetensors": new Blob(Object.values(saved)) }),
    () => Model.fromHub("a/b", { endpoint: hub.endpoint }),
    () => importAttention(file),
    () => importAttention(json),
    () => importAttention(npy(1, 1, 2), { tokens: ["a".repeat(1e6), "b".repeat(1e6)] }),
    () => train({ steps: 2 }),
    () => large.save(),
    () => model.run({ text: "a ".repeat(5e5) }),
    () => model.run({ vectors: new Float32Array(16e5), shape: [1e4, 10, 16] }),
    () => model.run({ image: { data: new Uint8Array(64e6), width: 4000, height: 4000 } }),
    () => model.run({ audio: new Float32Array(48e4), sampleRate: 16_000 }),
    () => model.gradients({ ids: new Uint32Array(1000) }),
    ...["attention", "normWeighted", "svg"].map((method) => () => long[method](0, 0)),
    ...[long, wide].flatMap((trace) => [() => trace.output(), () => trace.rollout(), () => trace.report(), () => trace.compare(trace)]),
  ];
  const tryEveryCall = async () => {
    let refused = 0;
    for (const call of calls) {
      try {
        (await call()).free?.();
      } catch (error) {
        assert.equal(error.code, "too-large", `${call}: ${error.stack}`);
        refused++;
      }
    }
    return refused;
  };

  const filling = [];
  const fillWith = (make) =>
    rejectsWith("too-large", async () => {
      for (;;) filling.push(await make());
    }, /more than is left/);
  const larger = npy(8, 8, 1000);
  await fillWith(() => importAttention(larger));
  await tryEveryCall();
  await fillWith(() => Model.random({ dModel: 256, vocabSize: 20_000, layers: 1 }));
  await tryEveryCall();
  await fillWith(() => model.run({ ids: new Uint32Array(200) }));
  await fillWith(() => model.run({ ids: [1] }));
  assert.ok((await grownTo()) > 4e9);
  assert.ok((await tryEveryCall()) > 10);

  for (const held of filling) held.free();
  assert.equal(await tryEveryCall(), 0);
});
