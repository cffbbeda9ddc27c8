// The service worker. The host is asked first, so a new release shows at once. The cache answers when the host fails.

// tools/finish-site.sh fills this in.
const RELEASE = { version: "", files: /** @type {string[]} */ ([]) };

/** How long the host may go without sending a byte. */
const SILENCE_MILLISECONDS = 4000;
const PREFIX = "attnscope-site-";
const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// Two copies of the site can share an origin, and so its caches.
const family = `${PREFIX}${worker.registration.scope} `;
const name = family + RELEASE.version;

/** Once the host has failed, the rest of that page load comes from the cache: of one release, and with no more waiting. */
let isHostDown = false;

async function storeRelease() {
  const cache = await caches.open(name);
  await cache.addAll(["./", ...RELEASE.files].map((file) => new Request(file, { cache: "no-cache" })));
  await worker.skipWaiting();
}

async function dropOlderReleases() {
  const older = (await caches.keys()).filter((other) => other.startsWith(family) && other !== name);
  await Promise.all(older.map((other) => caches.delete(other)));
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
    // Checking with the host keeps the HTTP cache from mixing the files of two releases.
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
worker.addEventListener("fetch", (event) => {
  const address = event.request.url.split(/[?#]/)[0];
  if (["./", ...RELEASE.files].some((file) => new URL(file, worker.location.href).href === address)) {
    event.respondWith(answer(event.request));
  }
});
