// The JavaScript API, in Node. Releases only add to the names here: if one disappears, a user's program breaks too.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import init, * as api from "../../pkg/api.js";
import { FULL, MINILM, MODELS, ROOT, fixture, serveHub } from "../browser/support/servers.js";

const { Model, importAttention, train } = api;
const json = (path) => JSON.parse(readFileSync(fixture(path)));
const files = (folder, name) => ({ [name]: readFileSync(fixture(`${folder}/${name}`)) });
const floats = (base64) => new Float32Array(Uint8Array.from(Buffer.from(base64, "base64")).buffer);
const farthest = (a, b) => a.reduce((most, value, index) => Math.max(most, Math.abs(value - b[index])), 0);
const alarms = (findings) => findings.filter(({ severity }) => severity !== "note");

test("every public name is there", async () => {
  assert.deepEqual(await init({ threads: 2 }), { threads: 1 });
  const has = (object, names) => assert.deepEqual(names.split(" ").filter((name) => !(name in object)), []);
  const model = await Model.random();
  const trace = await model.run({ text: "a b a", pair: "c", padTo: 6 }, { ablate: [[0, 1]], bug: "mask-forgotten" });
  const report = await trace.report();
  has(model, "headEffects");
  has(trace, "predictions");
  const trained = await train({ steps: 1 });
  has(api, "default Model Trace importAttention explain train");
  has(Model, "random load fromHub");
  has(model, "config assumed unused run gradients save free");
  has(model.config, "dModel heads layers dFf seed vocabSize maxTokens norm normStyle finalNorm eps activation positions init cloned embeddingInit");
  has(model.config, "scaleEmbedding attentionBias dropout causal residualScale attention headWidth rotaryBase");
  has(trace, "layers heads queries keys items tokens ids decoder cross shapeOf attention normWeighted output rollout svg report compare free");
  has(report, "level verdict findings heads layers checked unchecked");
  has(report.findings[0], "rule severity cause alternatives site code layer head row item message advice");
  has(report.heads[0][0], "fault");
  const healthy = await (await model.run({ text: "a b" })).report();
  has(healthy.heads[0][0], "entropy effectiveKeys meanMax meanDistance label");
  has(healthy.layers[0], "entropy attentionScale feedForwardScale keep");
  has(await trace.compare(trace), "findings differences tolerance");
  has(await model.gradients({ text: "a b" }), "loss norms findings");
  has(trained, "model accuracy history findings");
  has(trained.history[0], "step loss accuracy learningRate gradientNorm gradientNorms heldOut");
  assert.deepEqual((await Model.random(model.config)).config, model.config);
  const usage = readFileSync(new URL("../../dev", import.meta.url), "utf8");
  for (const command of ["serve", "build", "package", "test", "lint", "bench", "fuzz"]) assert.match(usage, new RegExp(`^  (\\w+ \\| )?${command}[) ]`, "m"));
});

test("PyTorch's encoders give their attention, output, loss and gradient norms", async () => {
  for (const { file, options, shape, lengths, ...expected } of json("encoders/cases.json")) {
    const [batch, tokens, width] = shape;
    const [model, input] = [await Model.load(files("encoders", file), options), { vectors: floats(expected.vectors), shape, lengths }];
    const trace = await model.run(input);
    for (let index = 0; index < trace.layers * batch * trace.heads; index++) {
      const [layer, item, head] = [Math.floor(index / trace.heads / batch), Math.floor(index / trace.heads) % batch, index % trace.heads];
      const real = (await trace.attention(layer, head, item)).subarray(0, lengths[item] * tokens);
      assert.ok(farthest(real, floats(expected.attention).subarray(index * tokens * tokens)) < 1e-5, file);
    }
    assert.ok(farthest((await trace.output(1)).subarray(0, lengths[1] * width), floats(expected.output).subarray(tokens * width)) < 1e-5, file);
    const { loss, norms } = await model.gradients(input, { target: floats(expected.target) });
    assert.ok(farthest([loss, ...norms], [expected.loss, ...expected.gradientNorms]) < 1e-5, file);
  }
});

