// The disk engine alone, for the figures in docs/storage.md. Run `npm run build` first. It needs none of the peers.
import { randomBytes } from 'node:crypto'
import { openDiskEngine } from '../dist/storage/disk-engine.js'
import { KiB, MiB } from './harness/content.js'
import { rateOf } from './harness/load.js'
import { Workspace } from './harness/workspace.js'

const newKey = () => randomBytes(33).toString('hex')
const newLabel = () => randomBytes(32).toString('hex')
const entryOf = (bodyBytes) => ({ state: randomBytes(40), digest: randomBytes(16), body: randomBytes(bodyBytes) })

async function measureBodies(dataDir, bodyBytes, inFlight) {
  const engine = await openDiskEngine(dataDir)
  const entry = entryOf(bodyBytes)
  const keys = Array.from({ length: Math.min(20_000, (160 * MiB) / bodyBytes) }, newKey)
  const puts = await rateOf(keys.length, inFlight, (index) => engine.put(keys[index], entry, [newLabel()]))
  const gets = await rateOf(keys.length, inFlight, async (index) => {
    if (!entry.body.equals((await engine.get(keys[index])).body)) throw new Error('A body came back wrong.')
  })
  await engine.close()
  console.log(`${bodyBytes / KiB} KiB, ${inFlight} in flight: ${Math.round(puts)} puts/s, ${Math.round(gets)} gets/s`)
}

async function measureScale(workspace, dataDir, entryCount) {
  const engine = await openDiskEngine(dataDir)
  const entry = entryOf(100)
  await rateOf(entryCount - engine.entryCount, 512, () => engine.put(newKey(), entry, [newLabel()]))
  await engine.close()
  // Filling has grown this process's heap, so a new one opens the store.
  const reopening = workspace.spawn('The reopened store', [import.meta.filename, dataDir])
  reopening.child.stdout.pipe(process.stdout, { end: false })
  if ((await reopening.ended) !== 0) throw await reopening.failure()
}

async function measureReopened(dataDir) {
  const start = performance.now()
  const engine = await openDiskEngine(dataDir)
  const opened = `open ${Math.round(performance.now() - start)} ms, ${Math.round(process.memoryUsage.rss() / MiB)} MiB`
  const summaries = await rateOf(2000, 1, () => {
    const [a, b] = [newKey(), newKey()]
    return engine.summarize(a < b ? { after: a, through: b } : { after: b, through: a })
  })
  console.log(`${engine.entryCount} entries: ${opened}, summary ${(1000 / summaries).toFixed(2)} ms`)
  await engine.close()
}

async function measureAll() {
  const workspace = new Workspace()
  try {
    await measureBodies(workspace.newPath(), KiB, 1)
    for (const kib of [1, 64, 128, 1024]) await measureBodies(workspace.newPath(), kib * KiB, 32)
    const dataDir = workspace.newPath()
    for (const entryCount of [100_000, 1_000_000]) await measureScale(workspace, dataDir, entryCount)
  } finally {
    await workspace.close()
  }
}

await (process.argv[2] === undefined ? measureAll() : measureReopened(process.argv[2]))
