import { execFile, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdir, rm, stat, truncate, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { openDiskEngine } from '../../src/storage/disk-engine.ts'
import { FILES_PER_FOLDER } from '../../src/storage/disk/limits.ts'
import {
  bodyFiles,
  brief,
  entryOf,
  EVERYTHING,
  keyOf,
  LARGE,
  openOnDisk,
  scratchFolder,
  summaryOf,
} from './fixtures.js'

const IN_USE = { name: 'InvalidInputError', message: expect.stringContaining('in use by another node') }

function startWriter(dataDir, round) {
  const script = fileURLToPath(new URL('endless-writer.js', import.meta.url))
  const child = spawn(process.execPath, [script, dataDir, round], { stdio: ['ignore', 'pipe', 'inherit'] })
  onTestFinished(() => void child.kill('SIGKILL'))
  const lines = []
  createInterface(child.stdout).on('line', (line) => lines.push(line.split(' ')))
  return { lines, kill: () => child.kill('SIGKILL') && once(child, 'close') }
}

/** Runs a module in a new process, with the built `openDiskEngine` in scope. */
function runBuilt(code, env = {}) {
  const built = new URL('../../dist/storage/disk-engine.js', import.meta.url)
  const script = `import { openDiskEngine } from '${built.href}'; ${code}`
  return promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env })
}

test('entries, labels, totals, fingerprints and meta values survive a restart', async () => {
  const dataDir = await scratchFolder()
  const entries = [entryOf(0, 10), entryOf(1, LARGE)]
  const first = await openOnDisk(dataDir)
  await Promise.all(entries.map((entry, seed) => first.put(keyOf(seed), entry, [`a${seed}`])))
  await first.setMeta('ring', Uint8Array.of(7))
  await first.close()

  const second = await openOnDisk(dataDir)
  expect([second.entryCount, second.storedBytes]).toEqual([2, first.storedBytes])
  expect(brief(await second.get(keyOf(1)))).toEqual(brief(entries[1]))
  expect(await second.summarize(EVERYTHING)).toEqual(summaryOf(entries))
  expect(await second.find('a', undefined, 9)).toEqual([0, 1].map((seed) => ({ label: `a${seed}`, key: keyOf(seed) })))
  expect(await second.getMeta('ring')).toEqual(Uint8Array.of(7))
})

test('kill -9 during writes loses nothing acknowledged and leaves no stray file', async () => {
  const dataDir = await scratchFolder()
  const acknowledged = []
  for (const round of [1, 2, 3]) {
    const writer = startWriter(dataDir, round)
    await expect.poll(() => writer.lines.length).toBeGreaterThan(150 * round)
    await writer.kill()
    acknowledged.push(...writer.lines)

    const engine = await openOnDisk(dataDir)
    const listed = await engine.list(EVERYTHING, Infinity)
    const present = new Set(listed.map(({ key }) => key))
    expect(acknowledged.filter(([what, key]) => present.has(key) !== (what === 'stored'))).toEqual([])
    for (const key of present) {
      const { body } = await engine.get(key)
      expect(`${createHash('sha256').update(body).digest('hex')}00`).toBe(key)
    }
    expect(await engine.summarize(EVERYTHING)).toEqual(summaryOf(listed))
    expect(await engine.find('', undefined, Infinity)).toEqual(
      listed.map(({ key }) => ({ label: key.slice(0, 8), key })),
    )
    expect(engine.storedBytes).toBe(listed.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0))
    expect(await bodyFiles(dataDir)).toHaveLength(listed.filter(({ sizeBytes }) => sizeBytes >= LARGE).length)
    await engine.close()
  }
})

test('a folder that another process holds is refused until that process dies', async () => {
  const dataDir = await scratchFolder()
  const writer = startWriter(dataDir, 1)
  await expect.poll(() => writer.lines.length).toBeGreaterThan(0)
  await expect(openDiskEngine(dataDir)).rejects.toMatchObject(IN_USE)
  await writer.kill()
  expect((await openOnDisk(dataDir)).entryCount).toBeGreaterThan(0)
})

test('a second engine in the same process is refused, and the first keeps its lock', async () => {
  const dataDir = await scratchFolder()
  await (await openOnDisk(dataDir)).close()
  const outcomes = await Promise.allSettled([openOnDisk(dataDir), openOnDisk(dataDir)])
  expect(outcomes.flatMap(({ reason }) => reason ?? [])).toMatchObject([IN_USE])
  await expect(runBuilt(`await openDiskEngine(${JSON.stringify(dataDir)})`)).rejects.toThrow(/in use by another node/)
})

