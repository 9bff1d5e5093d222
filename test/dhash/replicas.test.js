// The moments in a change of the number of copies at which an answer could be false, or a copy dropped too soon.
import { expect, test, vi, afterEach } from 'vitest'
import { BLOCK, PIN_BYTES } from '../../src/blocks/kind.ts'
import { idOf, keyOf } from '../../src/dhash/entry.ts'
import { Fetcher } from '../../src/dhash/repair/fetcher.ts'
import { createRecords } from '../../src/records/records.ts'
import { sha256, toHex } from '../../src/ring/hash.ts'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { converge } from '../../src/sim/checks.ts'
import { World } from '../../src/sim/world.ts'

afterEach(() => vi.restoreAllMocks())

async function filledRing(hosts, replicas, prepare) {
  const world = new World(1, { replicas, positions: 1 })
  await world.populate(hosts, prepare)
  const traffic = new BlockTraffic(world, ({ degraded }) => !degraded)
  await traffic.fill(60)
  await world.timeline.run(10_000)
  return { world, traffic, timeline: world.timeline }
}

test('new holders that have yet to fetch an entry do not prove that it is absent', async () => {
  const { world, traffic, timeline } = await filledRing(7, 1)
  const obtain = vi.spyOn(Fetcher.prototype, 'obtain').mockImplementation(async (_, items) => items.map(() => false))
  world.replicas.change(3)
  await timeline.run(100_000)
  const [, { on }] = [...world.ledger.entries()][0]
  const holder = world.machines.find(({ host }) => on.has(host))
  holder.crash(true)
  expect(await traffic.readAll()).not.toEqual([])
  expect(traffic.outcomes['not found']).toBe(0)

  obtain.mockRestore()
  await timeline.finish(holder.start(), 60_000)
  await converge(world, 300_000, 1000)
  expect(world.violations).toEqual([])
})

test('a write is degraded if it misses the one holder that a reader with the old number would ask', async () => {
  const { world, timeline } = await filledRing(4, 1)
  const [unaware, ...others] = world.machines
  for (const machine of others) machine.setWantedReplicas(3)
  await timeline.run(10_000)
  unaware.crash(true)
  const { dhash, chord } = others[0].process
  const missed = []
  for (let index = 0; index < 40; index++) {
    const body = Uint8Array.of(index)
    const key = keyOf(toHex(sha256(body)), BLOCK)
    const writing = dhash.put(key, { state: new Uint8Array(PIN_BYTES), body }, { overlap: 'holders' })
    const { degraded } = await timeline.finish(writing, 60_000)
    expect(degraded).toBe(chord.successors(idOf(key))[0].host === unaware.host)
    missed.push(degraded)
  }
  expect(new Set(missed).size).toBe(2)
})

test('no copy is dropped while a host of the scope has not heard that fewer will do', async () => {
  const { world, timeline } = await filledRing(5, 3)
  const late = vi.spyOn(world.machines[0], 'setWantedReplicas').mockImplementation(() => {})
  world.replicas.change(1)
  await timeline.run(200_000)
  expect(new Set([...world.ledger.entries()].map(([, { on }]) => on.size))).toEqual(new Set([3]))
  late.mockRestore()
  world.machines[0].setWantedReplicas(1)
  await converge(world, 300_000, 1000)
  expect(world.violations).toEqual([])
})

test('joiners that know only a founding number of 1 cost no entry a copy', async () => {
  const { world, timeline } = await filledRing(6, 1)
  world.replicas.change(3)
  await converge(world, 300_000, 1000)
  await timeline.run(2000)
  const joiners = Array.from({ length: 5 }, () => world.add())
  await timeline.finish(Promise.all(joiners.map((joiner) => joiner.start())), 60_000)
  await timeline.run(200_000)
  expect(joiners.map(({ process }) => process.chord.self.phase)).toEqual(joiners.map(() => 'settled'))
  expect(world.violations).toEqual([])
})

