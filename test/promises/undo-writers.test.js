// Nothing that another writer of a space does keeps its owner from taking it back. The tests share one ring.
import { randomBytes } from 'node:crypto'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { digestOf } from '../../src/dhash/entry.ts'
import { Author } from '../../src/records/author.ts'
import { AREAS, recordKey } from '../../src/records/kind.ts'
import { newWriter } from '../../src/records/past.ts'
import { RecordState } from '../../src/records/pb/records.ts'
import { RecordStore } from '../../src/records/store.ts'
import { contextOf } from '../../src/records/versions.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { ownSpacesOf, sessionOf, testnet, text, withSecret } from '../support/nodes.js'
import { logOf, moment, NOTHING, overwrite, valueOf } from '../support/undo.js'

let ring, owner, friend

beforeAll(async () => {
  ring = await createTestnet(3)
  ;[owner, friend] = ring.nodes
  await withSecret(friend)
})
afterAll(() => ring.stop())

const tokenStore = (token) =>
  new RecordStore(sessionOf(friend).dhash, new Author(ownSpacesOf(friend).openVolume(token).keys, randomBytes))

describe('rollback against a writer with altered code', () => {
  test('a table that has been given a period of history, as a volume has, goes back', async () => {
    const space = await owner.spaces.create('immune')
    const table = await space.tables.open('rows')
    await table.put('key', 'good')
    const before = await moment()
    await table.put('key', 'bad')
    const tables = await ownSpacesOf(friend)
      .openVolume(space.share({ write: true }))
      .tables()
    await tables
      .store('table', 'rows')
      .commit(undefined, async (draft) => draft.amend({ keepMs: 1e6, keepSetAtMs: draft.dot.atMs }), {})
    expect(await space.rollback(before)).toEqual({ ...NOTHING, tables: 1 })
    expect(text(await table.get('key'))).toBe('good')
  })

  test("no flood under new actors, or under the owner's, pushes out the owner's latest version", async () => {
    const space = await owner.spaces.create('flood')
    await space.records.put('key', 'old')
    const store = tokenStore(space.share({ write: true }))
    const write = (as = newWriter(store)) => overwrite(store, AREAS.user, 'key', Buffer.from('junk'), as)
    for (let count = 0; count < 9; count++) await write()
    for (let count = 0; count < 6; count++) await space.records.put('key', `mine ${count}`, { w: 3 })
    const before = await moment()
    const [{ dot }] = (await store.read(store.author.address(AREAS.user, 'key').id, { what: 'key' })).versions.filter(
      ({ value }) => value,
    )
    await write({ actor: dot.actor, counter: dot.counter + 1 })
    for (let count = 0; count < 26; count++) await write()
    expect(await space.rollback(before)).toEqual({ ...NOTHING, records: 1 })
    expect(await valueOf(space, 'key')).toBe('mine 5')
  })

  test('the last of a burst of writes is kept, though that same node overwrites it', async () => {
    const space = await owner.spaces.create('burst')
    for (let count = 1; count <= 7; count++) await space.records.put('key', `v${count}`, { w: 3 })
    const before = await moment()
    const clocks = ring.nodes.map((each) => sessionOf(each).dhash.clock)
    const later = clocks.map((clock) => vi.spyOn(clock, 'wallMs').mockImplementation(() => Date.now() + 4000))
    await space.records.put('key', 'theirs', { w: 3 }).finally(() => later.forEach((spy) => spy.mockRestore()))
    await space.rollback(before)
    expect(await valueOf(space, 'key')).toBe('v7')
  })

  test('what one host makes up with a revoked token is not written', async () => {
    const space = await owner.spaces.create('forged')
    const token = space.share({ write: true, name: 'friend' })
    const store = tokenStore(token)
    await space.records.put('key', 'mine', { w: 3 })
    const forgeries = []
    for (const [key, covers] of [
      ['key', true],
      ['key', false],
      ['absent', false],
    ]) {
      const { id, name } = store.author.address(AREAS.user, key)
      const context = contextOf(covers ? (await store.read(id, { what: key })).versions : [])
      const draft = { value: Buffer.from('forged'), context, ttlMs: Infinity, as: newWriter(store) }
      const { version } = await store.author.write(id, draft, store.dhash.clock, async (signed) => ({
        version: signed,
        context,
      }))
      const stateOf = (versions) => RecordState.encode({ space: store.author.keys.publicKey, name, versions })
      const state = stateOf([version])
      forgeries.push({
        key: recordKey(id),
        before: { state, digest: digestOf(recordKey(id), state) },
        after: stateOf([]),
      })
    }
    const before = await moment()
    await space.unshare('friend')
    for (const forgery of forgeries)
      await sessionOf(friend).replicator.holdings.replacements.keeping(forgery, async () => undefined)
    const given = sessionOf(owner).dhash.replaced(`01${space.id}`)
    expect(await Array.fromAsync(given, ({ id }) => recordKey(id))).toEqual(
      expect.arrayContaining(forgeries.map(({ key }) => key)),
    )
    expect(await space.rollback(before)).toEqual(NOTHING)
    expect((await space.records.get('key')).versions.map(({ value }) => text(value))).toEqual(['mine'])
  })

  test.for([1, 3])('what a revoked token had written comes back, in a ring with %i copies', async (replicas) => {
    const [mine, theirs] = replicas === 3 ? ring.nodes : (await testnet(2, { replicas })).nodes
    const space = await mine.spaces.create('revoked')
    const { records } = await (await withSecret(theirs)).spaces.open(space.share({ write: true, name: 'friend' }))
    await records.put('key', 'good')
    const before = await moment()
    for (let count = 0; count < 8; count++) await records.put('key', 'bad')
    await space.unshare('friend')
    await space.rollback(before)
    expect(await valueOf(space, 'key')).toBe('good')
  })
})

