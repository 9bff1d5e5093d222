import { randomBytes } from 'node:crypto'
import { CID } from 'multiformats/cid'
import { sha256 } from 'multiformats/hashes/sha2'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createTestnet } from '../../src/service/testnet.ts'
import { node } from '../support/nodes.js'

let net
beforeAll(async () => void (net = await createTestnet(2)))
afterAll(() => net.stop())

const all = (items) => Array.fromAsync(items)
const COPY = /^report \(conflict \d{4}-\d\d-\d\d [\da-f]{6}\)\.txt$/

async function shared(name, options) {
  const mine = await net.nodes[0].volumes.create(name, options)
  return [mine, await net.nodes[1].volumes.open(mine.share({ write: true }))]
}

async function texts(volume) {
  const files = (await all(volume.walk())).filter(({ type }) => type === 'file')
  return Object.fromEntries(
    await Promise.all(files.map(async ({ path }) => [path, await volume.readFile(path, 'utf8')])),
  )
}

/** Runs a round again until its two commits have really been concurrent, which `happened` tells. */
async function concurrently(round, happened) {
  do await round()
  while (!(await happened()))
}

test('streams carry a large file, and ranges read parts of it', async () => {
  const [mine, theirs] = await shared('streams')
  const bytes = randomBytes(2_200_000)
  await new Blob([bytes]).stream().pipeTo(mine.createWriteStream('film', { mode: 0o600, mtimeMs: 1234.5 }))
  expect(await theirs.stat('film')).toMatchObject({ size: bytes.length, mode: 0o600, mtimeMs: 1234.5 })
  expect(Buffer.concat(await all(theirs.createReadStream('film'))).equals(bytes)).toBe(true)
  const part = await theirs.readFile('film', { start: 1_048_570, end: 1_048_580 })
  expect([...part]).toEqual([...bytes.subarray(1_048_570, 1_048_581)])
  await mine.writeFile('small', 'abcdef')
  expect(await theirs.readFile('small', { start: 1, end: 2, encoding: 'utf8' })).toBe('bc')
})

test('a write stream that is aborted or cannot be placed stores nothing', async () => {
  const [volume] = await shared('aborted')
  const writer = volume.createWriteStream('half').getWriter()
  await writer.write('some')
  await writer.abort()
  await expect(new Blob(['x']).stream().pipeTo(volume.createWriteStream('no/file'))).rejects.toMatchObject({
    code: 'ENOENT',
    path: 'no/file',
  })
  expect(await volume.readdir()).toEqual([])
})

test('a bad path or token is refused with the path and the cause', async () => {
  const [volume] = await shared('bad')
  await expect(volume.writeFile('a/../b', '')).rejects.toThrow(/"\.\.".*"a\/\.\.\/b"/)
  await expect(volume.readFile('/etc/passwd')).rejects.toThrow(/relative.*"\/etc\/passwd"/)
  await expect(volume.mkdir('a\0')).rejects.toThrow(/NUL/)
  await expect(volume.stat('none')).rejects.toMatchObject({ name: 'NotFoundError', code: 'ENOENT', syscall: 'stat' })
  const { volumes } = net.nodes[1]
  await expect(volumes.open(volume.share().slice(0, -3))).rejects.toThrow(/token/)
  await expect((await volumes.open(volume.share())).writeFile('a', '')).rejects.toThrow(/read token/)
  const space = await net.nodes[0].spaces.create('plain')
  await expect(volumes.open(space.share())).rejects.toThrow(/holds no volume/)
})

test('two writers of one path leave both versions, and a write to either keeps the other', async () => {
  const [mine, theirs] = await shared('conflict')
  await concurrently(
    () => Promise.all([mine.writeFile('report.txt', 'mine'), theirs.writeFile('report.txt', 'theirs')]),
    async () => (await mine.readdir()).length === 2,
  )
  const before = await texts(mine)
  const copy = Object.keys(before).find((name) => COPY.test(name))
  expect([before[copy], before['report.txt']].toSorted((a, b) => a.localeCompare(b))).toEqual(['mine', 'theirs'])
  expect(await texts(await net.nodes[1].volumes.open(mine.share()))).toEqual(before)
  await theirs.writeFile('report.txt', 'merged')
  expect(await texts(mine)).toEqual({ 'report.txt': 'merged', [copy]: before[copy] })
  await mine.rm(copy)
  expect(await theirs.readdir()).toEqual(['report.txt'])
})

