// Answers and the effects of heads, against what PyTorch gave.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { Model } from "../../pkg/api.js";
import { fixture } from "../browser/support/servers.js";

const cases = JSON.parse(readFileSync(fixture("answers/cases.json")));

function load(name) {
  const folder = fixture(`answers/${name}`);
  return Model.load(Object.fromEntries(readdirSync(folder).map((file) => [file, readFileSync(`${folder}/${file}`)])));
}

function assertClose(actual, base64, name) {
  const expected = new Float32Array(Uint8Array.from(Buffer.from(base64, "base64")).buffer);
  assert.equal(actual.length, expected.length, name);
  assert.ok(actual.every((value, index) => Math.abs(value - expected[index]) < 1e-4), name);
}

test("every head for text matches PyTorch, with each kind of attention silenced", async () => {
  for (const { name, ids, decoderIds, token, items, decoder, cross } of cases.filter(({ ids }) => ids)) {
    const model = await load(name);
    const input = { ids, decoderIds };
    const place = { token, item: 1 };
    const best = await (await model.run(input)).predictions(place);
    assert.deepEqual(best.map(({ id }) => id), items[1].best, name);
    assertClose(best.map(({ probability }) => probability), items[1].probabilities, name);
    for (const [site, recorded] of Object.entries({ self: items, decoder, cross })) {
      if (recorded) assertClose((await model.headEffects(input, { ...place, site })).flat(), recorded[1].effects, name);
    }
  }
});

test("a list of texts is a batch, and a question without an answer is refused", async () => {
  const model = await load("bert_masked");
  const trace = await model.run({ text: ["the cat sat", "she [MASK]"] });
  assert.deepEqual([trace.items, trace.queries, (await trace.predictions({ item: 1, top: 2 })).length], [2, 5, 2]);
  await assert.rejects(trace.predictions(), { code: "invalid-input", message: /Put \[MASK\]/ });
  await assert.rejects(trace.predictions({ tokens: 1 }), { code: "invalid-config" });
  await assert.rejects(model.run({ text: [] }), { code: "invalid-input" });
  await assert.rejects((await Model.random()).headEffects({ text: "a" }), { code: "unsupported" });
});
