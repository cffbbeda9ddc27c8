// The page's worker. A small module, the preview, draws the first picture; the engine is fetched after it.
import { compile, start, within } from "./engine.js";

/** How long after the first picture the engine is fetched, unless the page needs it sooner. */
const ENGINE_DELAY_MILLISECONDS = 1000;
/** The preview gets less time than the engine, which can take its place. */
const PREVIEW_SECONDS = 8;
const MOST_THREADS = 8;

// A trap inside a promise raises no error event, and the page must hear of it to restart the engine.
addEventListener("unhandledrejection", (event) => postMessage({ died: String(event.reason) }));

/**
 * The page's messages, until the engine listens.
 * @type {{ id: number, request: any }[]}
 */
const waiting = [];
let onArrival = () => {};
onmessage = ({ data }) => {
  waiting.push(data);
  onArrival();
};

/** @returns {Promise<void>} */
const messageIsWaiting = () => new Promise((resolve) => (waiting.length > 0 ? resolve() : (onArrival = resolve)));

/** Returns the first message, if the preview has answered it. */
async function preview() {
  await messageIsWaiting();
  const [{ id, request }] = waiting;
  if (!request.Run?.target.subject.Run?.source.Fresh) return undefined;
  try {
    const url = new URL("./engine/preview/preview_bg.wasm", import.meta.url);
    const importing = within(PREVIEW_SECONDS, import("./engine/preview/preview.js"));
    const [bindings, module] = await Promise.all([importing, compile(url, PREVIEW_SECONDS)]);
    await bindings.default({ module_or_path: module });
    return bindings.answer(id, request.Run) ? waiting.shift() : undefined;
  } catch {
    // A quick build has no preview, and nor has a notebook.
    return undefined;
  }
}

async function serve() {
  // The page holds its messages back until it hears this.
  postMessage({ ready: "starting" });
  // A worker that replaces a dead one must not report a success before its engine works.
  const previewed = self.name === "first" ? await preview() : undefined;
  if (previewed) {
    const delay = new Promise((resolve) => setTimeout(resolve, ENGINE_DELAY_MILLISECONDS));
    await Promise.race([delay, messageIsWaiting()]);
  }

  const { engine, threads, name, memory } = await start(Math.min(navigator.hardwareConcurrency, MOST_THREADS));
  engine.serve(previewed);
  for (const data of waiting.splice(0)) dispatchEvent(new MessageEvent("message", { data }));
  // For the benchmark and the memory tests.
  Object.assign(globalThis, { memory });
  postMessage({ ready: `${name}, ${threads} ${threads === 1 ? "thread" : "threads"}` });
}

serve();
