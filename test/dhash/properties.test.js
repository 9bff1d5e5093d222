import * as fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { digestOf, idOf, keyOf } from '../../src/dhash/entry.ts'
import { Holdings } from '../../src/dhash/host/holdings.ts'
import { divide } from '../../src/dhash/repair/scope-arcs.ts'
import { sha256, toHex } from '../../src/ring/hash.ts'
import { inArc } from '../../src/ring/id.ts'
import { World } from '../../src/sim/world.ts'
import { MemoryEngine } from '../../src/storage/memory-engine.ts'
import { arcs, holds, ids } from '../support/properties.js'

const stateOf = (pins) => new Uint8Array(pins.toSorted((a, b) => a - b).flatMap((pin) => Array(32).fill(pin)))
const pinSets = fc.uniqueArray(fc.nat(9), { minLength: 1 })
const states = pinSets.map(stateOf)

async function store(engine, number, pins) {
  const body = Buffer.from(`${number}`)
  const key = keyOf(toHex(sha256(body)), BLOCK)
  const state = stateOf(pins)
  await engine.put(key, { state, body, digest: digestOf(key, state) }, [])
  return key
}

test("merging blocks' pins is commutative, associative and idempotent, and gives a valid state", () => {
  const merge = (a, b) => new Uint8Array(BLOCK.merge(a, b))
  const property = fc.property(states, states, states, (a, b, c) => {
    expect(merge(a, b)).toEqual(merge(b, a))
    expect(merge(merge(a, b), c)).toEqual(merge(a, merge(b, c)))
    expect(merge(a, a)).toEqual(a)
    expect(() => BLOCK.validateState('', merge(a, b))).not.toThrow()
  })
  return holds(property)
})

test('paging through an arc, or summing it up, covers exactly its entries', async () => {
  const property = fc.asyncProperty(
    fc.uniqueArray(ids),
    arcs,
    fc.integer({ min: 1, max: 4 }),
    async (stored, arc, limit) => {
      const engine = new MemoryEngine()
      const keys = stored.map((id) => keyOf(id, BLOCK))
      for (const key of keys)
        await engine.put(key, { state: stateOf([1]), body: Buffer.of(), digest: digestOf(key, stateOf([1])) }, [])
      const holdings = new Holdings(engine)
      const listed = []
      for (let page; (page = await holdings.list(arc, listed.at(-1), limit)).length > 0;)
        listed.push(...page.map(({ key }) => key))
      expect(new Set(listed)).toEqual(new Set(keys.filter((key) => inArc(idOf(key), arc))))
      expect((await holdings.summarize(arc)).count).toBe(listed.length)
    },
  )
  return holds(property)
})

test('sync leaves two holders with the union of their entries, and moves only what differs', async () => {
  const differences = fc.array(fc.record({ a: fc.option(pinSets), b: fc.option(pinSets) }), { maxLength: 30 })
  const property = fc.asyncProperty(
    fc.nat(),
    fc.constantFrom(0, 30, 3000),
    differences,
    async (seed, shared, differing) => {
      const world = new World(seed, { positions: 1 + (seed % 3) })
      await world.populate(2)
      const engines = world.machines.map(({ drive }) => drive.engine)
      for (const machine of world.machines) machine.crash(true)
      const expected = new Map()
      for (let number = 0; number < shared; number++) for (const engine of engines) await store(engine, number, [1])
      for (const [index, sides] of differing.entries()) {
        for (const [side, pins] of Object.values(sides).entries()) {
          if (pins === null) continue
          const key = await store(engines[side], shared + index, pins)
          expected.set(key, [...new Set([...pins, ...(expected.get(key) ?? [])])])
        }
      }

      await world.timeline.finish(Promise.all(world.machines.map((machine) => machine.start())), 1000)
      await world.timeline.run(180_000)
      for (const [side, engine] of engines.entries()) {
        expect(engine.entryCount).toBe(shared + expected.size)
        for (const [key, pins] of expected)
          expect(new Uint8Array((await engine.head(key)).state)).toEqual(stateOf(pins))
        expect(world.machines[side].process.replicator.repairedBytes).toBeLessThanOrEqual(2 * 330 * expected.size)
      }
      expect(world.violations).toEqual([])
    },
  )
  return holds(property, 25)
})

test('holders that agree read nothing from disk to find that out', async () => {
  const world = new World(1)
  await world.populate(4)
  const { engine } = world.machines[0].drive
  await world.timeline.run(120_000)
  const reads = ['summarize', 'list', 'get', 'head'].map((name) => vi.spyOn(engine, name))
  const calls = vi.spyOn(world.network, 'call')
  await world.timeline.run(25_000)
  expect(calls.mock.calls.filter(([, , method]) => method.lane === 'repair').length).toBeGreaterThan(0)
  for (const read of reads) expect(read).not.toHaveBeenCalled()
})

test('with zones, every arc is either kept by a host or surplus to it, and never both', async () => {
  const world = new World(1, { zones: 3, positions: 8 })
  await world.populate(12)
  for (const { process } of world.machines) {
    const { parts } = process.dhash
    const { surplus } = divide(parts, process.chord.self)
    for (const { id } of world.machines.flatMap((machine) => machine.process.chord.self.positions)) {
      const kept = parts.placement.actingHolders(process.chord.successors(id)).includes(process.chord.self)
      expect(surplus.filter((arc) => inArc(id, arc))).toHaveLength(kept ? 0 : 1)
    }
  }
})
