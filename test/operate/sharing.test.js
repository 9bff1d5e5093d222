// How repair shares a host's link, time and disk with its users and its operator, in virtual time.
import { createHash, randomBytes } from 'node:crypto'
import { expect, test, vi } from 'vitest'
import { GET } from '../../src/dhash/methods.ts'
import { World } from '../../src/sim/world.ts'
import { putMany, folder, node } from '../support/nodes.js'

const MB = 1_000_000

async function ringWith(hosts, blocks, blockBytes, prepare) {
  const world = new World(1, { positions: 4 })
  await world.populate(hosts, prepare)
  const { dhash } = world.machines[0].process
  const keys = []
  for (let index = 0; index < blocks; index++) {
    const body = Buffer.alloc(blockBytes, `${index} `)
    keys.push(`${createHash('sha256').update(body).digest('hex')}00`)
    await world.timeline.finish(
      dhash.put(keys.at(-1), { state: new Uint8Array(32), body }, { everyHolder: true }),
      60_000,
    )
  }
  return { world, timeline: world.timeline, keys }
}

/** How long a new host takes to fetch everything, in virtual milliseconds. */
async function joinMs({ world, timeline, keys }, allowance, meanwhile) {
  const joiner = Object.assign(world.add(), { allowance })
  const startedAt = timeline.now()
  await timeline.finish(joiner.start(), 60_000)
  while (joiner.drive.engine.entryCount < keys.length) {
    meanwhile?.(joiner)
    await timeline.run(50)
    expect(timeline.now() - startedAt).toBeLessThan(600_000)
  }
  expect(world.violations).toEqual([])
  return timeline.now() - startedAt
}

test('repair keeps to the bandwidth of the host that fetches, and to that of the host that sends', async () => {
  const capped = { bandwidthBytesPerSecond: MB }
  expect(await joinMs(await ringWith(1, 21, MB), {})).toBeLessThan(5000)
  for (const ms of [
    await joinMs(await ringWith(1, 21, MB), capped),
    await joinMs(await ringWith(1, 21, MB, (machine) => (machine.allowance = capped)), {}),
  ]) {
    expect(ms).toBeGreaterThanOrEqual(20_000)
    expect(ms).toBeLessThan(25_000)
  }
})

test('repair slows down while a host serves users, and still finishes', async () => {
  const quietMs = await joinMs(await ringWith(1, 1500, 100), {})
  const ring = await ringWith(1, 1500, 100)
  const busyMs = await joinMs(ring, {}, ({ process }) => void process.dhash.get(ring.keys[0], { what: 'a block' }))
  expect(busyMs).toBeGreaterThan(3 * quietMs)
})

test.for([
  ['is asked alone while its large replies are arriving', 0, 1],
  ['is not waited for when nothing is arriving', Infinity, 3],
])('a late holder %s', async ([, sinceFlowMs, asked]) => {
  const { world, timeline, keys } = await ringWith(3, 1, 100)
  const client = world.add({ client: true })
  await timeline.finish(client.start(), 60_000)
  const { endpoint, dhash } = client.process
  endpoint.sinceFlowMs = () => sinceFlowMs
  const call = vi.spyOn(endpoint, 'call')
  for (const machine of world.members()) machine.pause(2000)
  expect(await timeline.finish(dhash.get(keys[0], { what: 'a block' }), 60_000)).toBeDefined()
  expect(call.mock.calls.filter(([, method]) => method === GET)).toHaveLength(asked)
})

test('a host stays within its capacity under concurrent writers, and then still reads and removes', async () => {
  const host = await node({ dataDir: folder(), found: true, capacityBytes: 10 * MB })
  const [{ cid }] = await putMany(host, 1)
  const sizes = Array.from({ length: 300 }, (_, index) => (index % 10 === 0 ? 500_000 : 30_000))
  const results = await Promise.allSettled(sizes.map((size) => host.blocks.put(randomBytes(size))))
  const refusals = new Set(results.flatMap(({ reason }) => reason?.name ?? []))
  expect(refusals).toEqual(new Set(['QuotaExceededError']))
  const { storedBytes } = await host.status()
  expect(storedBytes).toBeLessThanOrEqual(10 * MB)
  expect(storedBytes).toBeGreaterThan(8 * MB)
  expect(await host.blocks.has(cid)).toBe(true)

  await host.pins.remove((await host.pins.list())[0])
  await host.gc()
  await host.blocks.put(randomBytes(500_000))
})
