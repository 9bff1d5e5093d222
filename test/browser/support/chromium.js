// Real Chromium, and a site on loopback that serves the built package as a bundler gives it to a page.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { basename } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { chromium } from 'playwright-core'
import which from 'which'

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url))
export const PAGE = '<!doctype html><title>Test</title><script type="module" src="/stdin.js"></script>'
const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic']

export async function chromiumOptions(...args) {
  const executablePath = process.env.CHROMIUM ?? (await which('chromium', { nothrow: true }))
  if (executablePath === null) throw new Error('Install chromium, or set CHROMIUM to the path of a browser like it.')
  return { executablePath, args: [...QUIET, ...args] }
}

export async function launch(...args) {
  return chromium.launch(await chromiumOptions(...args))
}

/** Bundles a script with no plugin, alias or polyfill, and gives the files by path. */
export async function bundle(contents = "import { createNode } from 'ringstore'; globalThis.createNode = createNode") {
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: ROOT },
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    outdir: '/',
    write: false,
  })
  return new Map(outputFiles.map(({ path, contents: bytes }) => [`/${basename(path)}`, bytes]))
}

/** Serves the files, and at any other path a page that loads them. `requested` has every path asked for. */
export async function serve(files, create = createServer) {
  const requested = new Set()
  const server = create(({ url }, response) => {
    requested.add(url)
    response.setHeader('content-type', url.endsWith('.js') ? 'text/javascript' : 'text/html')
    response.setHeader('access-control-allow-origin', '*')
    response.end(files.get(url) ?? PAGE)
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  return { port, url: `http://localhost:${port}/`, requested, close: () => server.close().closeAllConnections() }
}
