// Starts the page on some files, at an address that is not its own: a notebook's, or a port that is used once.

/** Settings that last as long as the page. */
function passingStorage() {
  const values = new Map();
  return {
    getItem: (/** @type {string} */ key) => values.get(key) ?? null,
    setItem: (/** @type {string} */ key, /** @type {string} */ value) => void values.set(key, value),
    removeItem: (/** @type {string} */ key) => void values.delete(key),
  };
}

/** A cache that takes every file and keeps none. The page holds its files in memory anyway. */
function passingCaches() {
  const nothing = async () => undefined;
  const cache = { put: nothing, match: nothing, delete: nothing, keys: async () => [] };
  const caches = Object.create(globalThis.CacheStorage?.prototype ?? null);
  return Object.assign(caches, { open: async () => cache, delete: nothing });
}

/**
 * @param {() => Promise<unknown>} startPage
 * @param {File[][]} drops
 */
export async function visit(startPage, drops) {
  // No later visit would clear away what was stored here, and two widgets must not open each other's state.
  Object.defineProperty(window, "localStorage", { value: passingStorage() });
  Object.defineProperty(window, "sessionStorage", { value: passingStorage() });
  Object.defineProperty(window, "caches", { value: passingCaches() });
  Object.defineProperty(navigator, "serviceWorker", { value: undefined });
  await startPage();

  for (const files of drops) {
    const dataTransfer = new DataTransfer();
    for (const file of files) dataTransfer.items.add(file);
    window.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
  }
}
