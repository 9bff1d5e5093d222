// Holders that answer, but whose disks are rotten, full, stuck or failing.
import { expect, test, vi } from 'vitest'
import { BlockTraffic } from '../../src/sim/block-traffic.ts'
import { converge } from '../../src/sim/checks.ts'
import { World } from '../../src/sim/world.ts'

async function ringOf(count, blocks) {
  const world = new World(1, { positions: 4 })
  await world.populate(count)
  const traffic = new BlockTraffic(world)
  await traffic.fill(blocks)
  return { world, traffic, machines: world.machines, timeline: world.timeline }
}

test("a leaver does not give up the last good copy on the strength of another's rotten one", async () => {
  const { traffic, machines, timeline } = await ringOf(2, 5)
  const [{ key }] = traffic.written
  const { engine } = machines[1].drive
  await engine.put(key, { ...(await engine.get(key)), body: Buffer.from('rot') }, [])
  expect(await timeline.finish(machines[0].leave(), 120_000)).toBe(true)
  expect(await traffic.readAll()).toEqual([])
})

test('the scrub finds a rotten copy that nobody reads', async () => {
  const { traffic, machines, timeline } = await ringOf(3, 100)
  const [{ key }] = traffic.written
  const { engine } = machines[0].drive
  const good = await engine.get(key)
  await engine.put(key, { ...good, body: Buffer.from('rot') }, [])
  await timeline.run(20 * 60_000)
  expect((await engine.get(key)).body).toEqual(good.body)
})

test('writers go round a holder whose disk is stuck', async () => {
  const { world, traffic, machines, timeline } = await ringOf(4, 0)
  machines[3].drive.stuckUntil = 3_600_000
  for (let round = 0; round < 3; round++) await traffic.fill(30, [machines[0]])
  expect(timeline.now()).toBeLessThan(60_000)
  expect(traffic.written.map(({ key }) => world.ledger.of(key).on.size)).toEqual(Array(90).fill(3))
})

test('a full holder does not keep fetching what it cannot store, and catches up when it has room', async () => {
  const { world, traffic, machines, timeline } = await ringOf(4, 0)
  const { drive, process } = machines[3]
  drive.full = true
  await traffic.fill(1000, [machines[0]])
  await timeline.run(10 * 60_000)
  expect(process.replicator.repairedBytes).toBeLessThan(machines[0].drive.engine.storedBytes / 2)
  drive.full = false
  await converge(world, 10 * 60_000, 5000)
  expect(world.violations).toEqual([])
})

test('an entry that cannot be read holds up the repair of no other', async () => {
  const { world, traffic, machines, timeline } = await ringOf(1, 600)
  const { engine } = machines[0].drive
  const [{ key: bad }] = traffic.written
  const get = engine.get.bind(engine)
  vi.spyOn(engine, 'get').mockImplementation((key) => (key === bad ? Promise.reject(new Error('EACCES')) : get(key)))
  const joiner = world.add()
  void joiner.start()
  await timeline.run(30_000)
  expect(joiner.drive.engine.entryCount).toBe(599)
})

test("one member's word does not make the ring smaller", async () => {
  const { world, traffic, machines, timeline } = await ringOf(5, 0)
  const [liar, user] = machines
  const call = world.network.call.bind(world.network)
  world.network.call = async (from, to, method, request) => {
    const reply = await call(from, to, method, request)
    if (method.lane !== 'data') return reply
    if (to.host === liar.host) return { ...reply, state: undefined, sure: true, scope: [to.record] }
    await new Promise((resolve) => timeline.after(2000, resolve))
    return reply
  }
  const client = world.add({ client: true })
  await timeline.finish(client.start(), 60_000)
  await traffic.fill(20, [user, client])
  const outcomes = await timeline.finish(
    Promise.all(traffic.written.map((written) => traffic.read(client, written))),
    60_000,
  )
  expect(new Set(outcomes)).toEqual(new Set(['found']))
  expect(traffic.written.filter(({ degraded }) => degraded)).toEqual([])
})
