import { randomBytes } from 'node:crypto'
import { afterAll, beforeAll, expect, test, vi } from 'vitest'
import { SpaceToken } from '../../src/access/pb/access.ts'
import { Chain } from '../../src/access/pb/authority.ts'
import { TOKEN } from '../../src/access/space-token.ts'
// Tokens are listed, expire and are revoked, and their holders can make a mess but destroy nothing. The tests share a ring.
import { READ_LOG } from '../../src/membership/log-methods.ts'
import { AREAS } from '../../src/records/kind.ts'
import { createTestnet } from '../../src/service/testnet.ts'
import { ownSpacesOf, sessionOf, text } from '../support/nodes.js'

const REFUSED = { name: 'NotAuthorizedError' }
const valueOf = async (space, key) => text((await space.records.get(key))?.value)
let ring, owner, ann, bob

beforeAll(async () => {
  ring = await createTestnet(3)
  owner = ring.nodes[0]
  ann = await ring.client()
  bob = await ring.client()
})
afterAll(() => ring.stop())

test('each share is a token of its own, and revoking one leaves the others, even those whose holders are off', async () => {
  const room = await owner.spaces.create('room')
  const [hers, his] = [room.share({ write: true, name: 'Ann' }), room.share({ write: true, name: 'Bob' })]
  const unopened = room.share()
  expect(new Set([hers, his, unopened]).size).toBe(3)
  expect(await room.shares()).toMatchObject([
    { name: 'Ann', write: true, state: 'valid' },
    { name: 'Bob', write: true, state: 'valid' },
    { name: '', write: false, state: 'valid' },
  ])
  const [anns, bobs] = [await ann.spaces.open(hers), await bob.spaces.open(his, { name: 'room' })]
  await bobs.records.put('hello', 'from Bob')
  await (await bobs.tables.open('rows')).put('row', 'from Bob')
  const file = await bobs.files.add('a file from Bob')
  const { keys, withStore } = ownSpacesOf(bob).openVolume(his)
  const author = await withStore(undefined, async (store) => store.author)

  expect(await room.unshare(' bob ')).toMatchObject({ name: 'Bob', state: 'revoked', unfinished: undefined })
  await anns.records.put('after', 'from Ann', { w: 3 })
  await expect(bobs.records.put('hello', 'again')).rejects.toThrow('The token has been revoked')
  await expect(bobs.records.get('after')).rejects.toThrow('The token has been revoked')
  await expect(ring.nodes[1].spaces.open(his)).rejects.toThrow('The token has been revoked')

  expect(await bob.spaces.list()).toMatchObject([{ name: 'room', writable: false, revoked: true }])

  // With altered code he can still fetch what is stored, and cannot open it. Holders refuse what he signs.
  const { id } = author.address(AREAS.user, 'after')
  const { versions } = await ownSpacesOf(owner)
    .openVolume(hers)
    .withStore(undefined, (store) => store.read(id, { what: 'it' }))
  expect(() => author.valueOf(id, versions[0])).toThrow(/do not open/)
  vi.spyOn(keys.guard, 'checkAccess').mockResolvedValue()
  vi.spyOn(keys.guard, 'prepareToSeal').mockResolvedValue()
  await expect(bobs.records.put('other', 'again')).rejects.toThrow('The token has been revoked')

  const late = await ring.nodes[2].spaces.open(unopened)
  expect([await valueOf(late, 'hello'), await valueOf(late, 'after')]).toEqual(['from Bob', 'from Ann'])
  expect(text(await (await late.tables.open('rows')).get('row'))).toBe('from Bob')
  expect(await late.files.check(file)).toMatchObject({ missing: 0 })
  expect((await room.shares()).filter(({ state }) => state === 'revoked')).toMatchObject([{ name: 'Bob' }])
})

