// Starts the WebAssembly engine, for the page's worker and for the npm package.

/** @typedef {Omit<typeof import("./engine/single/attnscope.js"), "default" | "initSync">} Engine */
/** @typedef {{ engine: Engine, threads: number, name: string, memory: WebAssembly.Memory }} Started */
/**
 * @typedef {object} Observer
 * @property {(bytes: number) => void} [onBytes] Hears of each piece of a module that arrives.
 * @property {(folder: string) => void} [onStarted] Hears the name of each module's folder in `engine/`, once that module works.
 */

/** How long a download may go without a byte. */
const STALL_SECONDS = 30;
/** The threaded engine's files and workers get less time, since the single engine can take its place. */
const THREADED_SECONDS = 8;
/** Each thread is a worker with its own stack, and no job here is split finely enough for more. */
const MOST_THREADS = 32;

/** A module with a function type that takes a SIMD vector. */
const SIMD = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 123, 0]);

export const hasSimd = () => "WebAssembly" in globalThis && WebAssembly.validate(SIMD);

/** A module with one function, which applies `f32x4.relaxed_madd` to its argument. */
const RELAXED_SIMD = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0, 10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11,
]);

/**
 * Held so that the browser never collects them.
 * @type {Worker[]}
 */
const runningHelpers = [];

/** @param {string} message */
const networkFailure = (message) => Object.assign(new Error(message), { code: "network" });

/**
 * @template Result
 * @param {number} seconds
 * @param {Promise<Result>} promise
 * @returns {Promise<Result>}
 */
function within(seconds, promise) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(networkFailure(`nothing arrived for ${seconds} seconds`)), 1000 * seconds);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Reads a response to its end, and fails if it stalls.
 * @param {Response} response
 * @param {number} seconds
 * @param {Observer["onBytes"]} onBytes
 */
async function watchProgress(response, seconds, onBytes) {
  const reader = response.body?.getReader();
  while (reader) {
    const { done, value } = await within(seconds, reader.read());
    if (done) return;
    onBytes?.(value.length);
  }
}

/**
 * Node cannot fetch a file.
 * @param {URL} url
 * @returns {Promise<Uint8Array<ArrayBuffer>>}
 */
async function readLocal(url) {
  // Held in a variable so that bundlers for the browser do not try to resolve it.
  const files = "node:fs/promises";
  const { readFile } = await import(/* @vite-ignore */ /* webpackIgnore: true */ files);
  return readFile(url);
}

/**
 * The text of a language's catalogue, if there is one.
 * @param {string} code
 */
