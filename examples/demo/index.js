// Five nodes store a folder, two are killed, and the rest give it back and repair themselves.
// Run it with `npm run demo`, or on a folder of your own with `npm run demo -- PATH`.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { lstat, mkdtemp, readdir, readlink, realpath, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { setTimeout as pause } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import prettyBytes from 'pretty-bytes'
import { DemoNode } from './nodes.js'

const REPAIR_DELAY = '5s'
const POLL_MS = 250
const PATIENCE_MS = 120_000

const interrupted = new AbortController()
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interrupted.abort())

const scratch = await mkdtemp(join(tmpdir(), 'ringstore-demo-'))
const nodes = [1, 2, 3, 4, 5].map((number) => new DemoNode(join(scratch, `node-${number}`), interrupted.signal))

try {
  await demonstrate(await folderToStore())
} catch (error) {
  if (!interrupted.signal.aborted) console.error(`\nThe demo failed: ${error.message}`)
  process.exitCode = 1
} finally {
  await Promise.all(nodes.map(async (node) => node.kill()))
  await rm(scratch, { recursive: true, force: true })
  step('Stopped the nodes and removed their folders.')
}

async function demonstrate(source) {
  const [publisher, second, reader] = nodes

  step(`Starting five nodes on loopback, with a repair delay of ${REPAIR_DELAY} instead of the usual 5m.`)
  const showReady = (node, line) =>
    detail(`node ${nodes.indexOf(node) + 1}, process ${node.pid}: ${line.split(' ring')[0]}`)
  showReady(publisher, await publisher.start('--repair-delay', REPAIR_DELAY))
  const invite = await publisher.run('invite')
  await Promise.all(nodes.slice(1).map(async (node) => showReady(node, await node.start('--join', invite))))
  for (const node of nodes) {
    await until('the ring to settle', async () => {
      const { members, phase } = await node.json('status')
      return members === nodes.length && phase === 'settled'
    })
  }

  step(`Adding ${source} through node 1.`)
  const { cid, files, bytes } = await publisher.json('add', source)
  detail(`${files} files, ${prettyBytes(bytes, { binary: true })}: ${cid}`)
  detail(await reader.run('check', cid))

  step('Killing node 1, the publisher, and node 2, both with SIGKILL.')
  await Promise.all([publisher.kill(), second.kill()])

  step('Reading the folder back through node 3.')
  const copy = join(scratch, 'copy')
  await reader.run('get', cid, '-o', copy)
  assert.deepEqual(await fingerprint(copy), await fingerprint(source), 'the copy differs from the original')
  detail('Every name and every byte is the same.')

  step('Waiting for the three that are left to make up the lost copies.')
  let shown
  await until('three copies of every block', async () => {
    const { blocks, minCopies } = await reader.json('check', cid)
    if (minCopies !== shown) detail(`${blocks} blocks; the fewest copies of any: ${minCopies}`)
    shown = minCopies
    return minCopies === 3
  })
}

/** By default, a real folder that every checkout has. npm runs scripts from the checkout, not from where you are. */
async function folderToStore() {
  const [given] = process.argv.slice(2)
  if (given !== undefined) return realpath(resolve(process.env.INIT_CWD ?? '.', given))
  return realpath(fileURLToPath(new URL('../../node_modules/libp2p', import.meta.url)))
}

async function fingerprint(path) {
  const stats = await lstat(path)
  if (stats.isSymbolicLink()) return `link to ${await readlink(path)}`
  if (stats.isFile()) {
    const hash = createHash('sha256')
    for await (const chunk of createReadStream(path)) hash.update(chunk)
    return hash.digest('hex')
  }
  const entries = new Map()
  for (const name of await readdir(path)) entries.set(name, await fingerprint(join(path, name)))
  return entries
}

async function until(what, holds) {
  const deadline = performance.now() + PATIENCE_MS
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}.`)
    await pause(POLL_MS, undefined, { signal: interrupted.signal })
  }
}

function step(text) {
  console.log(`${(performance.now() / 1000).toFixed(1).padStart(5)} s  ${text}`)
}

function detail(text) {
  console.log(`           ${text}`)
}