test("each attention file gives its finding or its refusal", async () => {
  for (const { file, options, rules, error, says, layer, head, row } of json("attention/cases.json")) {
    const importing = importAttention(files("attention", file), options);
    if (error) {
      await assert.rejects(importing, { code: error, message: new RegExp(says) });
      continue;
    }
    const found = alarms((await (await importing).report()).findings).slice(0, 1);
    assert.deepEqual(found.map(({ rule }) => rule), rules, file);
    for (const [name, value] of Object.entries({ layer, head, row })) assert.ok(value === undefined || found[0][name] === value, file);
  }
});

test("MiniLM from the Hub and from files is the same, with progress, and can be cancelled", async () => {
  const hub = await serveHub();
  try {
    const seen = [];
    const fetched = await Model.fromHub(MINILM, { endpoint: hub.origin, onProgress: (progress) => seen.push(progress) });
    assert.deepEqual(seen.at(-1), { file: "model.safetensors", loaded: 90868376, total: 90868376 });
    const local = ["config.json", "tokenizer.json", "model.safetensors"].map((name) => [name, readFileSync(`${MODELS}/${MINILM}/${name}`)]);
    const [ours, theirs] = [await fetched.run({ text: "Hello, world" }), await (await Model.load(Object.fromEntries(local))).run({ ids: [101, 7592, 1010, 2088, 102] })];
    assert.deepEqual([ours.ids, ours.tokens], [theirs.ids, ["[CLS]", "Hello", ",", "world", "[SEP]"]]);
    assert.deepEqual(await ours.attention(5, 11), await theirs.attention(5, 11));

    const stop = new AbortController();
    const onProgress = ({ loaded }) => loaded > 1e6 && stop.abort();
    await assert.rejects(Model.fromHub(MINILM, { endpoint: hub.origin, signal: stop.signal, onProgress }), { name: "AbortError", code: "cancelled" });
    await assert.rejects(Model.fromHub("no/such-model", { endpoint: hub.origin }), { code: "network", message: /404/ });
  } finally {
    hub.close();
  }
  await assert.rejects(Model.fromHub(MINILM, { endpoint: hub.origin }), { code: "network" });
});

// The package runs tokenizers in a module of their own, so they are checked here too.
for (const [size, repository, ...names] of readFileSync(`${ROOT}tests/models.txt`, "utf8").trim().split("\n").map((line) => line.split(" "))) {
  const recorded = `models/${repository.split("/")[1]}.json`;
  // The others are listed for their answers or their decoders.
  if (names.includes("preprocessor_config.json") || !existsSync(fixture(recorded))) continue;
  test(`${repository} gives Hugging Face's ids and PyTorch's attention`, { skip: size === "large" && !FULL }, async () => {
    const model = await Model.load(Object.fromEntries(names.map((name) => [name, readFileSync(`${MODELS}/${repository}/${name}`)])));
    for (const { text, pair, ids, rows, attention } of json(recorded)) {
      const [trace, sampled] = [await model.run({ text, pair: pair ?? undefined }), []];
      assert.deepEqual(trace.ids, ids);
      for (const [layer, heads] of rows.entries()) {
        for (const [head, queries] of heads.entries()) {
          const map = await trace.attention(layer, head);
          for (const query of queries) sampled.push(...map.subarray(query * trace.keys, (query + 1) * trace.keys));
        }
      }
      assert.ok(farthest(floats(attention), sampled) < 1e-4, text);
      assert.deepEqual(alarms((await trace.report()).findings), []);
      trace.free();
    }
    model.free();
  });
}

test("a byte-level tokenizer with a pattern of its own works, and shows text as it was typed", async () => {
  const bytes = [..."Ġabä½łåĻðŁĤ"];
  const pre_tokenizer = {
    type: "Sequence",
    pretokenizers: [
      { type: "Split", pattern: { Regex: "(?i:'s)| ?\\p{L}+|\\p{N}{1,3}|\\s+(?!\\S)" }, behavior: "Isolated", invert: false },
      { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true },
    ],
  };
  const vocab = Object.fromEntries([...bytes, "ab"].map((piece, id) => [piece, id]));
  const tokenizer = JSON.stringify({ version: "1.0", added_tokens: [], pre_tokenizer, model: { type: "BPE", vocab, merges: ["a b"] } });
  const model = await Model.load({ ...files("families/gpt2", "config.json"), ...files("families/gpt2", "model.safetensors"), "tokenizer.json": tokenizer });
  const trace = await model.run({ text: "ab你 🙂" });
  assert.deepEqual(trace.ids, [bytes.length, 3, 4, 5, 0, 8, 9, 7, 10]);
  assert.deepEqual([...new Set(trace.tokens)].filter((token) => /\p{L}|\p{Emoji}/u.test(token)), ["ab", "你", "🙂"]);
});

