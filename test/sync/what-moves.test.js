// What a push and a pull move between two clients and three hosts. Bytes are counted on the clients' sockets.
import { randomBytes } from 'node:crypto'
import * as fs from 'node:fs'
import { dirname } from 'node:path'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { epochNamedBy } from '../../src/access/space-cipher.ts'
import { CUT_BYTES } from '../../src/files/limits.ts'
import { KiB, MiB } from '../../src/limits.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { SimulatedFiles } from '../../src/sim/stack/file-system.ts'
import { disk } from '../../src/sync/disk.ts'
import { libraryVolume, pull, push } from '../../src/sync/index.ts'
import { systemClock } from '../../src/time/clock.ts'
import { folder, sessionOf, withSecret } from '../support/nodes.js'

/** Rows, roots and pins, and whatever else a client and its hosts say meanwhile. */
const NO_CONTENT = 200 * KiB
const DELETING = { delete: true, confirm: async () => {} }

let net, clients
let volumes = 0
beforeAll(async () => {
  net = await createTestnet(3, { repairDelayMs: 300_000 })
  clients = [await withSecret(await net.client()), await net.client()]
})
afterAll(() => net.stop())

function bytesOn({ libp2p }) {
  const sockets = libp2p.getConnections().map(({ maConn }) => maConn.socket)
  return sockets.reduce((sum, { bytesRead, bytesWritten }) => sum + bytesRead + bytesWritten, 0)
}

function sideOf(client, volume) {
  const [root, dataDir, { signal }] = [folder(), folder(), new AbortController()]
  const parts = {
    fs: { ...disk },
    volume: libraryVolume(volume, { signal }),
    clock: systemClock,
    dataDir,
    losses: [],
    signal,
  }
  async function run(action, options = DELETING) {
    const before = bytesOn(client)
    const report = await action(parts, root, options)
    expect(report.failed).toEqual([])
    return Object.assign(report, { moved: bytesOn(client) - before })
  }
  const at = (path) => `${root}/${path}`
  function save(path, content) {
    fs.mkdirSync(dirname(at(path)), { recursive: true })
    fs.writeFileSync(at(path), content)
  }
  const has = (path, content) => expect(fs.readFileSync(at(path)).equals(Buffer.from(content)), path).toBe(true)
  return { volume, parts, at, save, has, push: (options) => run(push, options), pull: (options) => run(pull, options) }
}

/** Two folders that are in step, with these files. */
async function inStep(files, options) {
  const volume = await clients[0].volumes.create(`volume ${volumes++}`, options)
  const a = sideOf(clients[0], volume)
  const b = sideOf(clients[1], await clients[1].volumes.open(volume.share({ write: true })))
  for (const [path, content] of Object.entries(files)) a.save(path, content)
  await a.push()
  await b.pull()
  return [a, b]
}

/** The bytes that a push hands to its node, before the holders are asked which blocks they lack. */
function countWritten({ parts }) {
  const { write } = parts.volume
  const counted = { bytes: 0 }
  parts.volume.write = (source, onItem) =>
    write(
      (async function* () {
        for await (const part of source) {
          if (part instanceof Uint8Array) counted.bytes += part.length
          yield part
        }
      })(),
      onItem,
    )
  return counted
}

test('an insertion, an append and an overwrite move little, also across key epochs', async () => {
  let content = randomBytes(16 * MiB)
  const [a, b] = await inStep({ image: content })
  const overwrite = (at) => () => Buffer.concat([content.subarray(0, at), randomBytes(100), content.subarray(at + 100)])
  const newEpoch = (edit) => async () => {
    await a.volume.unshare(a.volume.share())
    return edit()
  }
  const edits = [
    () => Buffer.concat([randomBytes(100), content]),
    () => Buffer.concat([content, randomBytes(100)]),
    newEpoch(overwrite(8 * MiB)),
    newEpoch(overwrite(4 * MiB)),
  ]
  const pushed = []
  for (const edit of edits) {
    a.save('image', (content = await edit()))
    pushed.push((await a.push()).moved)
    expect((await b.pull()).moved).toBeLessThan(content.length / 4)
    b.has('image', content)
  }
  // The cuts follow from a random key. About one edit in a thousand moves a cut, and then a few more blocks are new.
  expect(pushed.filter((bytes) => bytes > 3 * CUT_BYTES.most + NO_CONTENT).length).toBeLessThanOrEqual(1)
  expect(Math.max(...pushed)).toBeLessThan(content.length)
  expect(Buffer.from(await b.volume.readFile('image')).equals(content)).toBe(true)
})