export async function fetchCatalogue(code) {
  const url = new URL(`./locales/${code}.po`, import.meta.url);
  if (url.protocol === "file:") return readLocal(url).then((bytes) => new TextDecoder().decode(bytes), () => undefined);
  try {
    const response = await within(STALL_SECONDS, fetch(url));
    return response.ok ? await response.text() : undefined;
  } catch (error) {
    throw networkFailure(`${url.pathname} could not be fetched: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * Fetches and compiles a module.
 * @param {URL} url
 * @param {number} seconds How long the host may be silent.
 * @param {Observer["onBytes"]} [onBytes]
 * @returns {Promise<WebAssembly.Module>}
 */
export async function compile(url, seconds, onBytes) {
  if (url.protocol === "file:") return WebAssembly.compile(await readLocal(url));
  const connection = new AbortController();
  try {
    const response = await within(seconds, fetch(url, { signal: connection.signal }));
    if (!response.ok) throw new Error(`the host answered ${response.status}`);
    const progress = watchProgress(response.clone(), seconds, onBytes);
    // Streaming needs the right type, which not every host sends.
    const canStream = response.headers.get("content-type") === "application/wasm";
    const compiling = canStream ? WebAssembly.compileStreaming(response) : response.arrayBuffer().then(WebAssembly.compile);
    const [module] = await Promise.all([compiling, progress]);
    return module;
  } catch (error) {
    connection.abort();
    if (error instanceof WebAssembly.CompileError) throw error;
    throw networkFailure(`${url.pathname} could not be fetched: ${/** @type {Error} */ (error).message}`);
  }
}

/** @type {Promise<object> | undefined} */
let tokenizer;

/** @param {Observer} observer */
async function startTokenizer(observer) {
  const url = new URL("./engine/tokenizer/tokenizer_bg.wasm", import.meta.url);
  // A browser may never retry an import that failed, so the file that can be fetched again goes first.
  const module = await compile(url, STALL_SECONDS);
  const bindings = await within(STALL_SECONDS, import("./engine/tokenizer/tokenizer.js"));
  await bindings.default({ module_or_path: module });
  observer.onStarted?.("tokenizer");
  return bindings;
}

/**
 * The engine calls this when a model has a pretrained tokenizer. After a failure, the next call tries again.
 * @param {Observer} observer
 */
function fetchTokenizer(observer) {
  tokenizer ??= startTokenizer(observer).catch((error) => {
    tokenizer = undefined;
    throw error;
  });
  return tokenizer;
}

/**
 * @param {Observer} observer
 * @returns {Promise<Started>}
 */
async function startSingle(observer) {
  const url = new URL("./engine/single/attnscope_bg.wasm", import.meta.url);
  const importing = within(STALL_SECONDS, import("./engine/single/attnscope.js"));
  const [engine, module] = await Promise.all([importing, compile(url, STALL_SECONDS, observer.onBytes)]);
  const { memory } = await engine.default({ module_or_path: module });
  engine.useTokenizer(() => fetchTokenizer(observer));
  observer.onStarted?.("single");
  return { engine, threads: 1, name: "SIMD", memory };
}

function canRunThreaded() {
  // Its promises wait with `Atomics.waitAsync`. Where that is missing, a helper does the waiting.
  const canWait = "waitAsync" in Atomics || canUseHelpers();
  return canWait && WebAssembly.validate(RELAXED_SIMD);
}

/** Only an isolated page may share memory with helpers, and only a dedicated worker may block while it waits for them. */
const canUseHelpers = () => "DedicatedWorkerGlobalScope" in globalThis && globalThis.crossOriginIsolated;

/**
 * @param {Worker} helper
 * @param {{ module: WebAssembly.Module, memory: WebAssembly.Memory }} shared
 */
function startHelper(helper, shared) {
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
 * @param {Observer} observer
 * @returns {Promise<Started>}
 */
async function startThreaded(threads, observer) {
  const url = new URL("./engine/threads/attnscope_bg.wasm", import.meta.url);
  const importing = within(THREADED_SECONDS, import("./engine/threads/attnscope.js"));
  const [engine, module] = await Promise.all([importing, compile(url, THREADED_SECONDS, observer.onBytes)]);
  const { memory } = await engine.default({ module_or_path: module });

  /** @type {Worker[]} */
  const helpers = [];
  try {
    while (helpers.length < threads - 1) {
      helpers.push(new Worker(new URL("./engine/threads/helper.js", import.meta.url), { type: "module" }));
    }
    // Starting the pool blocks, so it must wait until no helper can fail.
    await within(THREADED_SECONDS, Promise.all(helpers.map((helper) => startHelper(helper, { module, memory }))));
    if (threads > 1) engine.startPool(threads);
  } catch (error) {
    helpers.forEach((helper) => helper.terminate());
    throw error;
  }
  runningHelpers.push(...helpers);
  engine.useTokenizer(() => fetchTokenizer(observer));
  observer.onStarted?.("threads");
  return { engine, threads, name: "relaxed SIMD", memory };
}

/**
 * Starts the threaded engine wherever it can run, since its fused multiply-add is faster on one thread too.
 * Otherwise it starts the single one, which does everything.
 * @param {number} [threads]
 * @param {Observer} [observer]
 * @returns {Promise<Started>}
 */
export async function start(threads = 1, observer = {}) {
  if (canRunThreaded()) {
    try {
      return await startThreaded(canUseHelpers() ? Math.min(threads, MOST_THREADS) : 1, observer);
    } catch (error) {
      console.warn(`attnscope: the threaded engine did not start, so the single one is used. ${error}`);
    }
  }
  return startSingle(observer);
}