test('a version says which user and device wrote it, whatever token was used', async () => {
  const board = await owner.spaces.create('board', { public: true })
  const token = board.share({ write: true })
  const authors = []
  for (const [key, writer] of Object.entries({ owner, ann, bob })) {
    await (writer === owner ? board : await writer.spaces.open(token)).records.put(key, 'hello')
    await writer.records.put(`shared ${key}`, 'hello')
    const [{ author }] = (await board.records.get(key)).versions
    expect(author.device).toBe((await writer.devices()).find(({ self }) => self).id)
    expect((await owner.records.get(`shared ${key}`)).versions[0].author).toEqual(author)
    authors.push(author.user)
  }
  expect(new Set(authors).size).toBe(3)
})

test('a token ends when it expires, and the owner then changes the key by itself', async () => {
  const space = await owner.spaces.create('brief')
  const held = await ann.spaces.open(space.share({ write: true, expiresInMs: 4000, name: 'brief' }))
  await held.records.put('key', 'in time')
  const { log } = sessionOf(ring.nodes[1]).access
  await expect.poll(() => log.space(space.id).cutOffs.size).toBe(1)
  expect(log.space(space.id).epochs).toHaveLength(1)
  await expect(held.records.put('key', 'too late')).rejects.toMatchObject(REFUSED)
  expect(await space.shares()).toMatchObject([{ state: 'expired' }])
  expect(await valueOf(space, 'key')).toBe('in time')
})