test('no new content is sealed with a key that a revoked token has', async () => {
  const [{ volume }] = await inStep({})
  async function leavesOf(content) {
    const puts = vi.spyOn(sessionOf(clients[0]).dhash, 'put')
    await volume.writeFile('file', content)
    const leaves = puts.mock.calls.filter(([, { body }]) => body.length >= CUT_BYTES.least)
    puts.mockRestore()
    return new Map(leaves.map(([key, { body }]) => [key, epochNamedBy(body)]))
  }
  const content = randomBytes(3 * MiB)
  const before = await leavesOf(content)
  await volume.unshare(volume.share())
  const after = await leavesOf(content.fill(1, 2 * MiB, 2 * MiB + 10))
  const added = [...after].filter(([key]) => !before.has(key)).map(([, epoch]) => epoch)
  expect([added.length > 0, added.length < after.size]).toEqual([true, true])
  expect(added).not.toContain([...before.values()][0])
})

test('a pull finds the version that it has behind later ones, and does without it after a prune', async () => {
  const content = randomBytes(6 * MiB)
  const [a, b] = await inStep({ log: content }, { public: true })
  for (const line of ['one', 'two', 'three']) {
    fs.appendFileSync(a.at('log'), line)
    await a.push()
    await a.volume.writeFile(line, line)
  }
  expect((await b.pull()).moved).toBeLessThan(content.length / 2)
  b.has('log', fs.readFileSync(a.at('log')))

  fs.appendFileSync(a.at('log'), 'four')
  await a.push()
  await a.volume.prune()
  expect((await b.pull()).moved).toBeGreaterThan(content.length)
  b.has('log', fs.readFileSync(a.at('log')))
})

test('renames, copies and touches move no content, and a renamed file keeps its inode', async () => {
  const photos = Array.from({ length: 20 }, (_, index) => [`Photos/${index}.jpg`, randomBytes(40 * KiB)])
  const film = randomBytes(2 * MiB)
  const [a, b] = await inStep({ ...Object.fromEntries(photos), film })
  const written = countWritten(a)
  const inodes = (...paths) => paths.map((path) => fs.statSync(b.at(path)).ino)
  const before = inodes('film', 'Photos/7.jpg')
  async function step(change, pullOptions) {
    change()
    expect((await a.push()).moved).toBeLessThan(NO_CONTENT)
    expect((await b.pull(pullOptions)).moved).toBeLessThan(NO_CONTENT)
    expect([written.bytes, (await b.push()).files]).toEqual([0, 0])
  }

  // These two need a name that a removal frees: one differs only in case, and the other was a file's.
  await step(() => fs.renameSync(a.at('Photos'), a.at('photos')))
  await step(() => {
    fs.renameSync(a.at('film'), a.at('moving'))
    fs.mkdirSync(a.at('film'))
    fs.renameSync(a.at('moving'), a.at('film/cut'))
  })
  await step(() => fs.renameSync(a.at('photos'), a.at('film/stills')))
  expect(inodes('film/cut', 'film/stills/7.jpg')).toEqual(before)
  expect(fs.readdirSync(b.at(''))).toEqual(['film'])

  await step(() => fs.copyFileSync(a.at('film/cut'), a.at('backup')))
  await step(() => fs.utimesSync(a.at('backup'), 5, 5))
  await step(() => fs.renameSync(a.at('backup'), a.at('kept')), {})
  for (const path of ['film/cut', 'backup', 'kept']) b.has(path, film)
  for (const [path, content] of photos) b.has(path.replace('Photos', 'film/stills'), content)
})

