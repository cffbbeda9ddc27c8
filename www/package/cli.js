#!/usr/bin/env node
// `npx attnscope`: serves the built page on loopback, or checks files.
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import sirv from "sirv";
import { check } from "./check.js";

const USAGE = `Usage: attnscope [--port 8080]   serves the attnscope page on this computer only
       attnscope check FILE...   judges saved attention; see attnscope check --help`;

/**
 * @param {string} message
 * @returns {never}
 */
function stop(message) {
  console.error(message);
  process.exit(1);
}

function options() {
  try {
    return parseArgs({ options: { port: { type: "string", short: "p" }, help: { type: "boolean", short: "h" } } }).values;
  } catch (error) {
    return stop(`${/** @type {Error} */ (error).message}\n${USAGE}`);
  }
}

function serve() {
  const { port, help } = options();
  if (help) return console.log(USAGE);
  if (port !== undefined && !(/^\d+$/.test(port) && Number(port) < 65536)) stop(`The port must be a number from 0 to 65535, not "${port}".`);

  const server = createServer(
    sirv(fileURLToPath(new URL("site", import.meta.url)), {
      etag: true,
      setHeaders(response) {
        // These let the engine use threads.
        response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
        response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
      },
    }),
  );
  server.on("listening", () => {
    const address = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`attnscope is at http://127.0.0.1:${address.port}/`);
  });
  // The browser keeps cached models by port, so a fixed one is better than any free one.
  server.on("error", (error) => stop(`Cannot listen on port ${port ?? 8080}: ${error.message}. Choose another with --port.`));
  server.listen(Number(port ?? 8080), "127.0.0.1");
}

if (process.argv[2] === "check") process.exitCode = await check(process.argv.slice(3));
else serve();
