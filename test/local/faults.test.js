import { randomBytes } from 'node:crypto'
import { cpSync } from 'node:fs'
import { afterEach, expect, test, vi } from 'vitest'
import { ChangeFeeds, MAX_FEEDS } from '../../src/dhash/host/change-feeds.ts'
import { CHANGES } from '../../src/dhash/methods.ts'
import { QuotaExceededError, UnavailableError } from '../../src/errors.ts'
import { Intake } from '../../src/local/intake.ts'
import { LIST_MS } from '../../src/local/limits.ts'
import { LocalSpace } from '../../src/local/local-space.ts'
import { Outbox } from '../../src/local/outbox.ts'
import { Replica } from '../../src/local/replica.ts'
import { recordLabel } from '../../src/records/kind.ts'
import { fromHex } from '../../src/ring/hash.ts'
import { systemClock } from '../../src/time/clock.ts'
import { folder, node, sessionOf, testnet } from '../support/nodes.js'

const LOCAL = { local: true }
const TEXT = { codec: 'text' }

afterEach(() => vi.restoreAllMocks())

async function sharedWithLaptop() {
  const ring = await testnet(1)
  const [[owner], laptop] = [ring.nodes, await ring.client()]
  const theirs = await owner.spaces.create('work')
  const token = theirs.share({ write: true })
  return { ring, owner, laptop, theirs, token, space: await laptop.spaces.open(token, LOCAL) }
}

/** Has the owner write until the laptop has run so many more exchanges. */
async function keepBusy(theirs, exchanges) {
  const runs = vi.spyOn(LocalSpace.prototype, 'exchange')
  const write = () => theirs.records.put('busy', 'x').then(() => runs.mock.calls.length)
  await expect.poll(write, { interval: 20, timeout: 20_000 }).toBeGreaterThan(exchanges)
}

test('a writer who is left with a read token keeps its unsent writes', async () => {
  const { ring, laptop, theirs, token, space } = await sharedWithLaptop()
  ring.partition([laptop])
  await space.records.put('draft', 'hours of work')
  await (await space.tables.open('rows', TEXT)).put('row', 'more')
  await theirs.unshare(token)
  ring.heal()
  await expect(space.synced()).rejects.toThrow(/revoked/)

  const reading = await laptop.spaces.open(theirs.share(), LOCAL)
  expect((await reading.records.get('draft', TEXT))?.value).toBe('hours of work')
  await expect(reading.synced()).rejects.toThrow(/read token/)
  await (await laptop.spaces.open(theirs.share({ write: true }), LOCAL)).synced()
  expect((await theirs.records.get('draft', TEXT)).value).toBe('hours of work')
  expect(await (await theirs.tables.open('rows', TEXT)).get('row')).toBe('more')
  await reading.synced()
})

test('a list that turns out to be incomplete brings back nothing that was deleted', async () => {
  const { ring, laptop, theirs, space } = await sharedWithLaptop()
  const { dhash } = sessionOf(laptop)
  const token = theirs.share({ write: true })
  const leaver = await (await ring.client()).spaces.open(token)
  await theirs.records.put('key', 'old')
  const stale = await Array.fromAsync(dhash.scan(recordLabel(fromHex(theirs.id), Uint8Array.of(0))))
  await leaver.records.delete('key')
  await theirs.unshare(token)
  await space.synced()
  expect(stale).toHaveLength(1)

  const scan = vi.spyOn(dhash, 'scan').mockImplementation(async function* () {
    yield* stale
    throw new UnavailableError('The list may be incomplete.')
  })
  const synced = space.synced()
  await expect.poll(async () => (await space.local.status()).online).toBe(false)
  expect(await space.records.get('key')).toBeUndefined()
  scan.mockRestore()
  await synced
})

test('a name that was removed and made again stands for the new space or volume', async () => {
  const [owner] = (await testnet(1)).nodes
  await owner.spaces.create('notes', LOCAL)
  await owner.spaces.remove('notes')
  const space = await owner.spaces.create('notes', LOCAL)
  expect(space.id).toBe((await owner.spaces.open('notes')).id)

  await owner.volumes.create('files', LOCAL)
  await owner.volumes.remove('files')
  const volume = await owner.volumes.create('files', LOCAL)
  expect(volume.id).toBe((await owner.volumes.open('files')).id)
})

