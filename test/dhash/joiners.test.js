// Hosts that join on one side of a partition, where the other side cannot hear of them.
import { expect, test } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { sha256, toHex } from '../../src/ring/hash.ts'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { converge } from '../../src/sim/checks.ts'
import { World } from '../../src/sim/world.ts'

async function ringOf(count, settings) {
  const world = new World(1, { positions: 1, ...settings })
  await world.populate(count)
  await world.timeline.run(60_000)
  return { world, traffic: new BlockTraffic(world), machines: [...world.machines] }
}

/** Joiners that stay joining, as they do while they have much to fetch. */
async function addJoiners(world, count, side) {
  const joiners = Array.from({ length: count }, () => world.add())
  for (const { host } of joiners) side?.add(host)
  const started = joiners.map((machine) => machine.start())
  for (const { process } of joiners) process.chord.ownStatus.settle = async () => {}
  await world.timeline.finish(Promise.all(started), 600_000)
  await world.timeline.run(30_000)
  return joiners
}

function cut(world, machines) {
  const side = new Set(machines.map(({ host }) => host))
  world.network.blocked = (from, to) => side.has(from) !== side.has(to)
  return side
}

async function readEach({ world, traffic }, readers) {
  const reads = traffic.written
    .filter(({ degraded }) => !degraded)
    .flatMap((written) => readers.map((reader) => traffic.read(reader, written)))
  await world.timeline.finish(Promise.all(reads), 600_000)
}

test('joiners give no majority to a host that is cut off', async () => {
  const { world, traffic, machines } = await ringOf(4, { repairDelayMs: 60_000 })
  const [alone, ...others] = machines
  const side = cut(world, [alone])
  await traffic.fill(20, others)
  const joiners = await addJoiners(world, 5, side)
  await world.timeline.run(5 * 60_000)
  await readEach({ world, traffic }, [alone, ...joiners])
  expect(world.violations).toEqual([])
  expect([alone, ...joiners].filter(({ process }) => !process.chord.cutOff)).toHaveLength(0)
})

test.for([1, 2, 3])(
  'with n = %i, a write that only joiners vouch for is degraded, though no host is cut off',
  async (replicas) => {
    const ring = await ringOf(48, { replicas, repairDelayMs: 3_600_000 })
    const { world, traffic, machines } = ring
    const ordered = machines.toSorted((a, b) => (a.memberRecords.idAt(0) < b.memberRecords.idAt(0) ? -1 : 1))
    // Each side has three stretches of eight, so that every host keeps a majority of its neighbours.
    const near = ordered.filter((_, index) => index % 16 < 8)
    const far = ordered.filter((machine) => !near.includes(machine))
    const joiners = await addJoiners(world, 30, cut(world, near))
    await traffic.fill(400, [...near, ...joiners])
    await readEach(ring, [far[1], far[9], far[17]])
    expect(machines.filter(({ process }) => process.chord.cutOff)).toHaveLength(0)
    expect(world.violations).toEqual([])
    expect(traffic.written.some(({ degraded }) => !degraded)).toBe(true)
  },
)

test.for([1, 2, 3])('with n = %i, a write to joiners is not degraded while the ring is whole', async (replicas) => {
  const { world, traffic, machines } = await ringOf(4, { replicas })
  const joiners = await addJoiners(world, 12)
  const writes = Array.from({ length: 100 }, () => traffic.write(machines[0]))
  await world.timeline.finish(Promise.all(writes), 60_000)
  expect(traffic.written.filter(({ degraded }) => !degraded)).toHaveLength(100)

  for (const { process } of joiners) delete process.chord.ownStatus.settle
  await converge(world, 600_000, 5000)
  expect(world.violations).toEqual([])
})

test.for([1, 2, 3])('with n = %i, a receipt does not count the spare copies that confirmers take', async (replicas) => {
  const { world, machines } = await ringOf(4, { replicas })
  await addJoiners(world, 12)
  const writes = Array.from({ length: 50 }, (_, index) => {
    const body = Buffer.from(`block ${index}`)
    return machines[0].process.dhash.put(keyOf(toHex(sha256(body)), BLOCK), { state: new Uint8Array(32), body })
  })
  const receipts = await world.timeline.finish(Promise.all(writes), 60_000)
  expect(Math.max(...receipts.map(({ copies }) => copies))).toBe(replicas)
})

test('copies on unheard-of joiners are never called absent, even once the host that they joined is written off', async () => {
  const ring = await ringOf(3, { replicas: 1, positions: 4, repairDelayMs: 300_000 })
  const { world, traffic, machines } = ring
  const [alone, reader] = machines
  await traffic.fill(60)
  const theirs = traffic.written.filter(({ key }) => world.ledger.of(key).on.has(alone.host))
  const joiners = await addJoiners(world, 4, cut(world, [alone]))
  expect(theirs.some(({ key }) => joiners.some(({ host }) => world.ledger.of(key).on.has(host)))).toBe(true)

  await readEach(ring, [reader])
  await world.timeline.run(600_000)
  await readEach(ring, [reader])
  expect(world.violations).toEqual([])
})

test('a ring of three writes off a dead host by itself, though another is moving', async () => {
  const { world, traffic, machines } = await ringOf(3, { repairDelayMs: 60_000 })
  const [mover, dead] = machines
  await traffic.fill(10)
  dead.crash(false)
  world.ledger.destroy(dead.host)
  const { chord } = mover.process
  await world.timeline.finish(
    chord.parts.own.publish(() => 'joining', { indexes: [0, 1] }),
    60_000,
  )
  await converge(world, 600_000, 5000)
  expect(world.violations).toEqual([])
})
