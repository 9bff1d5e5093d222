import { randomBytes } from 'node:crypto'
import { text } from 'node:stream/consumers'
import * as fc from 'fast-check'
import { CID } from 'multiformats/cid'
import { sha256 } from 'multiformats/hashes/sha2'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { UnavailableError } from '../../src/errors.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { OwnVolumes } from '../../src/spaces/volumes.ts'
import { Chunks } from '../../src/tables/chunks.ts'
import { TableStore } from '../../src/tables/store.ts'
import { loseBlock } from '../support/insides.js'
import { ownSpacesOf } from '../support/nodes.js'

let net
beforeAll(async () => void (net = await createTestnet(3)))
afterAll(() => net.stop())

const DAY_MS = 86_400_000
const absent = (current) => current === undefined
const listed = ({ objects }, options) => Array.fromAsync(objects.listVersions(options))

/** Each version as `key=content`, and a delete marker as `key!`. */
async function shown(volume, options) {
  const describe = async (found) =>
    found.type === 'object' ? `${found.key}=${await text(found.read())}` : `${found.key}!`
  return Promise.all((await listed(volume, options)).map(describe))
}

/** A handle on each node. */
async function versioned(name, options) {
  const volume = await net.nodes[0].volumes.create(name, options)
  await volume.objects.setVersioning('enabled')
  return [
    volume,
    ...(await Promise.all(net.nodes.slice(1).map((node) => node.volumes.open(volume.share({ write: true }))))),
  ]
}

test('puts, removals and deletions of versions give what a list of versions for each key would', async () => {
  const step = fc.tuple(
    fc.constantFrom('put', 'put', 'put', 'remove', 'discard', 'discard', 'enabled', 'suspended'),
    fc.constantFrom('a', 'a/', 'a\x01'),
    fc.nat(3),
  )
  const volume = await net.nodes[0].volumes.create('modelled')
  const { objects } = volume
  const model = { a: [], 'a\x01': [], 'a/': [] }
  let versioning
  for (const [index, [action, key, place]] of [
    ['put', 'a'],
    ['put', 'a/'],
    ...(await fc.sample(step, { numRuns: 90, seed: 3 })),
  ].entries()) {
    const add = (id = 'null', shows) => {
      expect(id === 'null').toBe(versioning !== 'enabled')
      model[key] = [...(shows ? [{ id, shows }] : []), ...model[key].filter((other) => other.id !== id)]
    }
    if (action === 'put') add((await objects.put(key, `${index}`)).versionId, `${key}=${index}`)
    else if (action === 'remove') add((await objects.remove([key])).versionId, versioning && `${key}!`)
    else if (action !== 'discard') await objects.setVersioning((versioning = action))
    else for (const { id } of model[key].splice(place % 3 === 0 ? 0 : place, 1)) await objects.removeVersion(key, id)
    const all = Object.values(model).flat()
    expect(await shown(volume), `after step ${index}`).toEqual(all.map(({ shows }) => shows))
    const [latest] = model[key]
    const current = await objects.get(key)
    expect(current && `${key}=${await text(current.read())}`).toBe(
      latest?.shows.endsWith('!') ? undefined : latest?.shows,
    )
  }
  const all = await listed(volume)
  expect(all.length).toBeGreaterThan(5)
  for (const [index, { key, versionId }] of all.entries())
    expect(await shown(volume, { after: key, afterVersionId: versionId })).toEqual(
      (await shown(volume)).slice(index + 1),
    )
})

