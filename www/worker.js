// The page's worker. It says "ready" first, because a message posted before the engine listens would be lost.
import { start } from "./engine.js";

// A trap inside a promise raises no error event, and the page must hear of it to restart the engine.
addEventListener("unhandledrejection", (event) => postMessage({ died: String(event.reason) }));

const { engine, threads, name, memory } = await start(Math.min(navigator.hardwareConcurrency, 8));
engine.serve();
// For the benchmark and the memory tests.
Object.assign(globalThis, { memory });
postMessage({ ready: `${name}, ${threads} ${threads === 1 ? "thread" : "threads"}` });
