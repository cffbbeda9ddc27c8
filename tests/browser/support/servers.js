// Loopback servers for the tests: a plain static host, and a stand-in for the Hugging Face Hub.
import { once } from "node:events";
import { createReadStream, existsSync, readdirSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import sirv from "sirv";

export const ROOT = fileURLToPath(new URL("../../../", import.meta.url));
export const MODELS = process.env.ATTNSCOPE_MODELS ?? join(homedir(), ".cache/attnscope/models");
export const MINILM = "sentence-transformers/all-MiniLM-L6-v2";
export const TINY = "google/bert_uncased_L-2_H-128_A-2";
export const FULL = process.env.ATTNSCOPE_TEST_SIZE === "large";

/** The folder in a site that holds its code. */
export const releaseIn = (site = join(ROOT, "pkg/site")) => readdirSync(site).find((name) => name.startsWith("release-"));

export const fixture = (path) => join(ROOT, "tests/fixtures", path);

export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return { origin: `http://127.0.0.1:${server.address().port}`, close };
}

/** Serves a folder from a subfolder of the host, with no special headers unless `isolated`. */
export async function serveSite({ folder = join(ROOT, "dist"), isolated = false } = {}) {
  const files = sirv(folder, { dev: true });
  const requests = [];
  const server = await listen((request, response) => {
    if (!request.url.startsWith("/some/folder/")) return response.writeHead(404).end();
    request.url = request.url.slice("/some/folder".length);
    requests.push(request.url);
    if (isolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    files(request, response);
  });
  return { ...server, url: `${server.origin}/some/folder/`, requests };
}

/**
 * Answers as the Hub does, with CORS headers and a redirect. `hub.trouble` changes how weights are served:
 * a status, "broken" (the connection drops), "short" (it ends early, with no length), "stall" or "no-ranges".
 */
export async function serveHub() {
  const hub = { trouble: undefined, requests: [], bytes: 0 };
  const server = await listen((request, response) => {
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Access-Control-Allow-Headers", "range");
    if (request.method === "OPTIONS") return response.end();
    if (!request.url.startsWith("/files/")) {
      hub.requests.push({ url: request.url, method: request.method, referrer: request.headers.referer });
      if (typeof hub.trouble === "number") return response.writeHead(hub.trouble).end();
      return response.writeHead(302, { location: `/files${request.url.replace("/resolve/main", "")}` }).end();
    }
    const path = join(MODELS, request.url.slice("/files/".length));
    if (!existsSync(path)) return response.writeHead(404).end();
    const { size } = statSync(path);
    const trouble = path.endsWith(".safetensors") ? hub.trouble : undefined;
    const range = trouble === "no-ranges" ? null : request.headers.range?.match(/(\d+)-(\d+)/);
    const [start, end] = range ? [Number(range[1]), Number(range[2])] : [0, size - 1];
    response.writeHead(range ? 206 : 200, trouble === "short" ? {} : { "content-length": end - start + 1 });
    if (request.method === "HEAD") return response.end();
    const partial = ["broken", "short", "stall"].includes(trouble);
    const stream = createReadStream(path, { start, end: partial ? size >> 1 : end });
    stream.on("data", (chunk) => (hub.bytes += chunk.length)).pipe(response, { end: !partial || trouble === "short" });
    if (trouble === "broken") stream.on("end", () => response.socket.end());
    response.on("close", () => stream.destroy());
  });
  return Object.assign(hub, server);
}
