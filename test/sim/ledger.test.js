// The simulator's own judgement of where the copies are, in races that no host can prevent.
import { expect, test } from 'vitest'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { Faults } from '../../src/sim/faults.ts'
import { Facts } from '../../src/sim/stack/facts.ts'
import { World } from '../../src/sim/world.ts'

test('a receipt that a paused writer gets after the ring has shrunk to one is not called false', async () => {
  const world = new World(1, { positions: 1, repairDelayMs: 20_000 })
  await world.populate(4)
  const { timeline, machines } = world
  const [writer, ...others] = machines
  const traffic = new BlockTraffic(world)
  writer.pause(300_000)
  const writes = Array.from({ length: 20 }, () => traffic.write(writer))
  await timeline.run(120_000)
  for (const leaver of others.slice(1)) expect(await timeline.finish(leaver.leave(), 60_000)).toBe(true)
  await timeline.finish(Promise.all(writes), 600_000)
  expect(traffic.written).toHaveLength(20)
  expect(world.violations).toEqual([])
})

test.for([
  ['is lost to a fault if the copy that it was dropped for has just been destroyed', true, 0],
  ['is lost by the code if it was dropped for no other', false, 1],
])('an only copy %s', ([, handedOn, violations]) => {
  const world = new World(1, { replicas: 1 })
  const { ledger } = world
  const [giver, heir] = [world.add(), world.add()]
  const key = '00'.repeat(33)
  ledger.watcher(giver).onPut(key)
  if (handedOn) ledger.watcher(heir).onPut(key)
  ledger.destroy(heir.host)
  ledger.watcher(giver).onDelete(key)
  expect(ledger.of(key).lostToFault).toBe(handedOn)
  expect(world.violations).toHaveLength(violations)
})

test.for([
  ['has to be reported', false],
  ['is no loss if a further copy was on its way', true],
])('the death of all three hosts that have an entry %s', async ([, arrives]) => {
  const world = new World(1, { positions: 1 })
  await world.populate(5)
  const { timeline, machines, ledger } = world
  const facts = new Facts(world)
  const traffic = new BlockTraffic(world)
  await traffic.fill(1)
  await timeline.run(5000)
  const [{ key }] = traffic.written
  const { on } = ledger.of(key)
  const survivor = machines.find(({ host }) => !on.has(host))
  for (const machine of machines.filter(({ host }) => on.has(host))) new Faults(world).kill(machine)
  await timeline.run(3000)
  if (arrives) ledger.watcher(survivor).onPut(key)
  await timeline.run(5000)
  expect(facts.allCopiesLostAtOnce).toBe(!arrives)
})