test('an edit beats a concurrent removal of its folder', async () => {
  const [mine, theirs] = await shared('edit')
  await concurrently(
    async () => {
      for (const path of ['d/edited', 'd/other']) await mine.writeFile(path, 'old', { recursive: true })
      await Promise.allSettled([mine.rm('d', { recursive: true }), theirs.writeFile('d/edited', 'new')])
    },
    async () => (await mine.readdir()).length > 0,
  )
  expect(await texts(mine)).toEqual({ 'd/edited': 'new' })
})

test('a file with the name of a folder is shown beside it', async () => {
  const [volume] = await shared('beside')
  const paths = ['report.txt', 'report.txt.bak', 'report.txt/inside']
  await all(volume.writeMany(paths.map((path) => ({ type: 'file', path, content: path }))))
  const [copy, ...others] = await volume.readdir()
  expect([copy, others]).toEqual([expect.stringMatching(COPY), ['report.txt', 'report.txt.bak']])
  await volume.rename(copy, 'moved')
  expect(await texts(volume)).toEqual({ moved: paths[0], [paths[1]]: paths[1], [paths[2]]: paths[2] })
})

test("a watch hears another node's changes", async () => {
  const [mine, theirs] = await shared('watched')
  const { promise: ready, resolve: onReady } = Promise.withResolvers()
  const events = mine.watch('', { recursive: true, onReady })
  const first = events.next()
  await ready
  await theirs.writeFile('note', '1')
  expect((await first).value).toEqual({ eventType: 'rename', filename: 'note' })
  await theirs.writeFile('note', '2')
  expect((await events.next()).value).toEqual({ eventType: 'change', filename: 'note' })
  await events.return()
})

test("a watch of checkpoints gives the present one, and then that of another node's commit", async () => {
  const [mine, theirs] = await shared('checkpoints')
  const checkpoints = mine.watchCheckpoints()
  expect((await checkpoints.next()).value).toBe((await mine.checkpoint()).checkpoint)
  await theirs.writeFile('note', '1')
  expect((await checkpoints.next()).value).toBe((await theirs.checkpoint()).checkpoint)
  await checkpoints.return()
})

test('a snapshot comes back, and so does the state that it replaced', async () => {
  const [volume] = await shared('history')
  const large = 'x'.repeat(5000)
  await volume.writeFile('a', large)
  await volume.rename('a', 'b')
  const [renamed, written] = await all(volume.log())
  await volume.restore(written.id)
  expect(await texts(volume)).toEqual({ a: large })
  await volume.restore(renamed.id)
  expect(await texts(volume)).toEqual({ b: large })
  await expect(volume.restore('yesterday')).rejects.toThrow(/no snapshot "yesterday"/)
})

test('what no snapshot reaches is freed unaided, and the rest stays', async () => {
  const [member] = net.nodes
  const volume = await member.volumes.create('collected', { public: true, keepMs: 500 })
  const [old, kept] = [randomBytes(5000), randomBytes(5000).toString('hex')]
  await volume.writeFile('kept', kept)
  await volume.writeFile('old', old)
  await volume.rm('old')
  const cid = CID.createV1(0x55, await sha256.digest(old))
  expect(await member.blocks.has(cid)).toBe(true)
  const stored = async () => {
    await Promise.all(net.nodes.map((each) => each.gc()))
    return member.blocks.has(cid)
  }
  await expect.poll(stored, { interval: 500 }).toBe(false)
  expect(await texts(volume)).toEqual({ kept })
})

test('the recovery secret brings a volume back, and only its owner frees it', async () => {
  const [owner, other] = net.nodes
  const [volume] = await shared('mine')
  await volume.writeFile('a', 'b')
  await other.volumes.open(volume.share({ write: true }), { name: 'lent' })
  expect(await other.volumes.remove('lent')).toEqual({ freed: false })
  expect(await other.volumes.list()).toEqual([])

  const invite = await owner.invite({ role: 'writer' })
  const { volumes, spaces } = await node({ invite, listen: [], secret: await owner.spaces.secret() })
  expect(await texts(await volumes.open('mine'))).toEqual({ a: 'b' })
  expect(await volumes.remove('mine')).toEqual({ freed: true })
  expect((await spaces.list()).map(({ name }) => name)).not.toContain('mine')
  await expect(volume.writeFile('c', '')).rejects.toThrow(/has been removed/)
  expect(await (await volumes.create('mine')).readdir()).toEqual([])
})

