// The worker of engines.test.js: it starts the package, does one job and answers with JSON.
import init, { Model, train } from "../../../pkg/api.js";

const fixture = (name) => fetch(new URL(`../../fixtures/encoders/${name}`, import.meta.url));
const floats = (base64) => new Float32Array(Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)).buffer);
const range = (count) => Array.from({ length: count }, (_, index) => index);

/** In the order layer, item, head. */
function everyMap(trace) {
  const ofItem = (layer, item) => range(trace.heads).map((head) => trace.attention(layer, head, item));
  return Promise.all(range(trace.layers).flatMap((layer) => range(trace.items).flatMap((item) => ofItem(layer, item))));
}

async function digest(parts) {
  const hash = await crypto.subtle.digest("SHA-256", await new Blob(parts).arrayBuffer());
  return btoa(String.fromCharCode(...new Uint8Array(hash)));
}

const jobs = {
  async fixtures() {
    const results = [];
    for (const { file, options, shape, lengths, vectors, target } of await (await fixture("cases.json")).json()) {
      const model = await Model.load({ [file]: await (await fixture(file)).blob() }, options);
      const input = { vectors: floats(vectors), shape, lengths };
      const trace = await model.run(input);
      const outputs = await Promise.all(range(trace.items).map(async (item) => [...(await trace.output(item))]));
      const { loss, norms } = await model.gradients(input, { target: floats(target) });
      results.push({ outputs, maps: (await everyMap(trace)).map((map) => [...map]), loss, norms });
    }
    return results;
  },

  // Rows of every length modulo 4, healthy and with NaN, zeros and wrong sums in them.
  async reports() {
    const reports = [];
    const model = await Model.random({ preset: "pytorch", layers: 2 });
    for (const tokens of [5, 6, 7, 8, 19]) {
      for (const bug of [undefined, "no-scale", "nan-input", "softmax-over-queries", "masked-row"]) {
        const trace = await model.run({ ids: range(tokens) }, { bug });
        const { level, findings, heads } = await trace.report();
        const found = findings.map(({ rule, cause, layer }) => ({ rule, cause, layer }));
        reports.push({ tokens, bug, level, found, labels: heads.flat().map((head) => head.label) });
      }
    }
    return reports;
  },

  // Large enough that every loop is split, and of sizes that no tile divides.
  async fingerprints() {
    const prints = {};
    for (const attention of [{ kind: "full" }, { kind: "local", radius: 5 }, { kind: "linformer", k: 21 }]) {
      const model = await Model.random({ dModel: 150, heads: 6, layers: 2, activation: "gelu", attention });
      const trace = await model.run({ ids: range(301) });
      prints[attention.kind] = await digest([...(await everyMap(trace)), await trace.output(), JSON.stringify(await trace.report())]);
    }
    // The larger batch is cut into parts, and the smaller has its loops split.
    for (const batch of [21, 33]) {
      const { model, history } = await train({ steps: 12, batch, model: { dModel: 68, heads: 4, layers: 2, dropout: 0.1 } });
      prints[`training ${batch}`] = await digest([JSON.stringify(history), ...Object.values(await model.save())]);
    }
    return prints;
  },
};

onmessage = async ({ data }) => {
  try {
    const { threads } = await init(data.threads ? { threads: data.threads } : undefined);
    // The single engine is fetched only if it is used.
    const single = performance.getEntriesByType("resource").some(({ name }) => name.includes("/engine/single/"));
    postMessage({ threads, engine: single ? "single" : "threads", result: await jobs[data.job]() });
  } catch (error) {
    postMessage({ failure: `${error}\n${error.stack}` });
  }
};
