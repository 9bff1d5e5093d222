// The ring's own count of copies, judged by where the copies really are.
import * as fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import { ArcMap } from '../../src/dhash/custody/arc-map.ts'
import { idOf } from '../../src/dhash/entry.ts'
import { Fetcher } from '../../src/dhash/repair/fetcher.ts'
import { Sync } from '../../src/dhash/repair/sync.ts'
import { inArc } from '../../src/ring/id.ts'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { converge, forgetTheDead } from '../../src/sim/checks.ts'
import { World } from '../../src/sim/world.ts'
import { holds } from '../support/properties.js'

const MINUTE_MS = 60_000
const custodyOf = ({ process }) => process.replicator.custody

async function ringOf(seed, count, settings) {
  const world = new World(seed, { positions: 2, repairDelayMs: 20_000, ...settings })
  await world.populate(count)
  const traffic = new BlockTraffic(world)
  await traffic.fill(120)
  await calm(world)
  return { world, traffic, timeline: world.timeline }
}

function calm(world) {
  return converge(world, 60 * MINUTE_MS, 5000, () => {
    forgetTheDead(world)
    return world.members().every((member) => custodyOf(member).settled) ? undefined : 'a custody record is changing'
  })
}

function kill(machine) {
  machine.wipe()
  machine.retired = true
}

test('every entry that loses all its copies is in a loss that all members list, however the deaths are timed', async () => {
  let lostEntries = 0
  for (let seed = 1; seed <= 6; seed++) {
    const { world, traffic, timeline } = await ringOf(seed, 12)
    for (let deaths = 0; deaths < 7; deaths++) {
      const machine = timeline.pick(world.members())
      if (timeline.random() < 0.7) kill(machine)
      else {
        machine.wipe()
        machine.start().catch(world.onError)
      }
      await timeline.run(timeline.pick([0, 0, 0, 300, 5000, 25_000]))
    }
    await calm(world)
    await timeline.run(2 * MINUTE_MS)
    const gone = traffic.written.filter(({ key }) => world.ledger.of(key).on.size === 0)
    lostEntries += gone.length
    for (const member of world.members()) {
      const arcs = custodyOf(member)
        .book.list.open()
        .flatMap((loss) => loss.arcs)
      const listed = ({ key }) => arcs.some((arc) => inArc(parseInt(idOf(key).slice(0, 8), 16), arc))
      expect(
        gone.filter((entry) => !listed(entry)).map(({ key }) => key),
        `seed ${seed}`,
      ).toEqual([])
    }
    expect(world.violations, `seed ${seed}`).toEqual([])
  }
  expect(lostEntries).toBeGreaterThan(0)
})

test('no loss is listed while hosts die two at a time, join and leave, nor by a host that slept through it', async () => {
  const { world, traffic, timeline } = await ringOf(1, 9)
  const sleeper = world.members()[0]
  // The sleeper's copies stay where they are, so the ring does not converge until it is back.
  async function repaired() {
    const done = ({ process: { chord, replicator } }) =>
      chord.self.phase === 'settled' && replicator.synced && chord.view.table.size === world.members().length
    expect(await timeline.until(async () => world.members().every(done), 10 * MINUTE_MS, 1000)).toBe(true)
  }
  sleeper.crash(false)
  await repaired()
  for (let round = 0; round < 4; round++) {
    await timeline.finish(Promise.all([1, 2, 3].map(() => world.add().start())), MINUTE_MS)
    await repaired()
    const [first, second, leaver] = world.members()
    for (const machine of [first, second]) kill(machine)
    await repaired()
    expect(await timeline.finish(leaver.leave(), 10 * MINUTE_MS)).toBe(true)
  }
  // It saved a view of hosts that are all gone now, so it is shown one that is there.
  await timeline.finish(sleeper.start(), MINUTE_MS)
  await timeline.finish(sleeper.process.chord.merge(world.members().at(-1).process.chord.self), MINUTE_MS)
  await calm(world)
  expect(world.members().flatMap((member) => custodyOf(member).book.list.entries())).toEqual([])
  expect(await traffic.readAll()).toEqual([])
  expect(world.violations).toEqual([])
})

test('no loss is listed when the power fails everywhere, and two of five hosts never start again', async () => {
  const { world, traffic, timeline } = await ringOf(1, 5)
  const [first, second, ...rest] = world.members()
  for (const machine of rest) machine.crash(true)
  for (const machine of [first, second]) kill(machine)
  for (const machine of rest) {
    machine.start().catch(world.onError)
    await timeline.run(MINUTE_MS)
  }
  await calm(world)
  expect(world.members().flatMap((member) => custodyOf(member).book.list.entries())).toEqual([])
  expect(await traffic.readAll()).toEqual([])
})

test('writes that a host missed are a loss when the others come back wiped', async () => {
  const { world, traffic, timeline } = await ringOf(1, 3)
  const [sleeper, ...others] = world.members()
  sleeper.crash(true)
  await timeline.finish(traffic.write(others[0]), MINUTE_MS)
  for (const machine of others) machine.wipe()
  await timeline.finish(sleeper.start(), MINUTE_MS)
  for (const machine of others) machine.start().catch(world.onError)
  await calm(world)
  await timeline.run(MINUTE_MS)
  for (const member of world.members()) expect(custodyOf(member).book.list.open()).toMatchObject([{ missed: true }])
})

