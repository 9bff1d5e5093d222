// Announcements on a simulated ring, where months pass at once and round trips are known.
import { generateKeyPair } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'
import { expect, test, vi } from 'vitest'
import { cidOf } from '../../src/blocks/cid.ts'
import { TooLargeError } from '../../src/errors.ts'
import { DAY_MS, MINUTE_MS } from '../../src/limits.ts'
import { sealAnnouncement } from '../../src/providers/announcement.ts'
import { addressOf, Board } from '../../src/providers/board.ts'
import { Ranking } from '../../src/providers/ranking.ts'
import { Renewer } from '../../src/providers/renewer.ts'
import { Author } from '../../src/records/author.ts'
import { openRecord, recordKey } from '../../src/records/kind.ts'
import { RecordStore } from '../../src/records/store.ts'
import { NOTHING_SEEN } from '../../src/records/versions.ts'
import { fromHex } from '../../src/ring/hash.ts'
import { keyAt } from '../../src/sim/lookups/deployment.ts'
import { Timeline } from '../../src/sim/timeline.ts'
import { World } from '../../src/sim/world.ts'
import { sleep } from '../../src/time/bell.ts'

const [cid, otherCid] = [0, 1].map((index) => cidOf(0x55, keyAt(1, index)))
const ADDRESSES = [Uint8Array.of(4, 127, 0, 0, 1, 6, 0, 80)]

async function ring() {
  const world = new World(1, { positions: 1 })
  await world.populate(3)
  const { timeline, machines } = world
  const finish = (promise) => timeline.finish(promise, MINUTE_MS)
  const store = await finish(machines[0].process.withStore(undefined, async (entered) => entered))
  const reader = new Board(await identity())
  return {
    store,
    finish,
    /** A provider that has restarted has forgotten its actor, which is the worst case for a record's size. */
    restarted: () => new RecordStore(store.dhash, new Author(store.author.keys, store.author.randomBytes)),
    skip: async (ms) => {
      for (const machine of machines) machine.skewMs += ms
      await finish(Promise.all(machines.map(async ({ process }) => process.time.clock.synced())))
    },
    listed: async (of = cid) => (await finish(reader.list(store, of))).map(({ peer }) => peer.toString()),
    state: async () =>
      (await finish(store.dhash.getState(recordKey(addressOf(store, cid).id), { what: 'it', r: 3 }))).state,
  }
}

async function identity() {
  const privateKey = await generateKeyPair('Ed25519')
  const peerId = peerIdFromPrivateKey(privateKey)
  return { privateKey, peerId, name: peerId.toString() }
}

test('an announcement expires, and a later one takes its place', async () => {
  const { store, finish, skip, listed } = await ring()
  const [brief, lasting] = [await identity(), await identity()]
  await finish(new Board(brief).announce(store, cid, ADDRESSES, { ttlMs: 3 * DAY_MS }))
  await finish(new Board(brief).announce(store, cid, ADDRESSES, { ttlMs: MINUTE_MS }))
  await finish(new Board(lasting).announce(store, cid, ADDRESSES))
  expect(await listed()).toEqual([lasting.name, brief.name])
  await skip(MINUTE_MS)
  expect(await listed()).toEqual([lasting.name])
  await skip(DAY_MS)
  expect(await listed()).toEqual([])
})

test('a crowd of providers that announce again for half a year leaves the record no larger', async () => {
  const { finish, restarted, skip, listed, state } = await ring()
  const crowd = await Promise.all(Array.from({ length: 60 }, identity))
  // One board checks each signature once. Only who it speaks for changes.
  const self = {}
  const board = new Board(self)
  const options = { ttlMs: 7 * DAY_MS }
  await finish(Promise.all(crowd.map((peer) => new Board(peer).announce(restarted(), cid, ADDRESSES, options))))
  expect(openRecord(await state()).versions).toHaveLength(60)
  expect(await listed()).toHaveLength(32)

  // More writes than a context has actors: first a stream that keeps the list full, and then a trickle.
  for (let turn = 0; turn < 300; turn++) {
    Object.assign(self, crowd[turn % crowd.length])
    await skip(turn < 90 ? DAY_MS / 8 : 0.8 * DAY_MS)
    await finish(board.announce(restarted(), cid, ADDRESSES, options))
    if (turn % 30 !== 29) continue
    const bytes = await state()
    expect(openRecord(bytes).versions).toHaveLength(turn < 90 ? 32 : 9)
    expect(bytes.length).toBeLessThan(turn < 90 ? 24_000 : 8000)
    expect((await listed())[0]).toBe(self.name)
  }
})

test('an announcer that meets a full record reads it again, but not for ever', async () => {
  const { store, finish, listed } = await ring()
  const peer = await identity()
  const write = vi.spyOn(store, 'write').mockRejectedValueOnce(new TooLargeError('full'))
  await finish(new Board(peer).announce(store, cid, ADDRESSES))
  expect(await listed()).toEqual([peer.name])
  write.mockRejectedValue(new TooLargeError('full'))
  await expect(finish(new Board(peer).announce(store, cid, ADDRESSES))).rejects.toThrow('full')
})