test('the built engine starts under --input-type, prints nothing, and lets its process exit', async () => {
  const code = `
    const engine = await openDiskEngine(${JSON.stringify(await scratchFolder())})
    await engine.delete('${keyOf(1)}')
    await engine.close()
    console.log('closed')`
  expect(await runBuilt(code, { NODE_OPTIONS: '--input-type=module' })).toEqual({ stdout: 'closed\n', stderr: '' })
})

test('a dead worker fails calls instead of the process, and the folder opens again', async () => {
  const dataDir = await scratchFolder()
  const started = once(process, 'worker')
  const engine = await openOnDisk(dataDir)
  await engine.put(keyOf(1), entryOf(1), [])
  const [worker] = await started
  const stopped = worker.terminate()
  const calls = await Promise.allSettled([engine.get(keyOf(1)), engine.put(keyOf(2), entryOf(2, LARGE), [])])
  await stopped
  const dead = { name: 'UnavailableError', message: expect.stringContaining('Restart the node') }
  expect(calls[1].reason).toMatchObject(dead)
  await expect(engine.get(keyOf(1))).rejects.toMatchObject(dead)
  await engine.close()

  expect(await (await openOnDisk(dataDir)).get(keyOf(1))).toEqual(entryOf(1))
  expect(await bodyFiles(dataDir)).toEqual([])
})

test('only the owner can read anything in the store', async () => {
  const dataDir = await scratchFolder()
  await (await openOnDisk(dataDir)).put(keyOf(1), entryOf(1, LARGE), [])
  const names = await readdir(dataDir, { recursive: true })
  expect(names).toEqual(expect.arrayContaining(['store/index.db', 'store/index.db-wal']))
  for (const name of names) expect([name, (await stat(join(dataDir, name))).mode & 0o077]).toEqual([name, 0])
})

test('a truncated or removed body comes back as what is left, and can be stored again', async () => {
  const dataDir = await scratchFolder()
  const engine = await openOnDisk(dataDir)
  const entry = entryOf(1, LARGE)
  await engine.put(keyOf(1), entry, [])
  const [file] = await bodyFiles(dataDir)
  await truncate(file, 10)
  expect((await engine.get(keyOf(1))).body).toEqual(entry.body.slice(0, 10))
  await rm(dirname(file), { recursive: true })
  expect((await engine.get(keyOf(1))).body).toHaveLength(0)
  await engine.put(keyOf(1), entry, [])
  expect(brief(await engine.get(keyOf(1)))).toEqual(brief(entry))
})

test('deleting gives the room back to the file system', async () => {
  const dataDir = await scratchFolder()
  const engine = await openOnDisk(dataDir)
  const [small, large] = [entryOf(0, 16_000), entryOf(0, LARGE)]
  const keys = Array.from({ length: 2 * (FILES_PER_FOLDER + 1) }, (_, seed) => keyOf(seed))
  await Promise.all(keys.map((key, index) => engine.put(key, index % 2 ? small : large, [])))
  const indexBytes = async () => (await stat(join(dataDir, 'store', 'index.db'))).size
  expect(await indexBytes()).toBeGreaterThan(8_000_000)

  await Promise.all(keys.map((key) => engine.delete(key)))
  expect(await readdir(join(dataDir, 'store', 'bodies'), { recursive: true })).toEqual(['1'])
  await expect.poll(indexBytes).toBeLessThan(200_000)
})

test('an update that changes one of many labels writes only a few pages', async () => {
  const dataDir = await scratchFolder()
  const labels = Array.from({ length: 10_000 }, (_, seed) => keyOf(seed))
  const first = await openOnDisk(dataDir)
  await first.put(keyOf(1), entryOf(1), labels)
  await first.close()

  const second = await openOnDisk(dataDir)
  await second.update(keyOf(1), entryOf(2), labels.with(0, 'ab'))
  expect((await stat(join(dataDir, 'store', 'index.db-wal'))).size).toBeLessThan(100_000)
})

test("an index that is not a database is replaced, and the node's values outlive it", async () => {
  const dataDir = await scratchFolder()
  const first = await openOnDisk(dataDir)
  await first.put(keyOf(1), entryOf(1), [])
  await first.setMeta('ring', Uint8Array.of(7))
  await first.close()
  await writeFile(join(dataDir, 'store', 'index.db'), 'not a database'.repeat(1000))

  const second = await openOnDisk(dataDir)
  expect(second.damage).toEqual({ indexRebuilds: 1, lostEntries: 1, indexUnrepaired: false })
  expect(await second.getMeta('ring')).toEqual(Uint8Array.of(7))
})

test('a folder from a newer version is refused and left as it is', async () => {
  const dataDir = await scratchFolder()
  await writeFile(join(dataDir, 'ringstore.version'), '3\n')
  await expect(openDiskEngine(dataDir)).rejects.toThrow(/newer version/)
  expect(await readdir(dataDir)).toEqual(['ringstore.version'])
})
