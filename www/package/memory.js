// Gives back the memory of models and traces that the caller dropped without `free()`.
//
// To the garbage collector each is a tiny object, so it sees no reason to run. And it could free none in a loop that
// only awaits promises, since finalizers wait for the event loop. So now and then we give it a reason, and a turn.

/** @import { Started } from "./site/engine.js" */

/** How much may be made, and not freed, between two collections. */
const COLLECT_AFTER_BYTES = 256_000_000;
/** What a handle takes besides the large blocks that the engine counts. */
const HANDLE_BYTES = 16_000;
/** Below this, `too-large` is about a limit, and not about the memory that is left. */
const CROWDED_BYTES = 1_000_000_000;
/** Buffers that are never written take no real memory, but the collector counts them. */
const PRESSURE_BYTES = 32_000_000;
const MOST_PRESSURE_BUFFERS = 64;
/** Each kind of handle has its own finalizer, and an engine may run one in each turn. */
const FINALIZER_TURNS = 4;

/**
 * The size of each handle that was made since the last collection.
 * @type {WeakMap<object, number>}
 */
let recent = new WeakMap();
let recentBytes = 0;

/** @param {Started["engine"]} engine */
async function collectGarbage(engine) {
  recent = new WeakMap();
  recentBytes = 0;
  const watch = { hasCollected: false, registry: new FinalizationRegistry(() => (watch.hasCollected = true)) };
  watch.registry.register({}, undefined);
  const pressure = [];
  while (!watch.hasCollected && pressure.length < MOST_PRESSURE_BUFFERS) {
    try {
      pressure.push(new ArrayBuffer(PRESSURE_BYTES));
    } catch {
      // An engine collects before it refuses a buffer.
      break;
    }
    await engine.nextTask();
  }
  for (let turn = 0; turn < FINALIZER_TURNS; turn++) await engine.nextTask();
}

/**
 * Does some work in the engine. If memory is short, it collects what was dropped, and tries once more.
 * @template Result
 * @param {Started} started
 * @param {() => Result | Promise<Result>} work It is called at once, so it reads the caller's arguments as they are now.
 * @returns {Promise<Result>}
 */
export async function withMemory({ engine, memory }, work) {
  // The faster engine waits with `Atomics.waitAsync`, which by itself would not keep Node from exiting.
  const keepAlive = setInterval(() => undefined, 1000);
  try {
    return await work();
  } catch (error) {
    const isTooLarge = /** @type {{ code?: string }} */ (error)?.code === "too-large";
    if (!isTooLarge || memory.buffer.byteLength < CROWDED_BYTES) throw error;
    await collectGarbage(engine);
    return await work();
  } finally {
    clearInterval(keepAlive);
  }
}

/**
 * Makes a handle, and counts it as garbage to come until it is released.
 * @template {object} Handle
 * @param {Started} started
 * @param {() => Handle | Promise<Handle>} make
 * @returns {Promise<Handle>}
 */
export async function acquire(started, make) {
  const { engine } = started;
  const before = engine.reservedBytes();
  const handle = await withMemory(started, make);
  const bytes = engine.reservedBytes() - before + HANDLE_BYTES;
  if (recentBytes > COLLECT_AFTER_BYTES) await collectGarbage(engine);
  recent.set(handle, bytes);
  recentBytes += bytes;
  return handle;
}

/** @param {{ free(): void } | undefined} handle */
export function release(handle) {
  if (!handle) return;
  recentBytes -= recent.get(handle) ?? 0;
  handle.free();
}