test('a power cut at any point of a pull that renames loses nothing, and leaves nothing to push', async () => {
  const files = { 'from/a': randomBytes(5000), 'Case/b': randomBytes(5000) }
  const [a, b] = await inStep(files)
  // With no time passing, the simulated disk flushes at once.
  const clock = Object.assign(Object.create(systemClock), { after: (_ms, run) => systemClock.after(0, run) })
  const disks = Array.from({ length: 16 }, () => new SimulatedFiles(() => clock))
  const run = (action, on) => action({ ...b.parts, fs: on, dataDir: '/node' }, '/work', DELETING)
  await Promise.all(disks.map((each) => run(pull, each)))
  fs.renameSync(a.at('from'), a.at('to'))
  fs.renameSync(a.at('Case'), a.at('case'))
  await a.push()

  const wereCut = disks.map(async (each, flushesLeft) => {
    const flush = (paths) => (flushesLeft-- > 0 ? each.flush(paths) : Promise.reject(new Error('No power')))
    const cut = await run(pull, new Proxy(each, { get: (_, name) => (name === 'flush' ? flush : each[name]) })).then(
      () => false,
      () => true,
    )
    each.cutPower()
    expect(await run(push, each)).toMatchObject({ files: 0, deleted: 0, failed: [] })
    expect((await run(pull, each)).failed).toEqual([])
    expect(Object.fromEntries(each.filesUnder('/work'))).toEqual({ 'to/a': files['from/a'], 'case/b': files['Case/b'] })
    return cut
  })
  expect(new Set(await Promise.all(wereCut))).toEqual(new Set([true, false]))
})

test('a rename whose source has just changed in the volume sends its content after all', async () => {
  const content = randomBytes(50 * KiB)
  const [a, b] = await inStep({ old: content })
  fs.renameSync(a.at('old'), a.at('new'))
  const write = a.parts.volume.write.bind(a.parts.volume)
  vi.spyOn(a.parts.volume, 'write').mockImplementationOnce(async (...given) => {
    await b.volume.writeFile('old', 'theirs')
    return write(...given)
  })
  expect(await a.push()).toMatchObject({ files: 1, deleted: 0, conflicts: [] })
  await b.pull()
  b.has('new', content)
  b.has('old', 'theirs')
})

test.for(['edited', 'renamed'])('a local file that has rotted is not used for one that was %s', async (how) => {
  const [a, b] = await inStep({ file: randomBytes(2 * MiB) })
  const name = how === 'edited' ? 'file' : 'moved'
  if (how === 'edited') fs.appendFileSync(a.at('file'), 'more')
  else fs.renameSync(a.at('file'), a.at(name))
  await a.push()
  // A bad disk changes the bytes, and not the stamp.
  b.parts.fs.read = function* (path, start) {
    for (const piece of disk.read(path, start)) yield path === b.at('file') ? piece.fill(1, 0, 1000) : piece
  }
  expect((await b.pull()).moved).toBeGreaterThan(2 * MiB)
  b.has(name, fs.readFileSync(a.at(name)))
})

test('a disk image stays sparse, and its empty space is not moved', async () => {
  const image = Buffer.alloc(24 * MiB + 5)
  for (const at of [4090, 9 * MiB + 1]) randomBytes(10_000).copy(image, at)
  const [a, b] = await inStep({})
  a.save('image', image)
  expect((await a.push()).moved).toBeLessThan(image.length / 3)
  expect((await b.pull()).moved).toBeLessThan(image.length / 3)
  b.has('image', image)
  expect(fs.statSync(b.at('image')).blocks * 512).toBeLessThan(MiB)
})

test('an edit just after a pull has put a file in place is pushed', async () => {
  const [a, b] = await inStep({})
  a.save('note', 'theirs')
  await a.push()
  b.parts.fs.rename = (from, to) => {
    disk.rename(from, to)
    if (to === b.at('note')) fs.writeFileSync(to, 'edited')
  }
  await b.pull()
  expect(await b.push()).toMatchObject({ files: 1, conflicts: [] })
  expect(await a.volume.readFile('note', 'utf8')).toBe('edited')
})

test('a copy or a base that names no version is refused with the cause', async () => {
  const [{ volume }] = await inStep({ file: 'text' })
  const changes = [{}, { from: { path: 'file', version: '0'.repeat(24) } }].map((rest) => ({
    type: 'copy',
    path: 'to',
    ...rest,
  }))
  expect((await Array.fromAsync(volume.writeMany(changes))).map(({ error }) => error.code)).toEqual([
    'EINVAL',
    'ENOENT',
  ])
  await expect(Array.fromAsync(volume.readMany([{ path: 'file', base: 'file' }]))).rejects.toThrow(
    /"base" is \{ path, version/,
  )
})