test('every way of writing files keeps versions, and no view of files shows them', async () => {
  const [volume] = await versioned('files')
  await volume.objects.setSetting('large', 'x'.repeat(70_000))
  await volume.writeFile('d/a', 'one', { recursive: true })
  await volume.objects.setTags('d/a', { kind: 'first' })
  const [{ id: snapshot }] = await Array.fromAsync(volume.log())
  const { checkpoint } = await volume.changedSince(undefined)
  await volume.chmod('d/a', 0o600)
  await volume.utimes('d/a', 5, 5)
  await volume.updateMetadata('d/a', () => ({ by: 'ann' }), { mtimeMs: 7000 })
  expect([await shown(volume), await (await volume.objects.get('d/a')).getTags()]).toEqual([
    ['d/a=one'],
    { kind: 'first' },
  ])
  await Array.fromAsync(volume.writeMany([{ type: 'file', path: 'd/a', content: 'two' }]))
  await volume.rename('d', 'e')
  expect(await shown(volume)).toEqual(['d/a!', 'd/a=two', 'd/a=one', 'e/a=two'])
  expect((await volume.changedSince(checkpoint)).paths).toEqual(['d', 'd/a', 'e', 'e/a'])
  expect(await volume.readdir('', { recursive: true })).toEqual(['e', 'e/a'])
  expect(await volume.check()).toMatchObject({ files: 1, missing: [] })
  expect((await volume.usage()).liveBytes).toBe(3)
  const [last] = await Array.fromAsync(volume.log({ changes: 20 }))
  expect([last.entries, last.changes.map(({ path }) => path)]).toEqual([2, ['d', 'd/a', 'e', 'e/a']])

  await volume.restore(snapshot)
  expect(await volume.restore(snapshot)).toEqual({ changed: 0 })
  expect(await shown(volume)).toEqual(['d/a=one', 'd/a!', 'd/a=two', 'd/a=one', 'e/a!', 'e/a=two'])
  expect(await (await volume.objects.get('d/a')).getTags()).toEqual({ kind: 'first' })
  await volume.rm('d', { recursive: true })
  const remove = () => net.nodes[0].volumes.remove('files', { ifEmpty: true })
  await expect(remove()).rejects.toMatchObject({ code: 'ENOTEMPTY' })
  await Promise.all((await listed(volume)).map(({ key, versionId }) => volume.objects.removeVersion(key, versionId)))
  expect([await shown(volume), (await volume.objects.getSetting('large')).length]).toEqual([[], 70_000])
  await remove()
})

test('writes through three nodes at once all become versions, and those that are deleted meanwhile stay deleted', async () => {
  const volumes = await versioned('raced')
  const kept = new Set()
  let doomed = await volumes[0].objects.put('key', 'first')
  for (let round = 0; round < 10; round++) {
    const [next, ...others] = await Promise.all([
      ...volumes.map(({ objects }, node) => objects.put('key', `${round} ${node}`)),
      volumes[round % 3].objects.removeVersion('key', doomed.versionId),
    ])
    for (const { versionId } of others.slice(0, 2)) kept.add(versionId)
    doomed = next
  }
  const versions = await listed(volumes[1])
  expect(versions.map(({ versionId }) => versionId)).toEqual(
    [...kept, doomed.versionId].sort((a, b) => (a < b ? 1 : -1)),
  )
  expect((await volumes[2].objects.get('key')).versionId).toBe(versions[0].versionId)
})

test('a condition holds between nodes, for a put, a copy, an upload and a removal', async () => {
  const volumes = await versioned('conditions')
  const { objects, uploads } = volumes[0]
  await objects.put('count', '', { metadata: { count: '0' } })
  async function increment({ objects: own }) {
    for (;;) {
      const { versionId, metadata } = await own.get('count')
      const options = { metadata: { count: `${+metadata.count + 1}` }, onlyIf: (now) => now.versionId === versionId }
      const error = await own.put('count', '', options).then(
        () => undefined,
        (thrown) => thrown,
      )
      if (error === undefined) return
      expect(error.code).toBe('ECONDITION')
    }
  }
  await Promise.all([...volumes, ...volumes, ...volumes].map(increment))
  expect((await objects.get('count')).metadata.count).toBe('9')

  const { id } = await uploads.begin('count')
  const part = await uploads.putPart(id, 1, 'part')
  for (const call of [
    () => objects.copy('count', 'count', { onlyIf: absent }),
    () => uploads.complete(id, [part], { onlyIf: absent }),
    () => objects.remove(['missing', 'count'], { onlyIf: absent }),
  ])
    await expect(call()).rejects.toMatchObject({ code: 'ECONDITION' })
  await expect(objects.put('count', '', { onlyIf: async () => false })).rejects.toThrow('true or false')
  expect(await listed(volumes[0])).toHaveLength(10)
})

