// Plain arrays and objects in the place of files.
import assert from "node:assert/strict";
import { test } from "node:test";
import { explain, importAttention } from "../../pkg/api.js";
import { Encoder } from "../fixtures/students/my_encoder.js";

const tokens = ["the", "cat", "sat", "on", "a", "mat", "all", "day"];
const input = tokens.map((_, token) => Array.from({ length: 16 }, (_, column) => Math.sin(3 * token * column + column + token)));

test("explain takes an encoder's own objects and arrays", async () => {
  const encoder = new Encoder();
  const run = { input, tokens, ...encoder.forward(input) };
  for (const weights of [encoder.layers, encoder]) {
    const { agrees, headline } = await explain({ weights, ...run });
    assert.ok(agrees, headline);
    assert.match(headline, /Post-LN encoder with ReLU and 4 heads/);
  }
});

test("one long list of maps is parted into layers, by the weights or by heads", async () => {
  const encoder = new Encoder(2);
  const { attention, output } = encoder.forward(input);
  const { bug, layer, findings } = await explain({ weights: encoder.layers, input, output, attention: attention.flat() });
  assert.deepEqual({ bug, layer }, { bug: "no-scale", layer: 2 });
  assert.ok(findings.every((finding) => (finding.head ?? 0) < 4));
  const trace = await importAttention(attention.flat(), { heads: 4 });
  assert.deepEqual([trace.layers, trace.heads], [3, 4]);
  await assert.rejects(importAttention(attention.flat(), { heads: 5 }), { code: "invalid-input" });
});

test("importAttention takes nested arrays and typed rows, with NaN, and names a ragged place", async () => {
  const { attention } = new Encoder().forward(input);
  const typed = attention.map((layer) => layer.map((map) => map.map((row) => Float32Array.from(row))));
  const trace = await importAttention({ attention: typed, tokens });
  assert.deepEqual([trace.layers, trace.heads, trace.tokens], [3, 4, tokens]);
  assert.deepEqual(await trace.attention(2, 1), Float32Array.from(attention[2][1].flat()));
  typed[1][2][3].fill(NaN);
  const [{ rule, layer, head, row }] = (await (await importAttention({ attention: typed })).report()).findings;
  assert.deepEqual({ rule, layer, head, row }, { rule: "non-finite", layer: 1, head: 2, row: 3 });
  attention[1][2][3].pop();
  await assert.rejects(importAttention({ attention }), { code: "bad-file", message: /attention\[1\]\[2\]/ });
});