test("a trained model saves, reopens, gives the same attention, and training can be stopped", async () => {
  let steps = 0;
  const { model, accuracy, findings } = await train({ task: "reverse", steps: 300, seed: 1, onStep: () => steps++ });
  assert.deepEqual([steps, accuracy >= 0.99, findings], [300, true, []]);
  const input = { ids: [3, 1, 4, 1, 5, 9, 2, 6] };
  const [before, after] = [await model.run(input), await (await Model.load(await model.save())).run(input)];
  assert.deepEqual(await after.attention(0, 0), await before.attention(0, 0));
  assert.deepEqual(alarms((await after.report()).findings), []);
  await assert.rejects(train({ steps: 1_000_000, signal: AbortSignal.timeout(50) }), { code: "cancelled" });
});

test("a bad call is an error with a code, and the next call works", async () => {
  const model = await Model.random({ heads: 4, dFf: undefined });
  const [trace, freed] = [await model.run({ ids: new BigInt64Array([1n, 2n]) }), await model.run({ ids: [[1], [2, 3]] })];
  freed.free();
  freed.free();
  const circular = {};
  circular.attention = circular;
  const calls = {
    "invalid-config": [
      ...[{ dmodel: 8 }, { heads: 0 }, { heads: 7 }, { layers: -1 }, { layers: 1.5 }, { dModel: NaN }, { dModel: "64" }, { norm: "mid" }, 7].map((config) => () => Model.random(config)),
      () => Model.random({ attention: { kind: "full", radius: 1 } }),
      () => model.run({ text: "a" }, { bug: "gremlins" }),
      ...[{ batch: 0 }, { learningRate: NaN }, { learningRate: -1 }, { task: "fly" }].map((options) => () => train(options)),
    ],
    "invalid-input": [
      ...[undefined, "text", {}, { text: "" }, { text: 5 }, { txt: "a" }, { ids: [] }, { ids: [-1] }, { ids: [1e12] }, { ids: [0.5] }].map((input) => () => model.run(input)),
      ...[new Float32Array(5), "abc", [[1]], new BigInt64Array(64)].map((vectors) => () => model.run({ vectors, shape: [1, 1, 64] })),
      () => model.run({ image: { data: new Uint8Array(3), width: 1, height: 1 } }),
      () => model.run({ audio: new Float32Array(10) }),
      () => model.run({ text: "a" }, { ablate: [[9, 0]] }),
      ...[[3, 0], [0, -1], [0, 0, 1], [NaN, 0], [2 ** 32, 0], []].map((indices) => () => trace.attention(...indices)),
      () => trace.compare({}),
      () => trace.compare(freed),
      () => freed.report(),
    ],
    "too-large": [
      ...[{ dModel: 1e6, heads: 8 }, { dModel: 1e12 }, { layers: 1e6 }, { vocabSize: 1e9 }].map((config) => () => Model.random(config)),
      () => model.run({ text: "a".repeat(2e6) }),
      () => model.run({ text: "a", padTo: 1e9 }),
    ],
    "bad-file": [{}, null, { "a.pt": 5 }, { "a.safetensors": new Uint8Array(0) }].flatMap((files) => [() => Model.load(files), () => importAttention(files)]),
    unsupported: [() => Model.load({ "config.json": '{"model_type": "deberta"}', "model.safetensors": new Uint8Array(9) })],
    "missing-option": [() => Model.load(files("encoders", "post_relu.safetensors"))],
  };
  for (const [code, attempts] of Object.entries(calls)) {
    for (const [index, attempt] of attempts.entries()) {
      await assert.rejects(attempt, (error) => assert.equal(error.code, code, `${code} ${index}: ${error.message}`) ?? true, `${code} ${index}`);
    }
  }
  await assert.rejects(Model.random(circular), (error) => "code" in error);
  model.free();
  assert.equal((await trace.attention(0, 0)).length, 4);
});
