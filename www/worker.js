// The page's worker. It starts the engine, which then answers the page.
import { start } from "./engine.js";

const MOST_THREADS = 8;

// A trap inside a promise raises no error event, and the page must hear of it to restart the engine.
addEventListener("unhandledrejection", (event) => postMessage({ died: String(event.reason) }));

// An embedded view must neither see nor add to the visitor's downloaded models.
if (self.name === "embedded") Object.defineProperty(globalThis, "caches", { value: undefined });

async function serve() {
  const { engine, threads, name, memory } = await start(Math.min(navigator.hardwareConcurrency, MOST_THREADS), {
    onBytes: (bytes) => postMessage({ arrived: bytes }),
    onStarted: (folder) => postMessage({ started: folder }),
  });
  engine.serve();
  // For the benchmark and the memory tests.
  Object.assign(globalThis, { memory });
  // The page holds its messages back until it hears this.
  postMessage({ ready: name, threads });
}

serve();