test.for([1, 2])('a ring whose hosts are all full can go down to %i', async (replicas) => {
  const { world, traffic, timeline } = await filledRing(
    5,
    3,
    (machine) => (machine.allowance = { capacityBytes: 100_000 }),
  )
  await traffic.fill(400)
  await timeline.run(10_000)
  expect(world.members().filter(({ process }) => process.chord.self.full)).toHaveLength(5)
  world.replicas.change(replicas)
  await timeline.until(async () => world.replicas.most === replicas, 3_600_000, 5000)
  expect(world.replicas.most).toBe(replicas)
  expect(await traffic.readAll()).toEqual([])
  expect(world.violations).toEqual([])
})

test('a put that cannot see the version on a host that was written off is degraded', async () => {
  const world = new World(1, { replicas: 1, positions: 1, repairDelayMs: 20_000 })
  await world.populate(5)
  const { timeline, machines, ledger } = world
  const [first, second] = machines.map(({ process }) => createRecords(process.withStore))
  const keys = Array.from({ length: 30 }, (_, index) => `key ${index}`)
  const putAll = (records) => timeline.finish(Promise.all(keys.map((key) => records.put(key, 'value'))), 60_000)
  await putAll(first)
  await timeline.run(10_000)
  const heldBy = ({ host }) => [...ledger.entries()].filter(([, { on }]) => on.has(host)).length
  const [away] = machines.slice(2).sort((a, b) => heldBy(b) - heldBy(a))
  const unseen = heldBy(away)
  expect(unseen).toBeGreaterThan(0)
  away.crash(true)
  await timeline.run(120_000)
  expect(machines[1].process.chord.sighting(away.host).standing).toBe('lost')
  expect((await putAll(second)).filter(({ degraded }) => degraded)).toHaveLength(unseen)
})

test('a host that returns with the only copies is heard, though joiners have pushed it out of the scope', async () => {
  const world = new World(1, { replicas: 1, positions: 1, repairDelayMs: 20_000 })
  await world.populate(3)
  const { timeline, machines, ledger } = world
  const traffic = new BlockTraffic(world, ({ degraded }) => !degraded)
  await traffic.fill(60)
  const heldBy = ({ host }) => [...ledger.entries()].filter(([, { on }]) => on.has(host))
  const [away] = machines.toSorted((a, b) => heldBy(b).length - heldBy(a).length)
  away.crash(true)
  await timeline.run(120_000)
  const joiners = Array.from({ length: 10 }, () => world.add())
  await timeline.finish(Promise.all(joiners.map((joiner) => joiner.start())), 60_000)
  await timeline.run(60_000)

  const obtain = vi.spyOn(Fetcher.prototype, 'obtain').mockImplementation(async (_, items) => items.map(() => false))
  await timeline.finish(away.start(), 60_000)
  await timeline.run(60_000)
  const { chord } = away.process
  // A reader asks the two hosts of the scope, and two more.
  const asked = ([key]) => chord.successors(idOf(key)).slice(0, 4)
  expect(heldBy(away).some((entry) => asked(entry).every(({ host }) => host !== away.host))).toBe(true)
  await traffic.readAll()
  expect(traffic.outcomes['not found']).toBe(0)

  obtain.mockRestore()
  await converge(world, 300_000, 1000)
  expect(await traffic.readAll()).toEqual([])
  expect(world.violations).toEqual([])
})

test("a client that alone has a dead host's last record follows the ring's verdict, until that record is seen alive", async () => {
  const world = new World(1, { positions: 1, repairDelayMs: 20_000 })
  await world.populate(4)
  const { timeline, machines, network } = world
  const [dying] = machines
  const client = world.add({ client: true })
  await timeline.finish(client.start(), 60_000)
  network.blocked = (from, to) => (from === dying.host) !== (to === dying.host)
  dying.setWantedReplicas(2)
  await timeline.run(1000)
  const { record, number } = dying.process.chord.self
  const { chord } = client.process
  await chord.learn([record])
  expect(machines[1].process.chord.sighting(dying.host).member.number).toBeLessThan(number)
  dying.crash(true)
  await timeline.run(300_000)
  expect(chord.sighting(dying.host).standing).toBe('lost')
  await chord.learn([record])
  expect(chord.sighting(dying.host).standing).toBe('live')
})
