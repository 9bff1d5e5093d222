// A tab in real Chromium: what it downloads, how soon it reads, and its heap while a large file goes in and out.
import { createWriteStream } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { gzipSync } from 'node:zlib'
import { build } from 'vite'
import { bundle, launch, ROOT, serve } from '../../test/browser/support/chromium.js'
import { startRing } from '../harness/cli.js'
import { bytesOf, checkHash, contentOf, hashOf, KiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'

const MB = 1_000_000
const SAMPLE_MS = 50
const SCRIPT = `
  import { createNode } from 'ringstore'
  globalThis.createNode = createNode
`

export async function browser({ workspace, repeats, small }) {
  const { nodes } = await startRing(workspace, 3, ['--listen', '/ip4/127.0.0.1/tcp/0/ws'])
  const invite = await nodes[0].ask(['invite', '--role', 'writer'])
  const [files, others] = await Promise.all([bundleWithVite(SCRIPT), bundle(SCRIPT)])
  const [chromium, site, otherSite] = await Promise.all([launch(), serve(files), serve(others)])
  try {
    const newTab = async ({ url } = site) => {
      const tab = await chromium.newPage()
      await tab.goto(url)
      return tab
    }
    const probe = bytesOf({ seed: 'probe', sizeBytes: KiB })
    const cid = await nodes[0].ask(['add', '-'], [probe])
    const [firstReads] = await inTurns(repeats, () => firstRead(newTab, { invite, cid }, probe))
    const sizeBytes = (small ? 50 : 500) * MB
    const passage = await passThrough(await newTab(), { workspace, invite, sizeBytes, node: nodes[1] })

    await firstRead(() => newTab(otherSite), { invite, cid }, probe)
    const work = `a ${sizeBytes / MB} MB file in a tab`
    return [
      { work: 'what a client tab loads, gzipped, by Vite', unit: 'KB', ours: [gzippedKB(files, site)], max: 240 },
      { work: 'the same by esbuild', unit: 'KB', ours: [gzippedKB(others, otherSite)], max: 240 },
      { work: 'with all that is loaded on use, by Vite', unit: 'KB', ours: [gzippedKB(files)] },
      { work: "a new tab's first read", unit: 'ms', ours: firstReads, max: 500 },
      { work: `${work}: peak heap`, unit: 'MB', ours: [passage.peakBytes / MB], max: 200 },
      { work: `${work}: added at`, unit: 'MB/s', ours: [sizeBytes / 1000 / passage.addMs] },
      { work: `${work}: read at`, unit: 'MB/s', ours: [sizeBytes / 1000 / passage.readMs] },
    ]
  } finally {
    await chromium.close()
    site.close()
    otherSite.close()
  }
}

/** Vite's build with its defaults, under the names that `serve` expects. */
async function bundleWithVite(script) {
  const input = `${ROOT}stdin.js`
  const { output } = await build({
    root: ROOT,
    logLevel: 'error',
    plugins: [
      { name: 'script', resolveId: (id) => (id === input ? id : null), load: (id) => (id === input ? script : null) },
    ],
    build: { write: false, rolldownOptions: { input, output: { entryFileNames: 'stdin.js' } } },
  })
  return new Map(output.map(({ fileName, code }) => [`/${fileName}`, code]))
}

/** The files that tabs asked a site for, or without one, all of them. */
function gzippedKB(files, site) {
  const counted = [...files].filter(([path]) => site?.requested.has(path) ?? true)
  return counted.reduce((sum, [, bytes]) => sum + gzipSync(bytes).length, 0) / 1000
}

/** From the call to `createNode`, in a profile that has saved nothing. */
async function firstRead(newTab, request, expected) {
  const tab = await newTab()
  const { ms, bytes } = await tab.evaluate(async ({ invite, cid }) => {
    const start = performance.now()
    const node = await createNode({ invite })
    const [chunk] = await Array.fromAsync(node.files.cat(cid))
    return { ms: performance.now() - start, bytes: [...chunk] }
  }, request)
  await tab.close()
  if (!expected.equals(Buffer.from(bytes))) throw new Error('The tab read the wrong bytes.')
  return ms
}

/** The tab adds a file from the disk, reads it back and compares the two. The heap includes the bytes of buffers. */
async function passThrough(tab, { workspace, invite, sizeBytes, node }) {
  const [path, content] = [workspace.newPath(), { seed: 'large', sizeBytes }]
  await pipeline(contentOf(content), createWriteStream(path))
  await tab.evaluate(() => (document.body.innerHTML = '<input type="file">'))
  await tab.setInputFiles('input', path)
  const session = await tab.context().newCDPSession(tab)

  const passing = tab.evaluate(async (given) => {
    const [file] = document.querySelector('input').files
    const { files } = await createNode({ invite: given })
    const start = performance.now()
    const cid = await files.add(file)
    const added = performance.now()
    let offset = 0
    for await (const chunk of files.cat(cid)) {
      const original = await file.slice(offset, (offset += chunk.length)).arrayBuffer()
      if (indexedDB.cmp(chunk, original) !== 0) throw new Error('The tab read the wrong bytes.')
    }
    if (offset !== file.size) throw new Error('The tab read too few bytes.')
    return { cid: `${cid}`, addMs: added - start, readMs: performance.now() - added }
  }, invite)

  let [peakBytes, result] = [0, undefined]
  while ((result = await Promise.race([passing, sleep(SAMPLE_MS)])) === undefined) {
    const { usedSize, embedderHeapUsedSize, backingStorageSize } = await session.send('Runtime.getHeapUsage')
    peakBytes = Math.max(peakBytes, usedSize + embedderHeapUsedSize + backingStorageSize)
  }
  const { output } = await node.run(['cat', result.cid], { read: hashOf })
  checkHash('The tab', output, await hashOf(contentOf(content)))
  return { ...result, peakBytes }
}
