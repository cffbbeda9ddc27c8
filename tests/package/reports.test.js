// Causes, levels and attention sites, as the package gives them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Model, importAttention } from "../../pkg/api.js";
import { fixture } from "../browser/support/servers.js";
import { rejectsWith } from "./support.js";

const open = (file, options) => importAttention({ [file]: readFileSync(fixture(`reports/${file}`)) }, options);
const asJson = (content) => ({ "a.json": JSON.stringify(content) });

/** One layer of one head, as `[layer][item][head][query][key]`. */
const layerOf = (...rows) => [[[rows]]];
const ENCODER = layerOf([0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0.3, 0.3, 0.4]);
const DECODER = layerOf([1, 0], [0.25, 0.75]);
const CROSS = layerOf([0.5, 0.25, 0.25], [0.125, 0.125, 0.75]);

for (const { file, want, options } of JSON.parse(readFileSync(fixture("reports/cases.json")))) {
  test(`${file} is ${want}`, async () => {
    if (want === "refused") return rejectsWith("bad-file", () => open(file, options), new RegExp(file));
    const { level, findings } = await (await open(file, options)).report();
    const levels = { clean: ["ok"], "no-error": ["ok", "warning"], noticed: ["warning", "error"] };
    assert.ok((levels[want] ?? levels.noticed).includes(level), JSON.stringify(findings));
    if (want in levels) return;
    assert.equal(findings[0].cause, want);
    assert.notEqual(findings[0].code.wrong, findings[0].code.right);
  });
}

test("a bug planted in one layer is found there, by the report or by a comparison", async () => {
  const model = await Model.random();
  const input = { text: "The cat sat on the mat" };
  const healthy = await model.run(input);
  const { level, findings } = await (await model.run(input, { bug: "softmax-over-queries", bugLayer: 1 })).report();
  assert.deepEqual([level, findings[0].cause, findings[0].layer, findings[0].site], ["error", "softmax-over-queries", 1, "self"]);

  const merged = await model.run(input, { bug: "merge-no-transpose", bugLayer: 1 });
  assert.deepEqual(await merged.attention(1, 0), await healthy.attention(1, 0));
  assert.equal((await healthy.compare(merged)).bug, "merge-no-transpose");
  await rejectsWith("invalid-input", () => model.run(input, { bug: "no-scale", bugLayer: 3 }));
  await assert.rejects(model.run(input, { bugLayer: 1 }), /bug/);
});

test("a report says which rules the input could not test, and a note has no cause", async () => {
  const { level, findings, checked, unchecked } = await (await (await Model.random()).run({ text: "a ".repeat(9) })).report();
  assert.equal(level, "ok");
  assert.match(unchecked.find(({ rule }) => rule === "padding-leak").reason, /padding/);
  assert.deepEqual(unchecked.filter(({ rule }) => checked.includes(rule)), []);
  for (const finding of findings) assert.deepEqual(["cause" in finding, finding.alternatives], [false, []]);
});

test("a file with three kinds of attention gives three traces, which are freed together", async () => {
  const files = asJson({ encoder_attentions: ENCODER, decoder_attentions: DECODER, cross_attentions: CROSS });
  const trace = await importAttention(files, { tokens: ["a", "b", "c"], targetTokens: ["x", "y"] });
  const { decoder, cross } = trace;
  assert.deepEqual([trace.tokens, decoder.tokens, cross.decoder], [["a", "b", "c"], ["x", "y"], undefined]);
  assert.deepEqual(cross.shapeOf(0), { items: 1, heads: 1, queries: 2, keys: 3 });
  assert.deepEqual([...(await decoder.attention(0, 0))], DECODER.flat(4));
  assert.match(await cross.svg(0, 0), />y</);
  assert.equal((await trace.report()).level, "ok");

  decoder.free();
  assert.deepEqual([...(await cross.attention(0, 0))], CROSS.flat(4));
  assert.equal((await trace.report()).level, "ok");
  trace.free();
  await rejectsWith("invalid-input", () => cross.report(), /freed/);
});

test("a file with one kind gives it as the trace itself, and a fault names its site", async () => {
  const only = await importAttention(asJson({ cross_attentions: CROSS }));
  assert.deepEqual([only.queries, only.keys, only.cross, only.decoder], [2, 3, undefined, undefined]);
  const { findings } = await (await open("nan_in_cross.pt")).report();
  assert.deepEqual([findings[0].rule, findings[0].site], ["non-finite", "cross"]);
});

test("layers may differ in shape", async () => {
  const trace = await open("swin_stages.pt");
  const { items, heads, queries, keys } = trace;
  const last = trace.shapeOf(trace.layers - 1);
  assert.deepEqual(trace.shapeOf(0), { items, heads, queries, keys });
  assert.ok(last.heads > heads);
  assert.equal((await trace.attention(trace.layers - 1, last.heads - 1)).length, last.queries * last.keys);
  await rejectsWith("invalid-input", () => trace.attention(0, heads));
  assert.throws(() => trace.shapeOf(trace.layers), { code: "invalid-input" });
});
