// Whatever a thief removes, prunes or overwrites comes back within the trash period. The tests share one ring.
import { randomBytes } from 'node:crypto'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { decide } from '../../src/dhash/host/replacement-rule.ts'
import { BY_ENTRY } from '../../src/dhash/host/replacements.ts'
import { Author } from '../../src/records/author.ts'
import { AREAS } from '../../src/records/kind.ts'
import { pastOf } from '../../src/records/past.ts'
import { RecordStore } from '../../src/records/store.ts'
import { contextOf } from '../../src/records/versions.ts'
import { WHOLE_RING } from '../../src/ring/id.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { node, ownSpacesOf, sessionOf, testnet, text, withSecret } from '../support/nodes.js'
import { logOf, moment, NOTHING, overwrite, valueOf } from '../support/undo.js'

const BIG = randomBytes(50_000)
let ring, owner, laptop

beforeAll(async () => {
  ring = await createTestnet(3)
  ;[owner, laptop] = ring.nodes
  await laptop.spaces.recover(await owner.spaces.secret())
})
afterAll(() => ring.stop())

const storeOf = (keys, via = laptop) => new RecordStore(sessionOf(via).dhash, new Author(keys, randomBytes))
/** A space or a volume, as the holder of a write token has it. */
const spaceStore = async (space) => storeOf(ownSpacesOf(laptop).openVolume(space.share({ write: true })).keys)

async function filled(name, by = owner) {
  const volume = await by.volumes.create(name)
  await volume.writeFile('big', BIG)
  await volume.writeFile('note', 'first')
  await volume.writeFile('note', 'second')
  return volume
}

async function expectFilled(name, by = owner) {
  const volume = await by.volumes.open(name)
  expect(await volume.readFile('note', 'utf8')).toBe('second')
  expect(BIG.equals(await volume.readFile('big'))).toBe(true)
  return volume
}

