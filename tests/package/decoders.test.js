// The later families in WebAssembly: their tokenizers, and decoders through the JavaScript API.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { Model } from "../../pkg/api.js";
import { fixture } from "../browser/support/servers.js";

const cases = JSON.parse(readFileSync(fixture("modern/cases.json")));
const floats = (base64) => new Float32Array(Uint8Array.from(Buffer.from(base64, "base64")).buffer);

function load(name) {
  const names = readdirSync(fixture(`modern/${name}`));
  return Model.load(Object.fromEntries(names.map((file) => [file, readFileSync(fixture(`modern/${name}/${file}`))])));
}

test("each tokenizer class gives the ids of transformers", async () => {
  for (const { name, texts } of cases.tokenizers) {
    const model = await load(name);
    for (const { text, pair, ids } of texts) assert.deepEqual([...(await model.run({ text, pair })).ids], ids, name);
  }
});

test("decoderIds give PyTorch's decoder and cross-attention, and without them the decoder writes", async () => {
  for (const { name, ids, decoderIds, written, ...expected } of cases.decoders) {
    const model = await load(name);
    const trace = await model.run({ ids, decoderIds });
    for (const kind of ["decoder", "cross"]) {
      // The recorded rows start with the first, the middle and the last one of the first map.
      const { queries, keys } = trace[kind];
      const lastRow = (await trace[kind].attention(0, 0)).subarray((queries - 1) * keys);
      const recorded = floats(expected[kind].attention).subarray(2 * keys);
      assert.ok(lastRow.every((weight, key) => Math.abs(weight - recorded[key]) < 5e-5), `${name}, ${kind}`);
    }
    assert.equal((await trace.report()).level, "ok");
    assert.deepEqual([...(await model.run({ ids: ids[0] })).decoder.ids].slice(0, 25), written[0]);
  }
});

test("decoderText follows the start token, and what a decoder cannot take is refused", async () => {
  const { target } = cases.tokenizers.find(({ name }) => name === "t5_text");
  const model = await load("t5_text");
  const input = { text: "the cat", decoderText: target.text };
  const trace = await model.run(input);
  assert.deepEqual([...trace.cross.ids], target.ids);
  const silenced = await model.run(input, { ablateCross: [[0, 0]] });
  assert.notDeepEqual(await silenced.decoder.output(), await trace.decoder.output());

  await assert.rejects(model.run({ text: "a", decoderIds: [0.5] }), { code: "invalid-input", message: /^decoderIds/ });
  await assert.rejects(model.gradients(input), { code: "invalid-input" });
  await assert.rejects((await Model.random()).run(input), { code: "invalid-input", message: /no decoder/ });
});
