// The service worker. The network always comes first, so a new release shows at once; the cache answers when it is gone.

// tools/finish-site.sh fills this in.
const RELEASE = { version: "", files: /** @type {string[]} */ ([]) };

const PREFIX = "attnscope-site-";
const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// Two copies of the site can share an origin, and so its caches.
const family = `${PREFIX}${worker.registration.scope} `;
const name = family + RELEASE.version;

async function store() {
  const cache = await caches.open(name);
  await cache.addAll(["./", ...RELEASE.files].map((file) => new Request(file, { cache: "no-cache" })));
  await worker.skipWaiting();
}

async function dropOlderReleases() {
  const older = (await caches.keys()).filter((other) => other.startsWith(family) && other !== name);
  await Promise.all(older.map((other) => caches.delete(other)));
  await worker.clients.claim();
}

/** @param {Request} request */
async function answer(request) {
  try {
    // Checking with the host keeps the HTTP cache from mixing the files of two releases.
    return await fetch(request, { cache: "no-cache" });
  } catch {
    return (await caches.match(request, { cacheName: name, ignoreSearch: true })) ?? Response.error();
  }
}

worker.addEventListener("install", (event) => event.waitUntil(store()));
worker.addEventListener("activate", (event) => event.waitUntil(dropOlderReleases()));
worker.addEventListener("fetch", (event) => {
  const address = event.request.url.split(/[?#]/)[0];
  if (["./", ...RELEASE.files].some((file) => new URL(file, worker.location.href).href === address)) {
    event.respondWith(answer(event.request));
  }
});
