import { createHash, randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { GET, KEEP } from '../../src/dhash/methods.ts'
import { CACHE_LEASE_MS } from '../../src/limits.ts'
import { World } from '../../src/sim/world.ts'
import { clientOf, testnet } from '../support/nodes.js'

const MINUTE_MS = 60_000

async function ringWithBlock() {
  const world = new World(1, { positions: 4 })
  const { timeline } = world
  await world.populate(30)
  const clients = [world.add({ client: true }), world.add({ client: true })]
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  const body = Buffer.alloc(50_000, 'hot')
  const key = `${createHash('sha256').update(body).digest('hex')}00`
  const { dhash } = clients[0].process
  await timeline.finish(dhash.put(key, { state: new Uint8Array(32), body }, { everyHolder: true }), MINUTE_MS)

  async function read(times, readers = clients) {
    for (let count = 0; count < times; count++) {
      const reader = readers[count % readers.length].process.dhash
      reader.parts.redirects.clear()
      expect(body.equals((await timeline.finish(reader.get(key, { what: 'it' }), MINUTE_MS)).body)).toBe(true)
    }
  }
  const caching = () => world.members().filter(({ process }) => process.dhashParts.cache.size > 0)
  return { world, timeline, clients, key, read, caching }
}

test('a hot block spreads past its holders, counts as no copy there, and falls back when it cools', async () => {
  const { world, timeline, clients, key, read, caching } = await ringWithBlock()
  await read(200)
  expect(caching().length).toBeGreaterThan(10)
  expect(await timeline.finish(clients[0].process.dhash.copies(key, { what: 'it' }), MINUTE_MS)).toBe(3)

  await timeline.run(2 * CACHE_LEASE_MS)
  expect(caching()).toEqual([])
  const servers = []
  world.network.onReply = (host, method) => method === GET && servers.push(host)
  await read(1)
  expect([...world.ledger.of(key).on]).toEqual(expect.arrayContaining(servers))
  expect(servers).toHaveLength(1)
})

test('one reader, however eager, makes nothing spread', async () => {
  const { clients, read, caching } = await ringWithBlock()
  await read(200, clients.slice(1))
  expect(caching()).toEqual([])
})

test('readers who are sent to caches that have died or gone bad still get the block', async () => {
  const { key, read, caching } = await ringWithBlock()
  await read(200)
  for (const [index, machine] of caching().entries()) {
    if (index % 2 === 0) machine.crash(false)
    else machine.process.dhashParts.cache.get(key).body.fill(0)
  }
  await read(30)
})

test('on real nodes, a crowd that reads one block is served by more hosts than hold it', async () => {
  const { nodes } = await testnet(8, { replicas: 1 })
  const bytes = randomBytes(200_000)
  const cid = await nodes[0].blocks.put(bytes)
  const readers = await Promise.all([1, 2, 3, 4].map(() => clientOf(nodes[0])))
  const sent = () => Promise.all(nodes.map(async (node) => (await node.status()).sentBytes))
  const readRounds = async (rounds) => {
    for (let round = 0; round < rounds; round++)
      for (const reader of readers) expect(bytes.equals(await reader.blocks.get(cid))).toBe(true)
  }
  await readRounds(15)
  const before = await sent()
  await readRounds(10)
  const holder = (await Promise.all(nodes.map((node) => node.status()))).findIndex(
    ({ storedBytes }) => storedBytes > 100_000,
  )
  expect((await sent())[holder] - before[holder]).toBeLessThan(20 * bytes.length)
  expect(await readers[0].blocks.copies(cid)).toBe(1)
})

test('no asking, and no passing from cache to cache, keeps a block past its lease once the holders have let it go', async () => {
  const { world, timeline, clients, key, read, caching } = await ringWithBlock()
  await read(200)
  const [source] = caching()
  for (const { process } of world.members()) void process.replicator.holdings.rewrite(key, () => undefined)
  world.ledger.of(key).reclaimable = true
  const request = { key: Buffer.from(key, 'hex'), source: source.process.chord.self.record }
  for (let minutes = 0; minutes < 11; minutes++) {
    await timeline.run(MINUTE_MS)
    for (const { process } of world.members())
      void clients[0].process.chord.peers.call(process.chord.self, KEEP, request)
  }
  await timeline.run(5000)
  expect(world.members().filter(({ process }) => process.dhashParts.cache.get(key))).toEqual([])
})

test('a read that is aborted in the middle of a lookup leaves no rejection unhandled', async () => {
  const world = new World(1, { positions: 1, cacheHosts: 0 })
  await world.populate(100)
  const controller = new AbortController()
  const reads = ['3', '8', 'd'].map((digit) =>
    world.machines[0].process.dhash
      .get(digit.repeat(64) + '00', { what: 'it', signal: controller.signal })
      .catch(({ name }) => name),
  )
  await world.timeline.run(1)
  controller.abort()
  expect(await world.timeline.finish(Promise.all(reads), MINUTE_MS)).toEqual(Array(3).fill('AbortError'))
  await world.timeline.run(MINUTE_MS)
})
