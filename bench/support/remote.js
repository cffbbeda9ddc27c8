// Calls from Node into a module of bench/workers/, which runs in a fresh worker of a fresh page.

/** @typedef {{ browser: import("playwright-core").Browser, origin: string }} Stage */

/**
 * @typedef {object} Remote
 * @property {(name: string, ...args: unknown[]) => Promise<any>} call Calls one of the module's exports.
 * @property {() => Promise<void>} close
 */

/**
 * @param {Stage} stage
 * @param {string} module
 * @param {{ isolated?: boolean }} [host] Whether the page is served with the isolation headers.
 * @returns {Promise<Remote>}
 */
export async function open({ browser, origin }, module, { isolated = true } = {}) {
  const page = await browser.newPage();
  await page.goto(isolated ? origin : `${origin}/plain`);
  const worker = await page.evaluateHandle(() => new Worker("/bench/workers/host.js", { type: "module" }));
  /** @type {(worker: Worker, message: unknown) => Promise<unknown>} */
  const ask = (worker, message) =>
    new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => (data.failure ? reject(new Error(data.failure)) : resolve(data.result));
      worker.onerror = (event) => reject(new Error(event.message));
      worker.postMessage(message);
    });
  return { call: (name, ...args) => worker.evaluate(ask, { module, name, args }), close: () => page.close() };
}

/**
 * Does something with a fresh engine.
 * @template Result
 * @param {Stage} stage
 * @param {(engine: Remote) => Promise<Result>} task
 */
export async function withEngine(stage, task, threads = 1) {
  const engine = await open(stage, "attnscope");
  try {
    await engine.call("start", threads);
    return await task(engine);
  } finally {
    await engine.close();
  }
}

/**
 * The npm package in this very process, behind the same calls.
 * @param {Stage} stage
 * @returns {Promise<Remote>}
 */
export async function openInNode({ origin }) {
  Object.assign(globalThis, { location: new URL(origin) });
  const contender = /** @type {Record<string, Function>} */ ({ ...(await import("../workers/attnscope.js")) });
  return { call: async (name, ...args) => contender[name](...args), close: async () => undefined };
}
