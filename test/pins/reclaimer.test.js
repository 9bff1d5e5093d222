// Reclaiming over days and months, in the simulator's time.
import { expect, test } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { SpacePins } from '../../src/pins/pins.ts'
import { recordKey } from '../../src/records/kind.ts'
import { fromHex, sha256, toHex } from '../../src/ring/hash.ts'
import { World } from '../../src/sim/world.ts'

const body = Buffer.from('kept')
const key = keyOf(toHex(sha256(body)), BLOCK)

async function ringWithPins(count) {
  const world = new World(1, { positions: 1 })
  await world.populate(3)
  const { withStore, dhash } = world.machines[0].process
  const pins = new SpacePins(withStore, 'user', () => {})
  const done = (promise) => world.timeline.finish(promise, 60_000)
  const made = await done(Promise.all(Array.from({ length: count }, () => pins.create())))
  for (const { id } of made) await done(dhash.put(key, { state: fromHex(id), body }, { everyHolder: true }))
  await done(pins.remove(made[0], { w: 3 }))
  return { world, pins, made, done, gc: (index) => done(world.machines[index].process.reclaimer.emptyTrash()) }
}

test('hosts that emptied their trash fetch nothing back, until the pin is restored', async () => {
  const { world, pins, made, done, gc } = await ringWithPins(1)
  await gc(1)
  await gc(2)
  await world.timeline.run(10 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(1)
  await done(pins.restore(made[0]))
  await world.timeline.run(3 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(3)
})

test('a long-ended pin leaves a shared block for good, though the holders shed it at different times', async () => {
  const { world, made, gc } = await ringWithPins(2)
  for (const machine of world.machines) machine.skewMs = 61 * 86_400_000
  for (const index of [0, 1, 2]) {
    await gc(index)
    await world.timeline.run(3 * 60_000)
  }
  for (const { drive } of world.machines) expect(toHex((await drive.engine.head(key)).state)).toBe(made[1].id)
})

async function lose(world, lostKey) {
  for (const { host, process } of world.machines) {
    world.ledger.destroy(host, lostKey)
    await world.timeline.finish(
      process.replicator.holdings.rewrite(lostKey, () => undefined),
      60_000,
    )
  }
}

test('a host that emptied its trash takes its copy back when the pin is lost, since the others keep theirs', async () => {
  const { world, made, gc } = await ringWithPins(1)
  await gc(1)
  await world.timeline.run(3 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(2)
  await lose(world, recordKey(made[0].id))
  await world.timeline.run(5 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(3)
})

test('a host that emptied its trash fetches nothing back because the pin is out of reach', async () => {
  const { world, made, gc } = await ringWithPins(1)
  await gc(1)
  const { host, process } = world.machines[1]
  world.network.blocked = (from, to) => (from === host) !== (to === host)
  await world.timeline.finish(
    process.replicator.holdings.rewrite(recordKey(made[0].id), () => undefined),
    60_000,
  )
  await world.timeline.run(3 * 60_000)
  world.network.blocked = () => false
  await world.timeline.run(5 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(2)
})

test('a host that has forgotten an emptied pin fetches what the others still keep', async () => {
  const { world, gc } = await ringWithPins(1)
  await gc(1)
  await world.timeline.run(3 * 60_000)
  for (const machine of world.machines) machine.skewMs = 22 * 86_400_000
  await gc(1)
  await world.timeline.run(3 * 60_000)
  expect(world.ledger.of(key).on.size).toBe(3)
})

test('a block is fetched again though the host stops refusing it in the middle of a pull', async () => {
  const { world, gc } = await ringWithPins(1)
  await gc(1)
  await gc(2)
  const { replicator } = world.machines[1].process
  let refusing = true
  replicator.parts.fetcher.refuse.includes = () => {
    if (!refusing) return false
    refusing = false
    replicator.reconsider()
    return true
  }
  await world.timeline.run(5 * 60_000)
  expect(world.ledger.of(key).on).toContain(world.machines[1].host)
})