describe('authors', () => {
  const userOf = async (space, key) => (await space.records.get(key)).versions[0].author?.user

  test("what comes back is the owner's word only if the owner wrote it", async () => {
    const space = await owner.spaces.create('words')
    const shared = await friend.spaces.open(space.share({ write: true }))
    await shared.records.put('theirs', 'by the friend')
    await space.records.put('mine', 'by the owner')
    const user = await userOf(space, 'mine')
    const before = await moment()
    await shared.records.put('mine', 'by the owner')
    await space.records.delete('theirs')
    expect(await space.rollback(before)).toEqual({ ...NOTHING, records: 2 })
    expect(await space.rollback(before)).toEqual(NOTHING)
    await owner.spaces.remove('words')
    await owner.spaces.undelete('words')
    expect(await valueOf(space, 'theirs')).toBe('by the friend')
    expect([await userOf(space, 'mine'), await userOf(space, 'theirs')]).toEqual([user, undefined])
  })

  test('a row or a file that another has written again as it was gets its author back', async () => {
    const [space, volume] = [await owner.spaces.create('again'), await owner.volumes.create('again')]
    const table = await space.tables.open('rows')
    await table.put('key', 'same')
    await volume.writeFile('file', 'same', { mtimeMs: 1000 })
    const authors = async () => [(await table.getVersions('key'))[0].author, (await volume.stat('file')).author]
    const [first, [snapshot], before] = [await authors(), await logOf(volume), await moment()]
    await (await (await friend.spaces.open(space.share({ write: true }))).tables.open('rows')).put('key', 'same')
    await (await friend.volumes.open(volume.share({ write: true }))).writeFile('file', 'same', { mtimeMs: 1000 })
    for (const author of await authors()) expect(author.user).not.toBe(first[0].user)
    await space.rollback(before)
    await volume.restore(snapshot)
    expect(await authors()).toEqual(first)
    expect(await space.rollback(before)).toEqual(NOTHING)
  })
})
