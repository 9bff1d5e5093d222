// Lets the page load offline. The page itself comes from the network whenever that answers, so it does not stay old.
// Every other file has a hash in its name and never changes.

const CACHE = 'ringstore-example'
const PAGE = registration.scope
/** How long a slow network may hold up a page that is in the cache. */
const PATIENCE_MS = 2000

addEventListener('install', (event) => event.waitUntil(keepSite().then(() => skipWaiting())))
addEventListener('activate', (event) => event.waitUntil(clients.claim()))

addEventListener('fetch', (event) => {
  const { request } = event
  if (request.mode === 'navigate' && request.url.split(/[?#]/)[0] === PAGE) {
    event.respondWith(newestPage(request))
    event.waitUntil(keepSite().catch(() => {}))
  } else if (request.url.startsWith(`${PAGE}assets/`)) {
    event.respondWith(cached(request).then((response) => response ?? fetch(request)))
  }
})

const cached = (request) => caches.match(request, { cacheName: CACHE, ignoreVary: true })

async function newestPage(request) {
  const kept = await cached(PAGE)
  if (kept === undefined) return fetch(request)
  const response = await fetch(request, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => kept)
  return response.status >= 500 ? kept : response
}

/** Keeps every file, since some are loaded only on use. The page goes in last, so the cached one has all that it needs. */
async function keepSite() {
  const [page, list] = await Promise.all([PAGE, 'files.json'].map((url) => fetch(url, { cache: 'no-cache' })))
  if (!page.ok) throw new Error(`The site answered ${page.status}.`)
  const files = Object.values(await list.json()).flatMap(({ file, css = [], assets = [] }) => [file, ...css, ...assets])
  const needed = new Set(files.map((file) => PAGE + file))
  const cache = await caches.open(CACHE)
  const kept = new Set((await cache.keys()).map(({ url }) => url))
  await cache.addAll([...needed.difference(kept)])
  await cache.put(PAGE, page)
  for (const url of kept.difference(needed)) if (url !== PAGE) await cache.delete(url)
}
