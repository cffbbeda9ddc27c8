// explain, and loading one's own weights, in Node.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { Model, explain } from "../../pkg/api.js";
import { fixture } from "../browser/support/servers.js";

const read = (path) => readFileSync(fixture(path));
const layout = (name) => Object.fromEntries(readdirSync(fixture(`layouts/${name}`)).map((file) => [file, read(`layouts/${name}/${file}`)]));
const tutorial = (file) => ({ "a.pt": read(`tutorial/${file}`), "b.pt": read("tutorial/weights_3.pt"), "c.pt": read("tutorial/input.pt") });

test("a mistake is named with its layer and its line, whatever the files are called", async () => {
  const result = await explain(tutorial("no-scale-in-layer-1.pt"), { heads: 4 });
  assert.deepEqual([result.agrees, result.bug, result.layer, result.alternatives, result.level], [false, "no-scale", 1, [], "error"]);
  assert.match(result.findings[0].code.right, /sqrt/);
  assert.match(`${result.headline} ${result.verdict}`, /in layer 1/);
});

test("what was fitted loads the same model again", async () => {
  const files = layout("norm_on_the_input");
  const { agrees, fitted, model, ...rest } = await explain(files);
  assert.deepEqual([agrees, "bug" in rest, "layer" in rest, fitted.heads, fitted.norm], [true, false, false, 4, "post"]);
  assert.equal(fitted.roles["model.encoder.layer_norm.weight"], "input_norm.weight");
  const loaded = await Model.load({ "weights.pt": files["weights.pt"] }, fitted);
  const mapOf = async (encoder) => (await encoder.run({ ids: [3, 1, 4] })).attention(2, 1);
  assert.deepEqual(await mapOf(loaded), await mapOf(model));
  assert.deepEqual(loaded.assumed, []);
  assert.ok(loaded.unused.includes("model.trg_word_prj.weight"));
});

test("roles are taken where names leave a choice", async () => {
  const weights = { "weights.pt": read("explain/nameless.pt") };
  await assert.rejects(Model.load(weights, { heads: 3 }), { code: "missing-option", message: /roles/ });
  await assert.rejects(Model.load(weights, { heads: 3, roles: ["query"] }), { code: "invalid-config", message: /roles/ });
  const model = await Model.load(weights, { heads: 3, roles: { north: "query", east: "key", south: "value" } });
  assert.ok(model.assumed.includes("norm") && !model.assumed.includes("heads"));
  assert.deepEqual((await Model.random()).assumed, []);
});

test("it reports progress, and a signal stops it", async () => {
  const controller = new AbortController();
  const heard = [];
  const onProgress = (progress) => {
    heard.push(progress);
    controller.abort();
  };
  await assert.rejects(explain(tutorial("correct.pt"), { onProgress, signal: controller.signal }), { code: "cancelled" });
  assert.deepEqual(heard.map(({ share, activity }) => [share, typeof activity]), [[0, "string"]]);
  await assert.rejects(explain(tutorial("correct.pt"), { haeds: 4 }), { code: "invalid-config" });
  assert.equal((await explain(tutorial("correct.pt"))).agrees, true);
});