test('transactions and ordinary writes that are not awaited take effect in the order of their calls', async () => {
  const volume = await net.nodes[0].volumes.create('ordered')
  const { objects } = volume
  await Promise.all([
    objects.put('a', 'first', { onlyIf: absent }),
    objects.copy('a', 'b'),
    objects.removeVersion('a', 'null'),
    objects.put('a', 'second'),
    objects.setTags('b', { tmp: 'yes' }),
    objects.put('b', 'third'),
    objects.copy('b', 'c', { onlyIf: absent }),
    objects.put('d', 'fourth'),
    objects.remove(['d'], { onlyIf: (now) => now.size === 6 }),
  ])
  expect(await shown(volume)).toEqual(['a=second', 'b=third', 'c=third'])
  expect(await (await objects.get('b')).getTags()).toEqual({})
})

test('an upload whose object has been written is reported as complete, even if it cannot be ended', async () => {
  const { objects, uploads } = await net.nodes[0].volumes.create('completed')
  const { id } = await uploads.begin('lock')
  const part = await uploads.putPart(id, 1, 'mine')
  const commit = Reflect.get(TableStore.prototype, 'commit')
  let failures = 0
  const spy = vi.spyOn(TableStore.prototype, 'commit').mockImplementation(async function (...given) {
    if ((await objects.get('lock')) === undefined) return commit.apply(this, given)
    failures++
    throw new UnavailableError('The hosts have gone.')
  })
  const completing = uploads.complete(id, [part], { onlyIf: absent }).finally(() => spy.mockRestore())
  expect([(await completing).size, failures > 0]).toEqual([4, true])
})

test('an old version outlasts the snapshots, is checked, and is freed once it has been deleted', async () => {
  const [volume] = await versioned('freed', { public: true })
  const contents = [randomBytes(5000), randomBytes(5000)]
  const cids = await Promise.all(contents.map(async (bytes) => CID.createV1(0x55, await sha256.digest(bytes))))
  const [old, deleted] = await Promise.all(contents.map((bytes) => volume.objects.put('key', bytes)))
  await volume.objects.remove(['key'])
  await volume.objects.removeVersion('key', deleted.versionId)
  await volume.prune()
  async function stored() {
    await Promise.all(net.nodes.map((node) => node.gc()))
    return Promise.all(cids.map((cid) => net.nodes[0].blocks.has(cid)))
  }
  await expect.poll(stored, { interval: 200 }).toEqual([true, false])
  await loseBlock(net.nodes, cids[0].multihash.digest)
  expect((await volume.check()).missing).toEqual([`key (version ${old.versionId})`])
})

test('a page of versions reads the chunks that it is in, however many versions there are', async () => {
  const [volume] = await versioned('paged')
  const content = 'x'.repeat(1000)
  const puts = await Promise.all(Array.from({ length: 2000 }, () => volume.objects.put('deep/key', content)))
  await volume.objects.put('last', '')
  async function chunksFor(options, count) {
    const spies = ['load', 'atHand'].map((name) => vi.spyOn(Chunks.prototype, name))
    const page = []
    for await (const { key, versionId } of volume.objects.listVersions(options))
      if (page.push(versionId ?? key) === count) break
    const ids = new Set(spies.flatMap(({ mock }) => mock.calls.map(([{ id }]) => String(id))))
    vi.restoreAllMocks()
    // The versions fill over 60 chunks, and a range reads 8 ahead.
    expect(ids.size).toBeLessThan(20)
    return page
  }
  expect(await chunksFor({ after: 'deep/key', afterVersionId: puts[1000].versionId }, 1)).toEqual([puts[999].versionId])
  expect(await chunksFor({ delimiter: '/' }, 5)).toEqual(['deep/', expect.any(String)])
})