test("a write token destroys nothing: only the owner removes, prunes, revokes or ends another's pin", async () => {
  const [space, volume] = [await owner.spaces.create('kept'), await owner.volumes.create('kept')]
  await space.files.add("the owner's", { name: 'owner' })
  await (await space.tables.open('rows')).put('key', 'value')
  await volume.writeFile('file', 'first')
  const token = space.share({ write: true })
  const held = await ann.spaces.open(token, { name: 'kept' })
  const heldVolume = await ann.volumes.open(volume.share({ write: true }), { name: 'kept' })
  await held.files.add('her own', { name: 'ann' })
  const pin = async (name) => (await held.pins.list()).find((each) => each.name === name)

  await expect(held.pins.remove(await pin('owner'))).rejects.toThrow(/Only the owner/)
  await expect((await held.tables.open('rows')).destroy()).rejects.toThrow(/Only the owner/)
  await expect(heldVolume.prune()).rejects.toThrow(/Only the owner/)
  await expect(held.unshare(token)).rejects.toThrow(/Only the owner/)
  await expect(held.shares()).rejects.toThrow(/Only the owner/)
  await held.pins.remove(await pin('ann'))

  // Holders refuse it too, if altered code tries.
  const { keys } = ownSpacesOf(ann).openVolume(token)
  vi.spyOn(keys, 'mayDestroy', 'get').mockReturnValue(true)
  await expect(held.pins.remove(await pin('owner'))).rejects.toThrow(/Only a space's owner/)

  expect(await ann.spaces.remove('kept')).toEqual({ freed: false })
  await ann.volumes.remove('kept')
  expect((await space.pins.list()).map(({ name }) => name)).toContain('owner')
  expect(await volume.readFile('file', 'utf8')).toBe('first')
})

test('a removed space ends its tokens and gives its name up, and can be brought back', async () => {
  const space = await owner.spaces.create('gone')
  await space.records.put('key', 'value')
  await (await space.tables.open('rows')).put('key', 'row')
  const file = await space.files.add('a file')
  const held = await ann.spaces.open(space.share({ write: true }))

  expect(await owner.spaces.remove('Gone')).toEqual({ freed: true })
  expect((await owner.spaces.list()).map(({ name }) => name)).not.toContain('gone')
  expect(await space.pins.list()).toEqual([])
  await expect(held.records.put('key', 'again')).rejects.toThrow(/revoked/)
  await expect(space.records.put('key', 'again')).rejects.toThrow('has been removed')
  expect(() => space.share()).toThrow('has been removed')
  const next = await owner.spaces.create('gone')
  expect(next.id).not.toBe(space.id)
  expect(await valueOf(next, 'key')).toBeUndefined()

  await expect(owner.spaces.undelete('gone')).rejects.toThrow(/the option "as"/)
  await owner.spaces.undelete('gone', { as: 'back' })
  const back = await owner.spaces.open('back')
  expect([back.id, await valueOf(back, 'key')]).toEqual([space.id, 'value'])
  expect(text(await (await back.tables.open('rows')).get('key'))).toBe('row')
  expect((await back.pins.list()).map(({ cid }) => cid)).toContain(file.toString())
})

test('a token that is forged, or replayed in another space, is refused with the cause', async () => {
  const [space, other] = [await owner.spaces.create('guarded'), await owner.spaces.create('other')]
  const fields = (token) => SpaceToken.decode(TOKEN.parse(token))
  const real = fields(space.share({ expiresInMs: 60_000 }))
  const changed = (change) => {
    const chain = Chain.decode(real.chain)
    change(chain)
    return TOKEN.format(SpaceToken.encode({ ...real, chain: Chain.encode(chain) }))
  }
  const theirs = fields(other.share())
  await expect(ann.spaces.open(changed(({ links }) => (links.at(-1).expiresAtMs = 0)))).rejects.toThrow('is forged')
  await expect(ann.spaces.open(changed(({ links }) => (links.at(-1).kind = 2)))).rejects.toThrow('is forged')
  await expect(ann.spaces.open(changed((chain) => (chain.origin = Chain.decode(theirs.chain).origin)))).rejects.toThrow(
    'for another space',
  )
  await expect(ann.spaces.open(changed((chain) => (chain.links = [])))).rejects.toThrow('has no grant')
  await expect(space.unshare(other.share())).rejects.toThrow('for another space')
  await expect(space.unshare('nobody')).rejects.toThrow('No token has the name or id "nobody"')
  for (const write of [true, false]) space.share({ write, name: 'twin' })
  await expect(space.unshare('twin')).rejects.toThrow('2 tokens answer to "twin"')
  expect((await space.shares()).map(({ state }) => state)).toEqual(['valid', 'valid', 'valid'])
})

test('revoking a token takes as many calls for a volume of 2,000 files as for one of ten', async () => {
  async function callsToRevoke(files) {
    const volume = await owner.volumes.create(`${files} files`)
    const held = await ann.volumes.open(volume.share({ write: true, name: 'ann' }))
    await Promise.all(Array.from({ length: files }, (_, index) => held.writeFile(`file ${index}`, `${index}`)))
    const { dhash } = sessionOf(owner)
    const spies = ['put', 'get', 'getState', 'scan'].map((name) => vi.spyOn(dhash, name))
    await volume.unshare('ann')
    const calls = spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0)
    vi.restoreAllMocks()
    expect(await volume.readdir()).toHaveLength(files)
    return calls
  }
  const [few, many] = [await callsToRevoke(10), await callsToRevoke(2000)]
  expect(few).toBeGreaterThan(0)
  expect(many).toBeLessThanOrEqual(few + 4)
})

test('an epoch that gets about without its revocation is not given to the token that it was made to exclude', async () => {
  const space = await owner.spaces.create('torn')
  const token = space.share({ name: 'bob' })
  const held = await bob.spaces.open(token)
  const { exchange } = sessionOf(owner).access
  const publish = exchange.publish.bind(exchange)
  vi.spyOn(exchange, 'publish').mockImplementationOnce((statements) =>
    publish(statements.filter(({ kind }) => kind === 'epoch')),
  )
  await space.unshare('bob')
  await ownSpacesOf(owner)
    .lists.keychain.open((await ownSpacesOf(owner).find({ key: 'torn', suffix: '' })).token)
    .owner.settle()
  const { guard } = ownSpacesOf(bob).openVolume(token).keys
  await space.records.put('after', 'he may not', { w: 3 })
  await expect(guard.learnKeys()).rejects.toThrow('The token has been revoked')
  vi.spyOn(guard, 'checkAccess').mockResolvedValue()
  await guard.learnKeys()
  for (const call of ['learnKeys', 'checkNotAwaited']) vi.spyOn(guard, call).mockReturnValue()
  await expect(held.records.get('after')).rejects.toThrow(/do not open/)
})

