// Retries over spans that only the simulator's time can cover.
import { expect, test } from 'vitest'
import { createRecords } from '../../src/records/records.ts'
import { World } from '../../src/sim/world.ts'

test('a write that is retried as soon as its machine wakes does not undo a deletion made while it slept', async () => {
  const world = new World(1, { positions: 1, repairDelayMs: 86_400_000 })
  await world.populate(3)
  const { timeline, network, machines } = world
  const [sleeper] = machines
  const [mine, theirs] = machines.map(({ process }) => createRecords(process.withStore))
  const done = (promise) => timeline.finish(promise, 3_600_000)
  const { context } = await done(mine.put('key', 'first'))

  // The write reaches the others, and their answers are lost.
  network.blocked = (_from, to) => to === sleeper.host
  const failure = mine.put('key', 'second', { context }).catch((error) => error)
  await timeline.run(1000)
  sleeper.pause(1_800_000)
  const seen = await done(theirs.get('key', { codec: 'text' }))
  expect(seen.value).toBe('second')
  await done(theirs.delete('key', { context: seen.context }))
  expect(await done(failure)).toMatchObject({ name: 'UnavailableError' })

  network.blocked = () => false
  await done(mine.put('key', 'second', { context }))
  await timeline.run(300_000)
  expect(await done(theirs.get('key'))).toBeUndefined()
})

test("a write that is retried after the ring's time was put back leaves one version, which its receipt can delete", async () => {
  const world = new World(1, { positions: 1, repairDelayMs: 86_400_000 })
  await world.populate(3, (machine) => (machine.skewMs = 3_600_000))
  const { timeline, network, machines } = world
  const [mine, theirs] = machines.map(({ process }) => createRecords(process.withStore))
  const done = (promise) => timeline.finish(promise, 3_600_000)
  const { context } = await done(mine.put('key', 'first'))

  // Two tries reach the others, and their answers are lost. Between them, the time goes back by an hour.
  for (let tries = 0; tries < 2; tries++) {
    network.blocked = (_from, to) => to === machines[0].host
    await expect(done(mine.put('key', 'second', { context }))).rejects.toMatchObject({ name: 'UnavailableError' })
    network.blocked = () => false
    for (const machine of machines) machine.skewMs = 0
    await timeline.run(60_000)
  }
  const receipt = await done(mine.put('key', 'second', { context }))
  const { versions } = await done(theirs.get('key', { codec: 'text' }))
  expect(versions.map(({ value, writtenAtMs }) => [value, writtenAtMs < timeline.wallMs()])).toEqual([['second', true]])
  await done(mine.delete('key', { context: receipt.context }))
  expect(await done(theirs.get('key'))).toBeUndefined()
})
