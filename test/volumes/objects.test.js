import { randomBytes } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import * as fc from 'fast-check'
import { CID } from 'multiformats/cid'
import { sha256 } from 'multiformats/hashes/sha2'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { CUT_BYTES } from '../../src/files/limits.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { clientOf } from '../support/nodes.js'

let net
beforeAll(async () => void (net = await createTestnet(2)))
afterAll(() => net.stop())

const keysOf = async ({ objects }, options) => (await Array.fromAsync(objects.list(options))).map(({ key }) => key)
const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))

test('a listing gives what sorting and grouping the keys would', async () => {
  const volume = await net.nodes[0].volumes.create('listed')
  const text = (minLength) =>
    fc.string({ unit: fc.constantFrom('a', '/', '.', '0', '\uff5e', '🙂'), minLength, maxLength: 4 })
  const keys = [...new Set(['/', ...(await fc.sample(text(1), { numRuns: 150, seed: 1 }))])].sort(byBytes)
  await Promise.all(keys.map((key) => volume.objects.put(key, key)))

  const listing = fc.asyncProperty(
    text(0),
    text(0),
    fc.constantFrom('', '/', 'a.'),
    async (start, after, delimiter) => {
      const prefix = Array.from(start).slice(0, 2).join('')
      const grouped = keys
        .filter((key) => key.startsWith(prefix))
        .map((key) => {
          const at = delimiter === '' ? -1 : key.indexOf(delimiter, prefix.length)
          return at === -1 ? key : key.slice(0, at + delimiter.length)
        })
      const expected = [...new Set(grouped)].filter((key) => byBytes(key, after) > 0)
      expect(await keysOf(volume, { prefix, after, delimiter })).toEqual(expected)
    },
  )
  await fc.assert(listing, { numRuns: 80 })
})

test('metadata goes with a rename, a copy and a snapshot, and an open entry keeps its version', async () => {
  const volume = await net.nodes[0].volumes.create('described')
  const [content, metadata] = [randomBytes(4096), { note: 'é'.repeat(1994) }]
  await volume.objects.put('in/a', content, { metadata: () => metadata })
  await volume.rename('in', 'moved')
  await volume.cp('moved', 'copied', { recursive: true })
  const [{ id }] = await Array.fromAsync(volume.log())
  await volume.updateMetadata('copied/a', () => ({}))
  await volume.restore(id)
  const opened = await volume.open('copied/a')
  await volume.writeFile('copied/a', 'new')
  expect([opened.metadata, await buffer(opened.read())]).toEqual([metadata, content])
  expect((await volume.stat('copied/a')).metadata).toBeUndefined()

  await expect(volume.objects.put('b', '', { metadata: { note: `${metadata.note}x` } })).rejects.toMatchObject({
    name: 'TooLargeError',
  })
  await expect(net.nodes[0].volumes.remove('described', { ifEmpty: true })).rejects.toMatchObject({ code: 'ENOTEMPTY' })
  await volume.objects.remove(['moved/a', 'copied/a', 'absent'])
  expect(await volume.readdir()).toEqual([])
})

test('a put keeps the conflict copy of a file that it has not seen', async () => {
  const mine = await net.nodes[0].volumes.create('raced')
  const theirs = await net.nodes[1].volumes.open(mine.share({ write: true }))
  do await Promise.all([mine.writeFile('a', 'mine'), theirs.writeFile('a', 'theirs')])
  while ((await mine.readdir()).length < 2)
  const [, copy] = await mine.readdir()
  const lost = await mine.readFile(copy, 'utf8')
  await mine.objects.put('a', 'object')
  expect(await keysOf(theirs)).toEqual(['a', copy])
  expect(await theirs.readFile(copy, 'utf8')).toBe(lost)
})

test('the blocks of an abandoned upload and of a broken write are freed, and those of a completed upload stay', async () => {
  const [member] = net.nodes
  const [own, client] = [await member.volumes.create('uploads', { public: true }), await clientOf(member)]
  const volume = await client.volumes.open(own.share({ write: true }))
  let { uploads } = volume
  const [first, second, abandoned] = [5000, 10, 5000].map((size) => randomBytes(size))
  // Equal bytes are cut at the largest size, so these are one block.
  const broken = Buffer.alloc(CUT_BYTES.most, 7)
  const stored = async (bytes) => member.blocks.has(CID.createV1(0x55, await sha256.digest(bytes)))
  const [whole, left] = [await uploads.begin('whole'), await uploads.begin('left')]
  await Promise.all([
    uploads.putPart(whole.id, 2, second),
    uploads.putPart(whole.id, 1, first),
    uploads.putPart(left.id, 1, abandoned),
  ])
  await uploads.complete(whole.id, await uploads.parts(whole.id))
  async function* breaking() {
    yield* [broken, Buffer.alloc(1)]
    await expect.poll(() => stored(broken)).toBe(true)
    throw new Error('Cut off')
  }
  await expect(volume.objects.put('broken', breaking())).rejects.toThrow('Cut off')
  expect([await stored(abandoned), await uploads.list()]).toEqual([true, [left]])

  // Only now is time made short, so that nothing above has to beat it.
  await client.stop()
  ;({ uploads } = await member.volumes.create('uploads', { public: true, keepMs: 300 }))
  const brief = await uploads.begin('brief')
  async function remaining() {
    await Promise.all(net.nodes.map((each) => each.gc()))
    return [await stored(abandoned), await stored(broken), (await uploads.list()).some(({ id }) => id === brief.id)]
  }
  await expect.poll(remaining, { interval: 300 }).toEqual([false, false, false])
  await expect(uploads.putPart(brief.id, 1, 'late')).rejects.toMatchObject({ name: 'NotFoundError' })
  await expect(uploads.complete(left.id, await uploads.parts(left.id))).rejects.toMatchObject({ name: 'NotFoundError' })
  expect(await keysOf(own)).toEqual(['whole'])
  expect(await buffer((await own.objects.get('whole')).read())).toEqual(Buffer.concat([first, second]))
})
