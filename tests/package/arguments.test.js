// Whatever a caller passes is used or refused: nothing is ignored, and nothing throws outside the promise.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import init, { Model, importAttention, train } from "../../pkg/api.js";
import { TOKENIZER, checkpoint, rejectsWith } from "./support.js";

const MAP = "[[0.5, 0.5], [0.5, 0.5]]";
const model = await Model.random({ dModel: 8, heads: 2, layers: 1 });
// No request is made: each call is refused first, and would otherwise be cancelled.
const fromHub = (options) => Model.fromHub("a/b", options instanceof Map || Array.isArray(options) ? options : { signal: AbortSignal.abort(), ...options });

const detach = (buffer) => void structuredClone(buffer, { transfer: [buffer] });
function detached(Kind) {
  const array = new Kind(new ArrayBuffer(64));
  detach(array.buffer);
  return array;
}

test("every call refuses an unknown option, and options that are no plain object", async () => {
  const calls = [
    init,
    train,
    fromHub,
    Model.random,
    (options) => Model.load(checkpoint(), options),
    (options) => model.run({ text: "a" }, options),
    (options) => model.gradients({ text: "a" }, options),
    (options) => importAttention({ "a.json": MAP }, options),
  ];
  for (const call of calls) {
    await rejectsWith("invalid-config", () => call({ colour: 1 }), /unknown field `colour`/);
    await rejectsWith("invalid-config", () => call(new Map([["heads", 2]])), /Map.*Object\.fromEntries/);
    await rejectsWith("invalid-config", () => call([2]), /Array/);
  }
  for (const attention of [new Map(), new Set(), new Date(), Promise.resolve({}), () => {}, Symbol()]) {
    await rejectsWith("invalid-config", () => Model.random({ attention }), /attention/);
  }
  await rejectsWith("invalid-input", () => model.run(new Map([["text", "a"]])), /Map/);
  await rejectsWith("bad-file", () => importAttention(new Map([["a.json", MAP]])), /Map/);
});

test("a signal must be an AbortSignal, and a callback a function", async () => {
  for (const signal of [{ aborted: true }, true, new AbortController()]) {
    await rejectsWith("invalid-config", () => train({ steps: 1, signal }), /signal must be an AbortSignal/);
    await rejectsWith("invalid-config", () => fromHub({ signal, endpoint: "none" }), /signal must be an AbortSignal/);
  }
  await rejectsWith("invalid-config", () => train({ steps: 1, onStep: "log" }), /onStep must be a function/);
  await rejectsWith("invalid-config", () => fromHub({ onProgress: {} }), /onProgress must be a function/);
});

test("options are read if they are inherited, computed, or from another frame", async () => {
  class Settings {
    get heads() {
      return 4;
    }
  }
  for (const options of [Object.create({ heads: 4 }), new Settings(), runInNewContext("({ heads: 4 })"), { heads: 4n }]) {
    assert.equal((await Model.random(options)).config.heads, 4);
  }
  const foreign = runInNewContext("Uint8Array.from(bytes).buffer", { bytes: [...Buffer.from(MAP)] });
  assert.equal((await importAttention({ "a.json": foreign })).keys, 2);
  assert.deepEqual((await model.run({ text: "a \ud800" })).ids, (await model.run({ text: "a \ufffd" })).ids);
});

test("a detached buffer is refused, also when it is detached after the call began", async () => {
  for (const content of [detached(Uint8Array), detached(DataView), detached(Float32Array).buffer]) {
    await rejectsWith("bad-file", () => Model.load({ "a.safetensors": content }), /a\.safetensors.*detached/);
    await rejectsWith("bad-file", () => importAttention({ "a.npy": content }), /a\.npy.*detached/);
  }
  for (const input of [
    { ids: detached(Uint32Array) },
    { vectors: detached(Float32Array), shape: [1, 2, 8] },
    { audio: detached(Float64Array), sampleRate: 16_000 },
    { image: { data: detached(Uint8Array), width: 4, height: 4 } },
  ]) {
    await rejectsWith("invalid-input", () => model.run(input));
  }
  await rejectsWith("invalid-input", () => model.gradients({ text: "a b" }, { target: detached(Float32Array) }));

  const weights = Uint8Array.from(checkpoint()["model.safetensors"]);
  class Slow extends Blob {
    slice(...range) {
      if (weights.length > 0) detach(weights.buffer);
      return super.slice(...range);
    }
  }
  const files = { ...checkpoint(), "tokenizer.json": new Slow([TOKENIZER]), "model.safetensors": weights };
  await rejectsWith("bad-file", () => Model.load(files), /transferred/);
});

test("a getter or proxy that throws rejects the promise", async () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const throwing = Object.defineProperty({}, "heads", { enumerable: true, get: () => assert.fail("mine") });
  for (const call of [train, Model.random, Model.load, importAttention, (input) => model.run(input)]) {
    await assert.rejects(call(proxy), TypeError);
    await assert.rejects(call(throwing), /mine/);
  }
});

test("numbers are never changed to fit", async () => {
  await rejectsWith("invalid-input", () => model.run({ image: { data: [0.5, 0.5, 0.5, 1], width: 1, height: 1 } }), /0 to 255/);
  await rejectsWith("invalid-input", () => model.run({ vectors: new Array(8), shape: [1, 1, 8] }), /array of numbers/);
  await rejectsWith("invalid-input", () => model.run({ ids: [2 ** 32] }), /whole numbers/);
  await rejectsWith("invalid-input", () => model.run({ text: "a", image: false }), /image\.data/);
  assert.equal((await Model.random({ dropout: 0.1 + 0.2 })).config.dropout, 0.1 + 0.2);
});

test("a limit's message tells the need from the limit", async () => {
  await rejectsWith("too-large", () => model.run({ text: "é".repeat(2 ** 19 + 1) }), /1,048,578 bytes.*1,048,576 bytes/);
  await rejectsWith("too-large", () => model.run({ audio: new Float32Array(480_001), sampleRate: 16_000 }), /30\.1 seconds/);
  const justOver = { dModel: 1000, heads: 1, layers: 38, dFf: 1, vocabSize: 498_000 };
  await rejectsWith("too-large", () => Model.random(justOver), /need 2,6[\d,]+ bytes.*2,600,000,000 bytes/);
});

test("a tokenizer's pattern may name a script, and its panic is an error with the message", async () => {
  const tokenizer = (changes) => ({ ...checkpoint(), "tokenizer.json": JSON.stringify({ ...JSON.parse(TOKENIZER), ...changes }) });
  const pre_tokenizer = { type: "Split", pattern: { Regex: "\\p{Han}" }, behavior: "Isolated", invert: false };
  const normalizer = { type: "Precompiled", precompiled_charsmap: null };
  await rejectsWith("bad-file", () => Model.load(tokenizer({ normalizer })), /Precompiled.*invalid type/);
  const han = await Model.load(tokenizer({ pre_tokenizer }));
  assert.deepEqual((await han.run({ text: "ab你好c" })).tokens, ["ab", "你", "好", "c"]);
});