test("a node's upkeep applies the rules, to what they pick and to nothing else", async () => {
  const [volume] = await versioned('rules')
  const { objects, uploads } = volume
  for (const content of ['1', '2', '3', '4']) await objects.put('old/a', content)
  await objects.put('tagged', 'goes', { tags: { tmp: 'yes' } })
  await objects.put('untagged', 'stays', { tags: { tmp: 'no' } })
  await Promise.all([objects.put('size/small', 's'), objects.put('size/large', 'large'), objects.put('dated', 'd')])
  await volume.writeFile('young', 'y', { mtimeMs: 1000 })
  await objects.remove(['lone'])
  const [, left] = await Promise.all([uploads.begin('up/a'), uploads.begin('other')])
  await objects.setLifecycle([
    { id: 'old', prefix: 'old/', expireOldAfterMs: 1, keepOldVersions: 1 },
    { id: 'tagged', tags: { tmp: 'yes' }, expireAfterMs: 1 },
    { id: 'size', prefix: 'size/', largerThanBytes: 1, expireAfterMs: 1, expireOldAfterMs: 1 },
    { id: 'dated', prefix: 'dated', expireAtMs: DAY_MS },
    { id: 'later', expireAfterMs: DAY_MS, expireAtMs: Date.now() + DAY_MS },
    { id: 'off', disabled: true, expireAfterMs: 1 },
    { id: 'markers', prefix: 'lone', removeLoneMarkers: true },
    { id: 'uploads', prefix: 'up/', abortUploadsAfterMs: 1 },
  ])
  const say = vi.spyOn(ownSpacesOf(net.nodes[0]).host, 'say')
  async function afterUpkeep() {
    await new OwnVolumes(ownSpacesOf(net.nodes[0])).collectAll({}, (error) => expect.unreachable(error.message))
    return [(await shown(volume)).join(' '), await uploads.list()]
  }
  const rest = 'dated! dated=d old/a=4 old/a=3 size/large! size/small=s tagged! tagged=goes untagged=stays young=y'
  await expect.poll(afterUpkeep).toEqual([rest, [left]])
  const notices = say.mock.calls
    .filter(([notice]) => /^Lifecycle rules .* in the volume "rules"\.$/.test(notice))
    .join()
  const told = (noun) => [...notices.matchAll(`(\\d+) ${noun}`)].reduce((sum, [, count]) => sum + Number(count), 0)
  expect(['object', 'old version', 'unfinished upload'].map(told)).toEqual([3, 4, 1])
  say.mockRestore()
  await expect(objects.setLifecycle([{ id: 'typo', prefx: 'a', expireAfterMs: 1 }])).rejects.toThrow('"prefx"')
  await expect(objects.setLifecycle([{ id: 'long', prefix: 'a'.repeat(5000), expireAfterMs: 1 }])).rejects.toThrow(
    '4000 bytes',
  )
})

test('expiry spares an object that is put again at the same time', async () => {
  const volume = await net.nodes[0].volumes.create('replaced')
  const other = await net.nodes[1].volumes.open(volume.share({ write: true }))
  await volume.objects.setLifecycle([{ id: 'tmp', tags: { tmp: 'yes' }, expireAfterMs: 1 }])
  const keys = Array.from({ length: 20 }, (_, index) => `k${index + 10}`)
  await Promise.all([...keys, 'left'].map((key) => volume.objects.put(key, 'old', { tags: { tmp: 'yes' } })))
  async function replace() {
    for (const key of keys) await other.objects.put(key, 'new')
  }
  await Promise.all([
    replace(),
    expect.poll(async () => (await volume.objects.applyLifecycle()).objects).toBeGreaterThan(0),
  ])
  await volume.objects.applyLifecycle()
  expect(await shown(volume)).toEqual(keys.map((key) => `${key}=new`))
})

test('a rule for old versions spares a conflict copy', async () => {
  const volumes = await versioned('conflicted')
  const [volume] = volumes
  let round = 0
  async function race() {
    round++
    await Promise.all(volumes.map((each, node) => each.writeFile('notes', `${round} ${node}`)))
    return (await volume.readdir()).length
  }
  await expect.poll(race).toBeGreaterThan(1)
  const files = await volume.readdir()
  for (const content of ['old', 'new']) await volume.objects.put('other', content)
  await volume.objects.setLifecycle([{ id: 'old', expireOldAfterMs: 1 }])
  const afterExpiry = () => volume.objects.applyLifecycle().then(() => shown(volume, { prefix: 'other' }))
  await expect.poll(afterExpiry).toEqual(['other=new'])
  expect(await volume.readdir()).toEqual([...files, 'other'])
})
