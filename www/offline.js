// The service worker. The host is asked first, so a new release shows at once. The cache answers when the host fails,
// and for the files in a release's own folder, which never change.
// A module in engine/ is stored only once the page has used it: a browser runs one engine, and may never need the tokenizer.
// The same goes for a language's catalogue.

// tools/finish-site.sh fills this in.
const RELEASE = { version: "", files: /** @type {string[]} */ ([]) };

/** How long the host may go without sending a byte. */
const SILENCE_MILLISECONDS = 4000;
const PREFIX = "attnscope-site-";
const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// Two copies of the site can share an origin, and so its caches.
const family = `${PREFIX}${worker.registration.scope} `;
const name = family + RELEASE.version;

/** Once the host has failed, the rest of that page load comes from the cache, with no more waiting. */
let isHostDown = false;

/**
 * The folder in engine/ that holds a file, if one does, or the language of a catalogue.
 * @param {string} file
 */
const moduleOf = (file) => /\/(?:engine|locales)\/(\w+)(?:\/[^/]+|\.po)$/.exec(file)?.[1];

const olderReleases = async () => (await caches.keys()).filter((other) => other.startsWith(family) && other !== name);

/**
 * Stores all of the files that are not stored yet, or else none of them.
 * @param {string[]} files
 */
async function store(files) {
  const cache = await caches.open(name);
  const stored = await Promise.all(files.map((file) => cache.match(file)));
  const missing = files.filter((_, index) => !stored[index]);
  await cache.addAll(missing.map((file) => new Request(file, { cache: "no-cache" })));
}

/** Stores the page, and the modules that older releases had, so that whatever worked offline still does. */
async function storeRelease() {
  const modules = new Set();
  for (const older of await olderReleases()) {
    const cache = await caches.open(older);
    for (const request of await cache.keys()) modules.add(moduleOf(request.url));
  }
  try {
    await store(["./", ...RELEASE.files.filter((file) => !moduleOf(file) || modules.has(moduleOf(file)))]);
  } catch (error) {
    // An empty cache would later be kept as the release before, in the place of the one that is in use.
    await caches.delete(name);
    throw error;
  }
  await worker.skipWaiting();
}

/** The release before this one stays, for the tabs that are still open on it. The host no longer has its files. */
async function dropOlderReleases() {
  await Promise.all((await olderReleases()).slice(0, -1).map((older) => caches.delete(older)));
}

/**
 * The host's whole answer. It fails if the host is silent, at the start or halfway.
 * @param {Request} request
 */
async function fetchWhole(request) {
  const connection = new AbortController();
  const startTimer = () => setTimeout(() => connection.abort(), SILENCE_MILLISECONDS);
  let timer = startTimer();
  try {
    // An index.html from the HTTP cache may name a release that the host no longer has.
    const response = await fetch(request, { cache: "no-cache", signal: connection.signal });
    const reader = response.clone().body?.getReader();
    while (reader && !(await reader.read()).done) {
      clearTimeout(timer);
      timer = startTimer();
    }
    return response;
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Response} response */
const isOutage = (response) => response.status >= 500 || response.status === 408 || response.status === 429;

/** @param {Request} request */
async function answer(request) {
  const stored = await caches.match(request, { cacheName: name, ignoreSearch: true });
  if (!stored) return fetch(request);
  if (request.mode === "navigate") isHostDown = false;
  if (!isHostDown) {
    const response = await fetchWhole(request).catch(() => undefined);
    if (response && !isOutage(response)) return response;
    isHostDown = true;
  }
  return stored;
}

worker.addEventListener("install", (event) => event.waitUntil(storeRelease()));
// Pages that are open are not claimed: in Firefox, every later fetch of a running worker would hang.
worker.addEventListener("activate", (event) => event.waitUntil(dropOlderReleases()));
// The page names each module that it starts.
worker.addEventListener("message", (event) => event.waitUntil(store(RELEASE.files.filter((file) => moduleOf(file) === event.data))));
worker.addEventListener("fetch", (event) => {
  const address = event.request.url.split(/[?#]/)[0];
  if (address.startsWith(`${worker.registration.scope}release-`)) {
    event.respondWith(caches.match(address).then((stored) => stored ?? fetch(event.request)));
  } else if (["./", ...RELEASE.files].some((file) => new URL(file, worker.location.href).href === address)) {
    event.respondWith(answer(event.request));
  }
});