test.for([
  ['nobody takes its place', 3, true],
  ['another host takes what it cannot', 5, false],
])('the death of the two holders beside a full one is a loss only if needed, when %s', async ([, count, lost]) => {
  const { world, traffic, timeline } = await ringOf(1, count)
  const [full, ...others] = world.members()
  full.drive.spareBytes = 0
  for (let writes = 0; writes < 40; writes++) await timeline.finish(traffic.write(others[0]), MINUTE_MS)
  await timeline.run(MINUTE_MS)
  expect(full.process.chord.self.full).toBe(true)
  for (const machine of others.slice(0, 2)) kill(machine)
  await timeline.run(MINUTE_MS)
  full.drive.spareBytes = Infinity
  await calm(world)
  expect(traffic.written.some(({ key }) => world.ledger.of(key).on.size === 0)).toBe(lost)
  for (const member of world.members()) expect(custodyOf(member).book.list.open().length > 0).toBe(lost)
})

test.for([2, 3])('the death of the two hosts that took the writes of %i full holders is a loss', async (replicas) => {
  const { world, traffic, timeline } = await ringOf(1, replicas + 2, { replicas })
  const [{ key }] = traffic.written
  const full = world.members().filter(({ host }) => world.ledger.of(key).on.has(host))
  const others = world.members().filter((machine) => !full.includes(machine))
  for (const { drive } of full) drive.spareBytes = 0
  for (let writes = 0; writes < 40; writes++) await timeline.finish(traffic.write(others[0]), MINUTE_MS)
  await timeline.run(MINUTE_MS)
  const before = custodyOf(full[0]).book.list.open()
  for (const machine of others) kill(machine)
  await calm(world)
  const lost = traffic.written.filter(({ key }) => world.ledger.of(key).on.size === 0)
  expect([before, lost.length > 0]).toEqual([[], true])
  const arcs = custodyOf(full[0])
    .book.list.open()
    .flatMap((loss) => loss.arcs)
  expect(lost.filter(({ key }) => !arcs.some((arc) => inArc(parseInt(idOf(key).slice(0, 8), 16), arc)))).toEqual([])
})

test('a host that drops the only copy of a block as damaged, and then restarts, still lists the loss', async () => {
  const { world, traffic, timeline } = await ringOf(1, 3, { replicas: 1 })
  const [{ key }] = traffic.written
  const holder = world.members().find(({ host }) => world.ledger.of(key).on.has(host))
  const { engine } = holder.drive
  world.ledger.destroy(holder.host, key)
  await engine.put(key, { ...(await engine.get(key)), body: Uint8Array.of(0) }, [])
  world.network.blocked = () => true
  await timeline.finish(holder.process.replicator.holdings.scrub(key), MINUTE_MS)
  holder.crash(true)
  world.network.blocked = () => false
  await timeline.finish(holder.start(), MINUTE_MS)
  await calm(world)
  expect(custodyOf(holder).book.list.open()).toMatchObject([{ damaged: true }])
})

test('while one host has the only copy, nothing is called absent without hearing from it', async () => {
  const { world, traffic, timeline } = await ringOf(1, 7)
  const [{ key }] = traffic.written
  const { on } = world.ledger.of(key)
  const [survivor, ...others] = world.members().filter(({ host }) => on.has(host))
  const { chord, dhash } = world.members().find(({ host }) => !on.has(host)).process
  // Repair is so slow that it has not come to this entry.
  const slow = vi.spyOn(Fetcher.prototype, 'obtain').mockImplementation(async (_, items) => items.map(() => false))
  // Sync may report that it has finished, from an earlier comparison. That alone must not get a host counted as whole.
  const done = vi.spyOn(Sync.prototype, 'finished', 'get').mockReturnValue(true)
  onTestFinished(() => [slow, done].forEach((spy) => spy.mockRestore()))
  for (const machine of others) kill(machine)
  await timeline.run(2 * MINUTE_MS)
  expect(chord.writtenOff()).toHaveLength(2)

  survivor.crash(true)
  const reading = timeline.finish(dhash.get(key, { what: 'the block' }), MINUTE_MS)
  await expect(reading).rejects.toThrow(/only copies may be on/)
})

test('a map of arcs gives each id the value that was last set for it', () => {
  const ids = Array.from({ length: 16 }, (_, digit) => digit.toString(16).repeat(64))
  const arcs = fc.record({ after: fc.constantFrom(...ids), through: fc.constantFrom(...ids) })
  const property = fc.property(fc.array(fc.tuple(arcs, fc.nat(2))), arcs, (changes, asked) => {
    const map = new ArcMap((a, b) => a === b)
    for (const [arc, value] of changes) map.set(arc, value)
    for (const id of ids) {
      const value = changes.findLast(([arc]) => inArc(id, arc))?.[1]
      expect(map.at(id)).toBe(value)
      const pieces = map.within(asked).filter(({ arc }) => inArc(id, arc))
      expect(pieces.map((piece) => piece.value)).toEqual(inArc(id, asked) ? [value] : [])
    }
  })
  return holds(property, 300)
})