test('a source may fill one buffer again and again', async () => {
  const [mine] = await shared('reuse')
  const buffer = Buffer.alloc(700_000)
  const pieces = function* () {
    for (const byte of [1, 2, 3]) yield buffer.fill(byte)
  }
  const whole = Buffer.concat([1, 2, 3].map((byte) => Buffer.alloc(buffer.length, byte)))
  await mine.writeFile('iterated', pieces())
  const writer = mine.createWriteStream('streamed').getWriter()
  for (const piece of pieces()) await writer.write(piece)
  await writer.close()
  await all(mine.writeMany(pieces().map((content, index) => ({ type: 'file', path: `${index}`, content }))))

  for (const paths of [['iterated'], ['streamed'], ['0', '1', '2']])
    expect(Buffer.concat(await Promise.all(paths.map((path) => mine.readFile(path)))).equals(whole)).toBe(true)
})

test('a source of many small files may fill one buffer again and again', async () => {
  const [mine] = await shared('refilled rows')
  const names = Array.from({ length: 200 }, (_, index) => `${100 + index}`)
  const buffer = Buffer.alloc(3)
  await all(mine.writeMany(names.values().map((path) => ({ type: 'file', path, content: buffer.fill(path) }))))
  expect(await texts(mine)).toEqual(Object.fromEntries(names.map((name) => [name, name])))
})

test('a long write keeps what another writer stored at its path meanwhile', async () => {
  const [mine, theirs] = await shared('overtaken')
  await mine.writeFile(
    'report.txt',
    (async function* () {
      yield 'mine'
      await theirs.writeFile('report.txt', 'theirs')
    })(),
  )
  const [copy] = await mine.readdir()
  expect(copy).toMatch(COPY)
  expect(await texts(mine)).toEqual({ [copy]: 'theirs', 'report.txt': 'mine' })
})

test('conflict copies from one commit are all kept, under names that a disk can hold', async () => {
  const [mine, theirs] = await shared('crowded')
  const [first, second] = ['a', 'b'].map((end) => `${'報'.repeat(82)}${end}.txt`)
  await mine.writeFile(first, 'old')
  const write = (content) => all(mine.writeMany([{ type: 'file', path: first, content, replaces: null }]))
  await Promise.all(['one', 'two', 'three'].map(write))
  await concurrently(
    () => Promise.all([mine.writeFile(second, 'mine'), theirs.writeFile(second, 'theirs')]),
    async () => (await mine.readdir()).length === 6,
  )

  const found = await texts(theirs)
  expect(new Set(Object.values(found))).toEqual(new Set(['mine', 'old', 'one', 'theirs', 'three', 'two']))
  expect(Math.max(...Object.keys(found).map((name) => Buffer.byteLength(name)))).toBeLessThanOrEqual(255)
  for (const path of Object.keys(found)) await mine.rm(path)
  expect(await theirs.readdir()).toEqual([])
})

test('a version that its replacer has not seen is kept, and a replaced one can still be opened', async () => {
  const volume = await net.nodes[0].volumes.create('versions')
  let first
  await volume.writeFile('report.txt', 'first', { onVersion: (version) => (first = version) })
  await volume.writeFile('report.txt', 'second', { replaces: first })
  await volume.rm('report.txt', { replaces: first })
  expect(await texts(volume)).toEqual({ 'report.txt': 'second' })
  expect(await volume.open('report.txt', { version: first })).toMatchObject({ size: 5, version: first })
  await expect(volume.open('report.txt', { version: 'other' })).rejects.toMatchObject({ code: 'ENOENT' })

  await volume.writeFile('draft', 'third')
  await volume.rename('draft', 'report.txt', { replaces: first })
  expect(Object.entries(await texts(volume))).toEqual([
    [expect.stringMatching(COPY), 'second'],
    ['report.txt', 'third'],
  ])
})
