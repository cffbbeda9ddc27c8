// What the contenders share.

/**
 * The milliseconds that a task takes.
 * @param {() => unknown} task
 */
export async function time(task) {
  const start = performance.now();
  await task();
  return performance.now() - start;
}

/**
 * The mean milliseconds of several runs in a row.
 * @param {number} count
 * @param {() => unknown} task
 */
export async function timeEach(count, task) {
  const all = async () => {
    for (let run = 0; run < count; run++) await task();
  };
  return (await time(all)) / count;
}

/**
 * @param {string} repository
 * @param {string} file
 */
export async function download(repository, file) {
  const response = await fetch(`${location.origin}/hub/${repository}/resolve/main/${file}`);
  if (!response.ok) throw new Error(`${repository}/${file} is missing.`);
  return new Uint8Array(await response.arrayBuffer());
}

/**
 * The middle row of every map, for checking that two contenders agree.
 * @param {Float32Array[]} maps Each holds one or more whole maps.
 * @param {number} tokens
 */
export function middleRows(maps, tokens) {
  const rows = [];
  for (const values of maps) {
    for (let at = (tokens >> 1) * tokens; at < values.length; at += tokens * tokens) rows.push(...values.subarray(at, at + tokens));
  }
  return rows;
}

/** @type {WebAssembly.Memory[]} */
const memories = [];
// Neither library shows its memory, but each makes it in JavaScript when it is shared.
WebAssembly.Memory = class extends WebAssembly.Memory {
  /** @param {WebAssembly.MemoryDescriptor} descriptor */
  constructor(descriptor) {
    super(descriptor);
    memories.push(this);
  }
};

/** Wasm memory never shrinks, so its size is its peak. */
export const peakMemory = () => Math.max(0, ...memories.map((memory) => memory.buffer.byteLength));