describe('undelete', () => {
  test('a removed volume comes back with its id and its history, again and again', async () => {
    const volume = await filled('photos')
    const log = await logOf(volume)
    for (let round = 0; round < 2; round++) {
      await laptop.volumes.remove('photos')
      expect(await owner.volumes.list()).toEqual([])
      expect(await owner.volumes.undelete(' PHOTOS ')).toMatchObject({
        id: volume.id,
        name: 'photos',
        volume: { entries: 2 },
        lostSnapshots: 0,
      })
      expect(await logOf(await expectFilled('photos', laptop))).toEqual(expect.arrayContaining(log))
    }
    await expect(owner.volumes.undelete('photos')).rejects.toThrow(/has not been removed/)
    await expect(owner.volumes.undelete('fotos')).rejects.toThrow(/removed no volume named "fotos"/)
  })

  test('files that were deleted and then pruned can be restored', async () => {
    const [good] = await logOf(await filled('pruned'))
    const stolen = await laptop.volumes.open('pruned')
    await stolen.rm('big')
    await stolen.writeFile('note', 'ransom')
    const { snapshots } = await stolen.prune()
    const result = await owner.volumes.undelete('pruned')
    expect([result.snapshots, result.volume]).toEqual([snapshots, undefined])
    await (await owner.volumes.open('pruned')).restore(good)
    await expectFilled('pruned')
  })

  test.for([
    ['an empty', new Uint8Array(0)],
    ['an undecodable', Uint8Array.of(255, 255, 255)],
  ])('%s root is undone, however often it was written', async ([name, root]) => {
    const volume = await filled(name)
    for (let round = 0; round < 30; round++) await overwrite(await spaceStore(volume), AREAS.table, 'volume/', root)
    await expect(owner.volumes.open(name)).rejects.toThrow(/lost the root|malformed/)
    expect(await owner.volumes.undelete(name)).toMatchObject({ volume: { entries: 2 }, snapshots: 4 })
    await (await expectFilled(name)).writeFile('more', 'works')
  })

  test('a volume comes back from a broken root that stands beside its own, and from deletion as a bucket', async () => {
    const volume = await filled('bucket')
    const store = await spaceStore(volume)
    const draft = { value: Uint8Array.of(255), context: contextOf([]), ttlMs: Infinity }
    await store.write(store.author.address(AREAS.table, 'volume/'), draft, { w: 3 })
    await owner.volumes.undelete('bucket')
    await expectFilled('bucket')

    const [full] = await logOf(volume)
    for (const path of ['big', 'note']) await volume.rm(path)
    await laptop.volumes.remove('bucket', { ifEmpty: true })
    expect(await owner.volumes.undelete('bucket')).toMatchObject({ id: volume.id, volume: { entries: 0 } })
    await volume.restore(full)
    await expectFilled('bucket')
  })

  test('a volume comes back though its row of the list was overwritten', async () => {
    const { id } = await filled('unlisted')
    await overwrite(
      storeOf(ownSpacesOf(laptop).lists.keychain.home.keys),
      AREAS.user,
      'volume/unlisted',
      Uint8Array.of(0),
    )
    expect(await owner.volumes.undelete('unlisted')).toMatchObject({ id, volume: { entries: 2 } })
    await expectFilled('unlisted')
  })

  test('if the name has been taken since, the volume comes back under another', async () => {
    const { id } = await filled('taken')
    await laptop.volumes.remove('taken')
    const newer = await laptop.volumes.create('taken')
    await expect(owner.volumes.undelete('taken')).rejects.toThrow(/the option "as"/)
    await expect(owner.volumes.undelete('taken', { as: 'Taken' })).rejects.toThrow(/Pick another name/)
    expect(await owner.volumes.undelete('taken', { as: 'Older' })).toMatchObject({ id, name: 'Older' })
    await expectFilled('older')
    expect((await owner.volumes.open('taken')).id).toBe(newer.id)
    await expect(owner.volumes.undelete('taken', { as: 'twice' })).rejects.toThrow(/removed no volume/)
  })

  test('what has come back outlasts the trash, and what has been emptied is refused', async () => {
    const [lone] = (await testnet(1)).nodes
    for (const name of ['kept', 'gone', 'hollow']) await filled(name, lone)
    for (const name of ['kept', 'gone']) await lone.volumes.remove(name)
    await lone.volumes.undelete('kept')
    await lone.gc()
    await expectFilled('kept', lone)
    await expect(lone.volumes.undelete('gone')).rejects.toThrow(/Nothing is left/)

    await lone.volumes.remove('hollow')
    const { holdings } = sessionOf(lone).replicator
    for (const { key } of await holdings.list(WHOLE_RING, undefined, 1000))
      if (key.endsWith('00')) await holdings.rewrite(key, () => undefined)
    await expect(lone.volumes.undelete('hollow')).rejects.toThrow(/blocks have been freed/)
  })
})

