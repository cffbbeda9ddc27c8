// Starts the WebAssembly engine, for the page's worker and for the npm package.

/** @typedef {Omit<typeof import("./engine/single/attnscope.js"), "default" | "initSync">} Engine */
/** @typedef {{ engine: Engine, threads: number, name: string, memory: WebAssembly.Memory }} Started */

/** How long the threaded engine may keep us waiting for a file's first byte, or for its workers. */
const PATIENCE_MILLISECONDS = 8000;
/** Each thread is a worker with its own stack, and no job here is split finely enough for more. */
const MOST_THREADS = 32;

/** A module with one function, which applies `f32x4.relaxed_madd` to its argument. */
const RELAXED_SIMD = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0, 10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11,
]);

/**
 * Held so that the browser never collects them.
 * @type {Worker[]}
 */
const running = [];

/**
 * Node cannot fetch a file, so there the module is read from disk.
 * @param {URL} url
 * @returns {Promise<URL | Uint8Array>}
 */
async function locate(url) {
  // Held in a variable so that bundlers for the browser do not try to resolve it.
  const files = "node:fs/promises";
  return url.protocol === "file:" ? (await import(/* @vite-ignore */ /* webpackIgnore: true */ files)).readFile(url) : url;
}

/** @type {Promise<object> | undefined} */
let tokenizer;

async function startTokenizer() {
  const url = new URL("./engine/tokenizer/tokenizer_bg.wasm", import.meta.url);
  const module = await import("./engine/tokenizer/tokenizer.js");
  await module.default({ module_or_path: await locate(url) });
  return module;
}

/** The engine calls this when a model has a pretrained tokenizer. After a failure, the next call tries again. */
function fetchTokenizer() {
  tokenizer ??= startTokenizer().catch((error) => {
    tokenizer = undefined;
    throw error;
  });
  return tokenizer;
}

/** @returns {Promise<Started>} */
async function startSingle() {
  const url = new URL("./engine/single/attnscope_bg.wasm", import.meta.url);
  const engine = await import("./engine/single/attnscope.js");
  const { memory } = await engine.default({ module_or_path: await locate(url) });
  engine.useTokenizer(fetchTokenizer);
  return { engine, threads: 1, name: "SIMD", memory };
}

/** The threaded engine blocks while it waits for its helpers, which only a dedicated worker may do. */
const canUseThreads = () =>
  "DedicatedWorkerGlobalScope" in globalThis && globalThis.crossOriginIsolated && WebAssembly.validate(RELAXED_SIMD);

/**
 * @template Result
 * @param {Promise<Result>} promise
 * @returns {Promise<Result>}
 */
function promptly(promise) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error("It took too long.")), PATIENCE_MILLISECONDS);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * @param {Worker} helper
 * @param {{ module: WebAssembly.Module, memory: WebAssembly.Memory }} shared
 */
function enlist(helper, shared) {
  return new Promise((resolve, reject) => {
    helper.onmessage = resolve;
    helper.onerror = (event) => {
      // Left alone, the error would be raised again in whoever owns this worker.
      event.preventDefault();
      reject(new Error(event.message ?? "A worker could not be loaded."));
    };
    helper.postMessage(shared);
  });
}

/**
 * @param {number} threads
 * @returns {Promise<Started>}
 */
async function startThreaded(threads) {
  const url = new URL("./engine/threads/attnscope_bg.wasm", import.meta.url);
  const [engine, response] = await promptly(Promise.all([import("./engine/threads/attnscope.js"), fetch(url)]));
  // Streaming needs the right type, which not every host sends.
  const typed = response.headers.get("content-type") === "application/wasm";
  const module = await (typed ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer()));
  const { memory } = await engine.default({ module_or_path: module });

  /** @type {Worker[]} */
  const helpers = [];
  try {
    while (helpers.length < threads - 1) {
      helpers.push(new Worker(new URL("./engine/threads/helper.js", import.meta.url), { type: "module" }));
    }
    // Starting the pool blocks, so it must wait until no helper can fail.
    await promptly(Promise.all(helpers.map((helper) => enlist(helper, { module, memory }))));
    engine.startPool(threads);
  } catch (error) {
    helpers.forEach((helper) => helper.terminate());
    throw error;
  }
  running.push(...helpers);
  engine.useTokenizer(fetchTokenizer);
  return { engine, threads, name: "relaxed SIMD", memory };
}

/**
 * Starts the threaded engine where it can run, and otherwise the single one, which does everything on one thread.
 * @param {number} [threads]
 * @returns {Promise<Started>}
 */
export async function start(threads = 1) {
  if (canUseThreads()) {
    try {
      return await startThreaded(Math.min(threads, MOST_THREADS));
    } catch (error) {
      console.warn(`attnscope: the threaded engine did not start, so the single one is used. ${error}`);
    }
  }
  return startSingle();
}
