// Long jobs let the event loop turn, say how far they are, and can be stopped.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Model } from "../../pkg/api.js";

const folder = join(process.env.ATTNSCOPE_MODELS, "google/bert_uncased_L-2_H-128_A-2");
const files = Object.fromEntries(["config.json", "vocab.txt", "model.safetensors"].map((name) => [name, readFileSync(join(folder, name))]));
const model = await Model.load(files);
const input = { text: `The [MASK] sat on the mat. ${"It was tired. ".repeat(100)}` };
const [right, wrong] = [await model.run(input), await model.run(input, { bug: "no-scale" })];

const JOBS = {
  compare: (options) => right.compare(wrong, options),
  headEffects: (options) => model.headEffects(input, options),
};

for (const [name, job] of Object.entries(JOBS)) {
  test(`${name} gives the same while it is watched, and timers run meanwhile`, async () => {
    const shares = [];
    let ticks = 0;
    const timer = setInterval(() => ticks++);
    const watched = await job({ onProgress: ({ share }) => shares.push(share) });
    clearInterval(timer);
    assert.deepEqual(watched, await job());
    assert.ok(ticks > 0 && shares.length > 0);
    assert.ok(shares.every((share, index) => share >= (shares[index - 1] ?? 0) && share <= 1));
  });

  test(`a signal stops ${name}`, async () => {
    const controller = new AbortController();
    await assert.rejects(job({ onProgress: () => controller.abort(), signal: controller.signal }), { code: "cancelled" });
    await assert.rejects(job({ signal: AbortSignal.abort() }), { code: "cancelled" });
    await assert.rejects(job({ onProgres: () => {} }), { code: "invalid-config" });
  });
}