test("a withdrawal does not take a stale holder's word that there is nothing to withdraw", async () => {
  const { store, finish, listed, state } = await ring()
  const [staying, leaving] = [await identity(), await identity()]
  await finish(new Board(staying).announce(store, cid, ADDRESSES))
  const stale = await state()
  await finish(new Board(leaving).announce(store, cid, ADDRESSES))
  vi.spyOn(store.dhash, 'getState').mockResolvedValueOnce({ state: stale })
  await finish(new Board(leaving).withdraw(store, cid))
  expect(await listed()).toEqual([staying.name])
})

test("a writer cannot announce in another's name, move or prolong its announcement, or stay for ever", async () => {
  const { store, finish, listed, state } = await ring()
  const [victim, forger, honest] = [await identity(), await identity(), await identity()]
  const address = addressOf(store, cid)
  const now = Math.floor(store.wallMs())
  const fields = { record: fromHex(address.id), addresses: ADDRESSES, announcedAtMs: now, expiresAtMs: now + DAY_MS }
  const posing = { publicKey: victim.privateKey.publicKey, sign: (bytes) => forger.privateKey.sign(bytes) }
  const values = await Promise.all([
    sealAnnouncement(posing, fields),
    sealAnnouncement(victim.privateKey, { ...fields, record: fromHex(addressOf(store, otherCid).id) }),
    sealAnnouncement(victim.privateKey, { ...fields, expiresAtMs: now - 1 }),
    sealAnnouncement(forger.privateKey, { ...fields, expiresAtMs: now + 100 * DAY_MS }),
    Promise.resolve(Uint8Array.of(1, 2, 3)),
    sealAnnouncement(honest.privateKey, fields),
  ])
  for (const value of values) await finish(store.write(address, { value, context: NOTHING_SEEN, ttlMs: Infinity }, {}))
  expect(await listed()).toEqual([honest.name])

  await finish(new Board(victim).announce(store, cid, ADDRESSES))
  expect(openRecord(await state()).versions).toHaveLength(2)
})

test('providers are ranked by round trip within a second, with a bound on dials', async () => {
  const timeline = new Timeline(1)
  const tripsMs = { far: 300, late: 4000, near: 20, dead: undefined }
  const probed = []
  const ranking = new Ranking('self', timeline, {
    isConnected: () => false,
    async roundTripMs({ peer }) {
      probed.push(peer)
      await sleep(timeline, tripsMs[peer] ?? 1)
      return tripsMs[peer] ?? Promise.reject(new Error('refused'))
    },
  })
  const rank = async (peers) =>
    (await timeline.finish(ranking.rank(peers.map((peer) => ({ peer }))), 1000)).map((ranked) => [
      ranked.peer,
      ranked.roundTripMs,
    ])
  const peers = ['dead', 'late', 'far', 'near', 'self']
  const expected = { self: 0, near: 20, far: 300, late: undefined, dead: undefined }
  expect(await rank(peers)).toEqual(Object.entries(expected))
  await timeline.run(4000)
  expect(await rank(peers)).toEqual(Object.entries({ ...expected, late: 4000 }))
  expect(probed.splice(0)).toHaveLength(4)

  await rank(Array.from({ length: 32 }, (_, index) => `stranger ${index}`))
  expect(probed).toHaveLength(16)
})

test('what is provided is announced again at half time, after a move and after an outage, until cancelled', async () => {
  const clock = new Timeline(1)
  const stopper = new AbortController()
  const node = { place: 'here', down: false }
  const announced = []
  const renewer = new Renewer({
    clock,
    onError: () => undefined,
    stopping: stopper.signal,
    whereabouts: () => node.place,
    announce: async (cid) => (node.down ? Promise.reject(new Error('down')) : announced.push(cid)),
  })
  const after = async (ms) => (await clock.run(ms), announced.splice(0))
  await renewer.provide(cid)
  expect(await after(0.49 * DAY_MS)).toEqual([cid])
  expect(await after(0.02 * DAY_MS)).toEqual([cid])

  Object.assign(node, { place: 'there', down: true })
  await expect(renewer.provide(otherCid)).rejects.toThrow('down')
  expect(await after(5 * MINUTE_MS)).toEqual([])
  node.down = false
  expect(await after(5 * MINUTE_MS)).toEqual([cid])

  renewer.cancel(cid)
  await renewer.provide(otherCid)
  expect(await after(0.6 * DAY_MS)).toEqual([otherCid, otherCid])
  stopper.abort()
  expect(await after(DAY_MS)).toEqual([])
})

test('a CID stays provided when one of two calls for it fails', async () => {
  const clock = new Timeline(1)
  const announced = []
  const renewer = new Renewer({
    clock,
    onError: () => undefined,
    stopping: new AbortController().signal,
    whereabouts: () => 'here',
    announce: (cid, signal) => sleep(clock, 100, signal).then(() => announced.push(cid)),
  })
  const calls = Promise.allSettled([renewer.provide(cid, AbortSignal.abort()), renewer.provide(cid)])
  expect((await clock.finish(calls, MINUTE_MS)).map(({ status }) => status)).toEqual(['rejected', 'fulfilled'])
  await clock.run(0.6 * DAY_MS)
  expect(announced).toEqual([cid, cid])
})