test('so does one that another device has removed and made again', async () => {
  const ring = await testnet(1)
  const [[owner], laptop] = [ring.nodes, await ring.client()]
  await laptop.spaces.recover(await owner.spaces.secret())
  const old = await laptop.volumes.create('files', LOCAL)
  await owner.volumes.remove('files')
  await old.synced().catch(() => undefined)
  await (await owner.volumes.create('files')).writeFile('new', 'x')
  expect(await (await laptop.volumes.open('files', LOCAL)).readdir()).toEqual(['new'])
})

test('an undeleted space takes writes again, though something else still fails', async () => {
  const [owner] = (await testnet(1)).nodes
  const space = await owner.spaces.create('work', LOCAL)
  await owner.spaces.remove('work')
  await expect(space.synced()).rejects.toThrow(/removed/)
  await owner.spaces.undelete('work')
  vi.spyOn(Intake.prototype, 'all').mockRejectedValue(new QuotaExceededError('No room.'))
  await expect(space.synced()).rejects.toThrow('No room.')
  expect(await space.records.put('key', 'x')).toMatchObject({ local: true })
})

test('a send that fails is not made again for each change in the ring', async () => {
  const { theirs, space } = await sharedWithLaptop()
  const sends = vi.spyOn(Outbox.prototype, 'send').mockRejectedValue(new QuotaExceededError('The ring is full.'))
  await space.records.put('key', 'x')
  await keepBusy(theirs, 20)
  expect(sends.mock.calls.length).toBeLessThan(12)
  sends.mockRestore()
  await space.synced()
  expect((await theirs.records.get('key', TEXT)).value).toBe('x')
})

test('what does not fit is not downloaded again for each change in the ring', async () => {
  const { theirs, space } = await sharedWithLaptop()
  const puts = vi.spyOn(Replica.prototype, 'putBlock').mockRejectedValue(new QuotaExceededError('No room.'))
  await (await theirs.tables.open('rows', TEXT)).put('row', 'x')
  await keepBusy(theirs, 20)
  expect(puts.mock.calls.length).toBeLessThan(8)
  expect(await space.local.status()).toMatchObject({ inStep: false, problem: { message: 'No room.' } })
  puts.mockRestore()
  await space.synced()
  expect(await (await space.tables.open('rows', TEXT)).get('row')).toBe('x')
})

test('a host that joins later is followed too', async () => {
  const { ring, laptop, theirs } = await sharedWithLaptop()
  const calls = vi.spyOn(sessionOf(laptop).dhash.parts.peers, 'call')
  const newcomer = (await ring.add()).libp2p.peerId.toString()
  vi.spyOn(LIST_MS, 'unheard', 'get').mockReturnValue(0)
  const isFollowed = async () => {
    await theirs.records.put('key', 'x')
    return calls.mock.calls.some(([{ host }, method]) => method === CHANGES && host === newcomer)
  }
  await expect.poll(isFollowed, { timeout: 15_000 }).toBe(true)
})

test('a write that two copies of a folder both date anew reaches the ring once', async () => {
  const ring = await testnet(1)
  const options = { dataDir: folder(), invite: await ring.nodes[0].invite({ role: 'writer' }), listen: [] }
  const laptop = await node(options)
  const { records } = await laptop.spaces.create('mine', LOCAL)
  await ring.kill(ring.nodes[0])
  vi.spyOn(sessionOf(laptop).clock, 'wallMs').mockImplementation(() => Date.now() - 600_000)
  await records.put('key', 'x', { ttlMs: 3_600_000 })
  await laptop.stop()
  const copy = folder()
  cpSync(options.dataDir, copy, { recursive: true })
  await ring.restart(ring.nodes[0])
  for (const dataDir of [options.dataDir, copy]) {
    const each = await node({ ...options, dataDir })
    await (await each.spaces.open('mine', LOCAL)).synced()
    expect((await (await each.spaces.open('mine')).records.get('key')).versions).toHaveLength(1)
    await each.stop()
  }
})

test('asking a host about ever more spaces does not cost another caller its feed', async () => {
  let ask
  const feeds = new ChangeFeeds({
    clock: systemClock,
    peers: { handle: (_method, handler) => (ask = handler) },
    policy: { checkList: () => undefined },
    kinds: { of: () => ({ leastPrefixBytes: 33 }) },
  })
  const first = (prefix) => ask({ prefix, feed: 0, count: 0 })
  const prefix = randomBytes(33)
  const { feed, count } = await first(prefix)
  const held = ask({ prefix, feed, count })
  for (let other = 0; other < 20_000; other++) await first(randomBytes(33))
  expect((await first(prefix)).feed).toBe(feed)
  expect(feeds.feeds.size).toBe(MAX_FEEDS)
  feeds.stop()
  expect(await held).toMatchObject({ missed: false })
})