test('a file that is being added when a token is revoked goes on under the new key', async () => {
  const space = await owner.spaces.create('streamed')
  const token = space.share()
  const held = await bob.spaces.open(token)
  const adding = await ann.spaces.open(space.share({ write: true }))
  const cid = await adding.files.add(
    (async function* () {
      yield randomBytes(2 ** 20)
      await space.unshare(token)
      yield randomBytes(10)
    })(),
  )
  const { guard } = ownSpacesOf(bob).openVolume(token).keys
  for (const call of ['checkAccess', 'learnKeys']) vi.spyOn(guard, call).mockResolvedValue()
  await expect(held.files.stat(cid)).rejects.toThrow(/do not open/)
  expect(await space.files.stat(cid)).toMatchObject({ sizeBytes: 2 ** 20 + 10 })
})

test('a removal that is cut short can be finished, and an undelete brings back what either try deleted', async () => {
  const space = await owner.spaces.create('halfway')
  const keys = Array.from({ length: 60 }, (_, index) => `key ${index}`)
  await Promise.all(keys.map((key) => space.records.put(key, 'value')))
  const { dhash } = sessionOf(owner)
  const put = dhash.put.bind(dhash)
  let left = 30
  vi.spyOn(dhash, 'put').mockImplementation((...given) =>
    left-- > 0 ? put(...given) : Promise.reject(new Error('cut short')),
  )
  await expect(owner.spaces.remove('halfway')).rejects.toThrow('cut short')
  vi.restoreAllMocks()

  expect(await owner.spaces.remove('halfway')).toEqual({ freed: true })
  expect(await Array.fromAsync(space.records.list())).toEqual([])
  await expect(owner.spaces.remove('halfway')).rejects.toThrow('You have no space named')
  expect(await owner.spaces.undelete('halfway')).toMatchObject({ records: 60, lost: 0 })
})

test('a client hears of a revocation though only the slowest host tells of it', async () => {
  const room = await owner.spaces.create('hushed')
  const token = room.share({ write: true })
  const anns = await ann.spaces.open(token)
  await anns.records.put('key', 'before')
  const { rpc } = sessionOf(ann)
  const call = rpc.call.bind(rpc)
  rpc.call = async (to, method, request) => {
    if (method !== READ_LOG) return call(to, method, request)
    if (to.host !== owner.libp2p.peerId.toString()) return { statements: [], seenAtMs: [], wantsBuckets: false }
    return call(to, method, request)
  }
  await room.unshare(token)
  const { exchange, log } = sessionOf(ann).access
  await exchange.follow(ownSpacesOf(ann).openVolume(token).guard.topics)
  rpc.call = call
  expect(log.space(room.id).revoked.size).toBe(1)
})

test('a write that is still on its way to the disks when its token is revoked is not acknowledged', async () => {
  const room = await owner.spaces.create('slow', { public: true })
  const token = room.share({ write: true })
  const anns = await ann.spaces.open(token)
  await room.shares()
  await ring.settled()
  const disks = Promise.withResolvers()
  const stalls = ring.nodes.map((host) => {
    const { holdings } = sessionOf(host).replicator
    const merge = holdings.merge.bind(holdings)
    return vi.spyOn(holdings, 'merge').mockImplementationOnce((...given) => disks.promise.then(() => merge(...given)))
  })
  const writing = anns.records.put('key', 'late')
  await expect.poll(() => stalls.every(({ mock }) => mock.calls.length > 0)).toBe(true)
  await room.unshare(token)
  disks.resolve()
  await expect(writing).rejects.toThrow('The token has been revoked')
  for (const stall of stalls) stall.mockRestore()
})