describe('rollback', () => {
  test('records, tables and pins go back to before a theft, and that can be undone', async () => {
    const space = await owner.spaces.create('app')
    for (const key of ['changed', 'deleted', 'same', 'was deleted']) await space.records.put(key, 'mine')
    await space.records.delete('was deleted')
    const [table, list] = [await space.tables.open('rows'), await space.tables.openList('log')]
    await table.put('big', BIG)
    await list.append('one')
    const cid = await space.files.add(randomBytes(2000))
    const before = await moment()

    const stolen = await laptop.spaces.open('app')
    for (let round = 0; round < 20; round++) await stolen.records.put('changed', 'theirs')
    await stolen.records.delete('deleted')
    for (const key of ['new', 'was deleted']) await stolen.records.put(key, 'theirs')
    await (await stolen.tables.open('rows')).destroy()
    await (await stolen.tables.open('their table')).put('a', 'b')
    await stolen.pins.remove((await stolen.pins.list()).find((pin) => pin.cid === cid.toString()))
    await stolen.files.add('their file')
    const after = await moment()
    await overwrite(await spaceStore(space), AREAS.table, 'list/log', Uint8Array.of(255))

    const counts = { ...NOTHING, records: 4, tables: 3, pins: 2 }
    expect(await space.rollback(before, { dryRun: true })).toEqual(counts)
    expect(await valueOf(space, 'new')).toBe('theirs')
    expect(await space.rollback(before)).toEqual(counts)
    const records = await Array.fromAsync(space.records.list(), ({ key, value }) => `${key}: ${text(value)}`)
    expect(records.sort()).toEqual(['changed: mine', 'deleted: mine', 'same: mine'])
    expect(BIG.equals(await table.get('big'))).toBe(true)
    expect((await list.slice()).map(text)).toEqual(['one'])
    expect(await (await space.tables.open('their table')).count()).toBe(0)
    const pins = await space.pins.list()
    expect(pins.flatMap((pin) => pin.cid ?? [])).toEqual([cid.toString()])
    expect(pins.map(({ name }) => name)).toContain('(the table rows)')
    expect(await space.rollback(before)).toEqual(NOTHING)

    await space.rollback(after)
    expect([await valueOf(space, 'changed'), await valueOf(space, 'deleted')]).toEqual(['theirs', undefined])
    expect(await table.count()).toBe(0)
  })

  test('a backdated overwrite is undone too', async () => {
    const space = await owner.spaces.create('backdated')
    await space.records.put('key', 'mine', { w: 3 })
    const before = await moment()
    const store = await spaceStore(space)
    const clock = Object.create(store.dhash.clock, { wallMs: { value: () => before - 3_600_000 } })
    const backdating = new RecordStore(Object.create(store.dhash, { clock: { value: clock } }), store.author)
    await overwrite(backdating, AREAS.user, 'key', Buffer.from('theirs'))
    await space.rollback(before)
    expect(await valueOf(space, 'key')).toBe('mine')
  })

  test('a busy writer costs little, and a state that was not kept is reported', async () => {
    const space = await owner.spaces.create('busy')
    for (let count = 0; count < 30; count++) await space.records.put('key', `${count}`, { w: 3 })
    const unkept = await moment()
    await space.records.put('key', 'last')
    const store = await spaceStore(space)
    const { all } = await pastOf(store, store.author.address(AREAS.user, 'key').id, { what: 'key' })
    // A slot may have ended meanwhile.
    expect(all.length).toBeLessThanOrEqual(9)
    expect(await space.rollback(unkept, { dryRun: true })).toMatchObject({ records: 1, approximate: 1 })
  })

  test('the shared space can be rolled back, and bad times and readers are refused', async () => {
    await owner.records.put('shared', 'before')
    const before = await moment()
    await owner.records.put('shared', 'after')
    expect(await laptop.rollback(before)).toEqual({ ...NOTHING, records: 1 })
    expect(await valueOf(owner, 'shared')).toBe('before')
    await expect(owner.rollback('2h')).rejects.toThrow(/number of milliseconds/)
    await expect(owner.rollback(Date.now() + 60_000)).rejects.toThrow(/future/)
    await expect(owner.rollback(before / 1000)).rejects.toThrow(/30 days ago/)
    const reader = await laptop.spaces.open((await owner.spaces.create('read')).share())
    await expect(reader.rollback(before)).rejects.toMatchObject({ name: 'NotAuthorizedError' })
  })

  test('after the trash period, a record stays as it is and is reported', async () => {
    const [lone] = (await testnet(1, { trashMs: 300 })).nodes
    await lone.records.put('key', 'old')
    const before = await moment()
    await lone.records.put('key', 'new')
    await expect.poll(() => lone.rollback(before, { dryRun: true })).toEqual({ ...NOTHING, lost: 1 })
    await lone.rollback(before)
    expect(await valueOf(lone, 'key')).toBe('new')
  })
})

