// The loopback server that every case loads from.
import { once } from "node:events";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import sirv from "sirv";
import { setting } from "./python.js";

/**
 * Serves /pkg/, /dist/, /bench/, an empty page at /, and the models as a Hub at /hub.
 * All is isolated, but for /dist/ and the empty page at /plain.
 */
export async function serve() {
  const local = (/** @type {string} */ path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
  const folders = { pkg: local("pkg"), dist: local("dist"), bench: local("bench"), hub: setting("ATTNSCOPE_MODELS") };
  const handlers = new Map(Object.entries(folders).map(([name, folder]) => [name, sirv(folder, { dev: true })]));
  const server = createServer((request, response) => {
    const [, name, ...path] = (request.url ?? "/").split("/");
    if (name !== "dist" && name !== "plain") response.setHeader("Cross-Origin-Opener-Policy", "same-origin").setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    if (!name || name === "plain") return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html><title>Benchmark</title>");
    const handler = handlers.get(name);
    if (!handler) return response.writeHead(404).end();
    request.url = `/${path.join("/").replace("/resolve/main/", "/")}`;
    return handler(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { origin: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() };
}
