// Starts the WebAssembly engine, for the page's worker and for the npm package.

/** @typedef {typeof import("./engine/single/attnscope.js")} Engine */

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

/**
 * @param {number} [threads]
 * @returns {Promise<{ engine: Engine, threads: number, name: string, memory: WebAssembly.Memory }>}
 */
export async function start(threads) {
  void threads;
  const engine = await import("./engine/single/attnscope.js");
  const { memory } = await engine.default({ module_or_path: await locate(new URL("./engine/single/attnscope_bg.wasm", import.meta.url)) });
  return { engine, threads: 1, name: "SIMD", memory };
}