describe('what holders keep', () => {
  const guestOf = async (invite) => withSecret(await node({ invite, listen: [] }))
  async function fillQuota({ records }) {
    for (const bytes of [900_000, 100_000, 5000]) {
      const fill = async () => {
        for (let count = 0; ; count++) await records.put(`${bytes} ${count}`, randomBytes(bytes))
      }
      await expect(fill()).rejects.toThrow(/quota/)
    }
  }

  test("a guest at its quota frees nothing of another guest's, and nothing of the owner's", async () => {
    const [host] = (await testnet(1)).nodes
    const invite = await host.invite({ role: 'guest', quotaBytes: 500_000 })
    const [alice, eve] = [await guestOf(invite), await guestOf(invite)]
    await (await alice.spaces.create('removed')).records.put('key', 'precious')
    await alice.spaces.remove('removed')
    const space = await host.spaces.create('shared')
    const shared = await eve.spaces.open(space.share({ write: true }))
    await shared.records.put('key', 'theirs')
    await space.records.put('key', BIG)
    const before = await moment()
    await fillQuota(shared)
    await shared.records.put('key', 'vandal')
    await expect(shared.records.put('more', randomBytes(900_000))).rejects.toThrow(/quota/)
    await space.rollback(before)
    expect(BIG.equals((await space.records.get('key')).value)).toBe(true)
    await alice.spaces.undelete('removed')
    expect(await valueOf(await alice.spaces.open('removed'), 'key')).toBe('precious')
  })

  test.for(['guest', 'writer'])("a %s's own removed records give way to its blocks in another space", async (role) => {
    const [host] = (await testnet(1)).nodes
    const { spaces } = await guestOf(await host.invite({ role, quotaBytes: 500_000 }))
    await (await spaces.create('old')).records.put('key', randomBytes(200_000))
    await spaces.remove('old')
    expect((await host.status()).storedBytes).toBeGreaterThan(200_000)
    await (await spaces.create('new')).blocks.put(randomBytes(400_000))
    expect((await host.status()).storedBytes).toBeLessThan(500_000)
  })

  test('a write that could never fit frees nothing, and a busy record is not listed for each write', async () => {
    const [host] = (await testnet(1)).nodes
    const space = await (await guestOf(await host.invite({ role: 'guest', quotaBytes: 500_000 }))).spaces.create('own')
    await space.records.put('key', 'old')
    const before = await moment()
    const find = vi.spyOn(sessionOf(host).replicator.holdings.engine, 'find')
    for (let count = 0; count < 10; count++) {
      await space.records.delete('key')
      await space.records.put('key', 'new')
    }
    expect(find.mock.calls.filter(([prefix]) => prefix.startsWith(BY_ENTRY))).toEqual([])
    await expect(space.records.put('big', randomBytes(900_000))).rejects.toThrow(/quota/)
    await space.rollback(before)
    expect(await valueOf(space, 'key')).toBe('old')
  })

  test("it stays within a guest's quota, gives way to live data, and is not shown to a guest", async () => {
    const [host] = (await testnet(1)).nodes
    const guest = await node({ invite: await host.invite({ role: 'guest', quotaBytes: 500_000 }), listen: [] })
    const { records } = await (await withSecret(guest)).spaces.create('mine')
    for (let round = 0; round < 20; round++) {
      await records.put(`key ${round}`, randomBytes(100_000))
      await records.delete(`key ${round}`)
      expect((await host.status()).storedBytes).toBeLessThan(510_000)
    }
    for (let round = 0; round < 4; round++) await records.put(`live ${round}`, randomBytes(100_000))
    const shared = storeOf(await sessionOf(host).sharedKeys(), guest)
    const prefix = `01${Buffer.from(shared.author.keys.publicKey).toString('hex')}`
    await expect(shared.dhash.replaced(prefix).next()).rejects.toThrow(/guest cannot use the shared space/)
  })

  test('no flood of writes pushes out the first versions of a slot, and all stay within a bound', () => {
    let kept = []
    for (let write = 0; write < 5000; write++) {
      const state = { slot: Math.floor(write / 30), bytes: 2 ** 20, writtenAtMs: write, stoodMs: 0, signer: 'one' }
      const verdict = decide(kept, state, ['newcomer', 'other', 'self'][write % 3], 'grant')
      if (verdict !== undefined)
        kept = [...kept.filter((each) => !verdict.evicted.includes(each)), { ...state, write, reason: verdict.reason }]
    }
    expect(kept[0].write).toBe(0)
    expect(kept.length).toBeLessThanOrEqual(7 * 16 + 8 + 4)
  })
})
