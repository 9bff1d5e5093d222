import { expect, test } from 'vitest'
import { MINUTE_MS } from '../../src/limits.ts'
import { World } from '../../src/sim/world.ts'

test('a listing that finds the ring has outgrown the cache fails, and does not leave members out', async () => {
  const world = new World(1, { positions: 1 })
  const { timeline, network } = world
  await world.populate(4)
  const client = world.add({ client: true })
  client.cacheHosts = 8
  await timeline.finish(client.start(), MINUTE_MS)
  const { chord } = client.process
  // With its upkeep ended, only the listing brings it news.
  chord.routines.refresh.stop()
  for (let count = 0; count < 12; count++) await timeline.finish(world.add().start(), MINUTE_MS)
  await timeline.run(MINUTE_MS)
  // One source of news keeps it waiting, so that the cache is trimmed meanwhile.
  let heard
  network.blocked = (from, to) => from === client.host && to !== (heard ??= to)

  await expect(timeline.finish(chord.members(), MINUTE_MS)).rejects.toMatchObject({ name: 'TooLargeError' })
})
