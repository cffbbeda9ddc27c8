// What the package's tests share: a small model in several revisions, and a Hub that serves them.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { fixture } from "../browser/support/servers.js";

export const TOKENIZER = JSON.stringify({
  version: "1.0",
  added_tokens: [],
  pre_tokenizer: { type: "Whitespace" },
  model: { type: "WordLevel", vocab: { "<unk>": 0, a: 1, b: 2, c: 3 }, unk_token: "<unk>" },
});

/** The files of a tiny GPT-2, with every weight times `scale`. */
export function checkpoint(scale = 1) {
  const bytes = readFileSync(fixture("families/gpt2/model.safetensors"));
  for (let offset = 8 + Number(bytes.readBigUInt64LE(0)); offset < bytes.length; offset += 4) {
    bytes.writeFloatLE(scale * bytes.readFloatLE(offset), offset);
  }
  const config = readFileSync(fixture("families/gpt2/config.json"));
  return { "config.json": config, "tokenizer.json": Buffer.from(TOKENIZER), "model.safetensors": bytes };
}

/** The same checkpoint before a matrix of its own that scores the next token. */
export function withUntiedHead(files) {
  const bytes = files["model.safetensors"];
  const bodyStart = 8 + Number(bytes.readBigUInt64LE(0));
  const { vocab_size: rows, n_embd: columns } = JSON.parse(files["config.json"]);
  const matrix = Buffer.alloc(4 * rows * columns);
  const start = bytes.length - bodyStart;
  const entry = { dtype: "F32", shape: [rows, columns], data_offsets: [start, start + matrix.length] };
  const header = Buffer.from(JSON.stringify({ ...JSON.parse(bytes.subarray(8, bodyStart)), "lm_head.weight": entry }));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(header.length));
  return { ...files, "model.safetensors": Buffer.concat([length, header, bytes.subarray(bodyStart), matrix]) };
}

/** The same checkpoint after a tensor that no encoder uses. By default it is so large that only a range is fetched. */
export function withUnusedTensor(files, unusedBytes = 25_000_000) {
  const bytes = files["model.safetensors"];
  const bodyStart = 8 + Number(bytes.readBigUInt64LE(0));
  const header = JSON.parse(bytes.subarray(8, bodyStart));
  for (const entry of Object.values(header)) {
    entry.data_offsets &&= entry.data_offsets.map((offset) => offset + unusedBytes);
  }
  header["lm_head.weight"] = { dtype: "F32", shape: [unusedBytes / 4], data_offsets: [0, unusedBytes] };
  const json = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(json.length));
  return { ...files, "model.safetensors": Buffer.concat([length, json, Buffer.alloc(unusedBytes), bytes.subarray(bodyStart)]) };
}

/** What tells two models apart. */
export async function fingerprint(model) {
  const trace = await model.run({ text: "a b c" });
  return Array.from(await trace.attention(0, 0));
}

export async function rejectsWith(code, attempt, message = /./) {
  await assert.rejects(attempt, (error) => {
    assert.equal(error.code, code, `${attempt}: ${error.message}`);
    assert.match(error.message, message);
    return true;
  });
}

/**
 * A Hub with one repository, a/b, whose branches can be pushed to.
 * `hub.intercept(file, response, request)` may answer a request itself, and then returns true.
 * Without `headers` it names neither commits nor errors, and without `commits` it serves only branches, as mirrors may.
 * `hub.cuts` lists the shares of the weights at which the next answers break off. Without `ranges`, each is the whole file.
 */
export async function serveRepository({ headers = true, commits = true, ranges = true } = {}) {
  const revisions = new Map();
  const hub = {
    downloads: 0,
    cuts: [],
    intercept: undefined,
    push(files, branch = "main") {
      const commit = createHash("sha1").update(`${revisions.size} ${Math.random()}`).digest("hex");
      revisions.set(branch, { commit, files });
      if (commits) revisions.set(commit, { commit, files });
    },
  };

  const server = createServer((request, response) => {
    const setHubHeader = (name, value) => headers && response.setHeader(name, value);
    for (const name of ["Allow-Origin", "Allow-Headers", "Expose-Headers"]) response.setHeader(`Access-Control-${name}`, "*");
    if (request.method === "OPTIONS") return response.end();
    const [, name, file] = request.url.match(/^\/a\/b\/resolve\/([^/]+)\/(.*)$/) ?? [];
    if (!file) return response.writeHead(401).end();
    if (hub.intercept?.(file, response, request)) return;

    const revision = revisions.get(decodeURIComponent(name));
    const bytes = revision?.files[file];
    if (revision) setHubHeader("X-Repo-Commit", revision.commit);
    if (!bytes) {
      setHubHeader("X-Error-Code", revision ? "EntryNotFound" : "RevisionNotFound");
      return response.writeHead(404).end();
    }
    setHubHeader("ETag", `"${createHash("sha1").update(bytes).digest("hex")}"`);
    const range = ranges && request.headers.range?.match(/(\d+)-(\d*)/);
    const [start, end] = range ? [Number(range[1]), Number(range[2] || Infinity) + 1] : [0, Infinity];
    const body = bytes.subarray(start, end);
    const isWeights = file.endsWith(".safetensors");
    if (isWeights && !range) hub.downloads++;
    response.writeHead(range ? 206 : 200, { "content-length": body.length });
    if (!isWeights || hub.cuts.length === 0) return response.end(body);
    response.write(bytes.subarray(start, hub.cuts.shift() * bytes.length), () => setTimeout(() => response.socket?.end(), 100));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return Object.assign(hub, { endpoint: `http://127.0.0.1:${server.address().port}`, close });
}

/** Makes every wait of over 20 seconds a short one. It runs in Node, or in a page. */
export function shortenLongTimers() {
  const original = globalThis.setTimeout;
  globalThis.setTimeout = (callback, milliseconds, ...rest) => {
    const isStallTimer = milliseconds > 20_000 && milliseconds <= 30_000;
    return original(callback, isStallTimer ? 1500 : milliseconds, ...rest);
  };
  return () => (globalThis.setTimeout = original);
}
