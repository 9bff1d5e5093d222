// The rules of protocols/time.md, in the simulator, where days take no time and hosts can be cut off.
import { expect, test } from 'vitest'
import { BLOCK } from '../../src/blocks/kind.ts'
import { TIME } from '../../src/chord/time-round.ts'
import { keyOf } from '../../src/dhash/entry.ts'
import { DAY_MS, MINUTE_MS } from '../../src/limits.ts'
import { SpacePins } from '../../src/pins/pins.ts'
import { createRecords } from '../../src/records/records.ts'
import { fromHex, sha256, toHex } from '../../src/ring/hash.ts'
import { World } from '../../src/sim/world.ts'

const YEAR_MS = 365 * DAY_MS
const clockOf = (machine) => machine.process.dhash.clock

/** A ring with a host for each of these errors of its clock. */
async function ring(skewsMs, settings = {}) {
  const world = new World(1, { positions: 1, stores: false, ...settings })
  const { timeline, machines } = world
  await world.populate(skewsMs.length, (machine) => (machine.skewMs = skewsMs[machines.indexOf(machine)]))
  const done = (promise) => timeline.finish(Promise.resolve(promise), MINUTE_MS)
  await timeline.run(MINUTE_MS)
  return {
    world,
    timeline,
    done,
    hosts: [...machines],
    /** How far a node's agreed time is from the truth, in whole minutes, as a user's call would find it. */
    errorOf: async (machine) => {
      await done(clockOf(machine).synced())
      return Math.round((clockOf(machine).wallMs() - timeline.wallMs()) / MINUTE_MS) * MINUTE_MS + 0
    },
    start: async (machine, skewMs) => {
      machine.skewMs = skewMs
      await done(machine.start())
      await done(clockOf(machine).synced())
      return machine
    },
    isolate: ({ host }) => (world.network.blocked = (from, to) => (from === host) !== (to === host)),
  }
}

test('hosts and clients go by the majority, and can prove ages from before they started', async () => {
  const { world, timeline, hosts, errorOf, start } = await ring([YEAR_MS, 0, 0, -YEAR_MS, 0])
  const client = await start(world.add({ client: true }), 10 * YEAR_MS)
  for (const node of [...hosts, client]) {
    expect(await errorOf(node)).toBe(0)
    expect(clockOf(node).provenAgeMs(timeline.wallMs() - DAY_MS)).toBeCloseTo(DAY_MS, -4)
    expect(clockOf(node).provenAgeMs(timeline.wallMs() + 1000)).toBe(0)
  }
})

test('clocks that are wrong in different ways prove nothing', async () => {
  const { timeline, hosts } = await ring([0, YEAR_MS, 2 * YEAR_MS])
  for (const host of hosts) expect(clockOf(host).provenAgeMs(timeline.wallMs())).toBeLessThanOrEqual(timeline.now())
})

test.for([YEAR_MS, -YEAR_MS])('of two hosts, one that restarts first and %i ms off does not win', async (skewMs) => {
  const { timeline, hosts, errorOf, start } = await ring([0, 0])
  for (const host of hosts) host.crash(true)
  await start(hosts[0], skewMs)
  await timeline.run(20 * MINUTE_MS)
  await start(hosts[1], 0)
  await timeline.run(MINUTE_MS)
  for (const host of hosts) expect(await errorOf(host)).toBe(0)
  expect(hosts.map((host) => Math.sign(clockOf(host).ownOffsetMs))).toEqual([Math.sign(skewMs), 0])
})

test('two wrong hosts that are cut off from three prove nothing, and take the right time when they are back', async () => {
  const { world, timeline, hosts, errorOf, start } = await ring([0, 0, 0, 0, 0])
  const few = hosts.slice(0, 2)
  const isFew = (name) => few.some(({ host }) => host === name)
  world.network.blocked = (from, to) => isFew(from) !== isFew(to)
  const writtenAtMs = timeline.wallMs()
  for (const host of few) host.crash(true)
  for (const host of few) await start(host, YEAR_MS)
  await timeline.run(20 * MINUTE_MS)
  for (const host of few) expect(clockOf(host).provenAgeMs(writtenAtMs)).toBeLessThan(25 * MINUTE_MS)
  world.network.blocked = () => false
  await timeline.run(10 * MINUTE_MS)
  for (const host of hosts) expect(await errorOf(host)).toBe(0)
})

test('a cut-off host ignores a jump back, and takes a leap forward for a sleep that proves no age', async () => {
  const { timeline, hosts, errorOf, isolate } = await ring([0, 0, 0])
  const [host] = hosts
  isolate(host)
  host.skewMs = -YEAR_MS
  expect(await errorOf(host)).toBe(0)
  host.skewMs = 0
  expect(await errorOf(host)).toBe(0)
  const asleepAtMs = timeline.wallMs()
  host.skewMs = DAY_MS
  expect(await errorOf(host)).toBe(DAY_MS)
  expect(clockOf(host).provenAgeMs(asleepAtMs)).toBeLessThan(MINUTE_MS)
})

test("a client that has just started proves ages in a ring of one by its host's running time, across restarts", async () => {
  const { world, timeline, hosts, start } = await ring([0])
  const writtenAtMs = timeline.wallMs()
  await timeline.run(60 * MINUTE_MS)
  hosts[0].crash(true)
  await start(hosts[0], YEAR_MS)
  const client = await start(world.add({ client: true }), YEAR_MS)
  expect(clockOf(client).provenAgeMs(writtenAtMs)).toBeGreaterThan(50 * MINUTE_MS)
  expect(clockOf(client).provenAgeMs(writtenAtMs)).toBeLessThan(61 * MINUTE_MS)
})

test.for([
  [0, YEAR_MS],
  [YEAR_MS, 0],
])("a lone host's trash period takes its time, when its clock's error goes from %i to %i", async ([before, after]) => {
  const { world, timeline, hosts, done, start } = await ring([before], { stores: true, trashMs: 60 * MINUTE_MS })
  const { withStore, dhash } = hosts[0].process
  const pins = new SpacePins(withStore, 'user', () => {})
  const body = Buffer.from('removed')
  const key = keyOf(toHex(sha256(body)), BLOCK)
  const pin = await done(pins.create())
  await done(dhash.put(key, { state: fromHex(pin.id), body }))
  await done(pins.remove(pin))
  // Long enough for a sweep to note the removal.
  await timeline.run(25 * MINUTE_MS)
  hosts[0].crash(true)
  await start(hosts[0], after)
  await timeline.run(30 * MINUTE_MS)
  expect(world.ledger.of(key).on.size).toBe(1)
  await timeline.run(90 * MINUTE_MS)
  expect(world.ledger.of(key).on.size).toBe(0)
})

test('a lone host that starts in 1970 goes on from the last time that it knew', async () => {
  const { timeline, hosts, errorOf, start } = await ring([0])
  await timeline.run(20 * MINUTE_MS)
  hosts[0].crash(true)
  await start(hosts[0], -timeline.wallMs())
  expect(Math.abs(await errorOf(hosts[0]))).toBeLessThan(10 * MINUTE_MS)
})

test.for([
  ['a year behind', () => -YEAR_MS, { isSet: false, isKnown: true }],
  ['a week behind, and set at a restart', () => -7 * DAY_MS, { isSet: true, isKnown: false }],
  ['in 1970', (timeline) => -timeline.wallMs(), { isSet: false, isKnown: true }],
  ['in 1970, and set at a restart', (timeline) => -timeline.wallMs(), { isSet: true, isKnown: true }],
])(
  'what a lone host dated while it was %s is not old when a majority comes',
  async ([, errorOn, { isSet, isKnown }]) => {
    const { world, timeline, hosts, errorOf, start } = await ring([errorOn(new World(1).timeline)])
    const [founder] = hosts
    const [datedMs, writtenAt] = [clockOf(founder).wallMs(), timeline.now()]
    await timeline.run(10 * MINUTE_MS)
    if (isSet) {
      founder.crash(true)
      await start(founder, 0)
    }
    const joiners = [await start(world.add(), 0), await start(world.add(), 0)]
    await timeline.run(10 * MINUTE_MS)
    const laterMs = timeline.wallMs()
    // The one host that saw it all need not be there to tell.
    founder.crash(true)
    for (const host of joiners) {
      host.crash(true)
      await start(host, 0)
    }
    await timeline.run(20 * MINUTE_MS)
    for (const node of [...joiners, await start(world.add({ client: true }), 0)]) {
      expect(await errorOf(node)).toBe(0)
      expect(clockOf(node).provenAgeMs(datedMs)).toBeLessThanOrEqual(timeline.now() - writtenAt)
      // A plausible clock that is set at a restart looks just like a week spent off, in which lifetimes do run out.
      const leftMs = clockOf(node).endOf(datedMs, datedMs + DAY_MS) - timeline.wallMs()
      expect(leftMs > DAY_MS - 60 * MINUTE_MS && leftMs < DAY_MS).toBe(isKnown)
      expect(clockOf(node).provenAgeMs(laterMs)).toBeGreaterThan(19 * MINUTE_MS)
    }
  },
)

test('what a host dated while it had lost its clock and the others were off is not old when they return', async () => {
  const { timeline, hosts, errorOf, start } = await ring([0, 0, 0])
  for (const host of hosts) host.crash(true)
  await timeline.run(30 * DAY_MS)
  await start(hosts[0], -timeline.wallMs())
  const [datedMs, writtenAt] = [clockOf(hosts[0]).wallMs(), timeline.now()]
  for (const host of hosts.slice(1)) await start(host, 0)
  await timeline.run(10 * MINUTE_MS)
  for (const host of hosts) {
    expect(await errorOf(host)).toBe(0)
    expect(clockOf(host).provenAgeMs(datedMs)).toBeLessThanOrEqual(timeline.now() - writtenAt)
  }
})

test.for([0, 10])(
  'records and pins outlive the correction of a ring of two, in a restart of %i minutes',
  async (minutes) => {
    const { timeline, hosts, done, errorOf, start } = await ring([0, 0], { stores: true })
    const [right, behind] = hosts
    for (const host of hosts) host.crash(true)
    await timeline.run(60 * DAY_MS)
    await start(behind, -60 * DAY_MS)
    await start(right, 0)
    await timeline.run(MINUTE_MS)
    expect(await errorOf(right)).toBe(-60 * DAY_MS)
    const pinsOn = ({ process }) => new SpacePins(process.withStore, 'user', () => {})
    const recordsOn = ({ process }) => createRecords(process.withStore)
    await done(pinsOn(right).create({ ttlMs: DAY_MS }))
    await done(recordsOn(right).put('key', 'value', { ttlMs: DAY_MS }))

    behind.crash(true)
    await timeline.run(minutes * MINUTE_MS)
    await start(behind, 0)
    for (const [waitMs, state, value] of [
      [MINUTE_MS, 'kept', new TextEncoder().encode('value')],
      // The two hosts leap at different moments, and the time between those is not counted.
      [DAY_MS + 10 * MINUTE_MS, 'expired', undefined],
    ]) {
      await timeline.run(waitMs)
      for (const host of hosts) {
        expect(await errorOf(host)).toBe(0)
        expect(await done(pinsOn(host).list({ ended: true }))).toMatchObject([{ state }])
        expect((await done(recordsOn(host).get('key')))?.value).toEqual(value)
      }
    }
  },
)

test('a lone host that wakes a year ahead shows what has a lifetime, which ends on time once the clock is set', async () => {
  const { timeline, hosts, done, start } = await ring([0], { stores: true })
  const records = () => createRecords(hosts[0].process.withStore)
  await done(records().put('key', 'value', { ttlMs: 60 * MINUTE_MS }))
  for (const skewMs of [YEAR_MS, 0]) {
    hosts[0].crash(true)
    await start(hosts[0], skewMs)
    expect(await done(records().get('key'))).toBeDefined()
  }
  await timeline.run(70 * MINUTE_MS)
  expect(await done(records().get('key'))).toBeUndefined()
})

test('a host that was behind while it could reach nobody lengthens no lifetime', async () => {
  const { world, timeline, hosts, errorOf, start, isolate } = await ring([0, 0, 0])
  hosts[0].crash(true)
  const writtenAtMs = timeline.wallMs()
  await timeline.run(60 * MINUTE_MS)
  isolate(hosts[0])
  await start(hosts[0], -timeline.wallMs())
  world.network.blocked = () => false
  await timeline.run(20 * MINUTE_MS)
  for (const host of hosts) {
    expect(await errorOf(host)).toBe(0)
    expect(clockOf(host).endOf(writtenAtMs, writtenAtMs + DAY_MS)).toBe(writtenAtMs + DAY_MS)
  }
})

test('a majority does not take a date in 1970 for an old one', async () => {
  const { timeline, hosts } = await ring([0, 0])
  for (const host of hosts) expect(clockOf(host).provenAgeMs(DAY_MS)).toBeLessThanOrEqual(timeline.now())
})

test.for([
  [2, 1],
  [5, 2],
  [3, 2],
])('in an open ring of %i, %i who lie about the time make nothing old', async ([size, liars]) => {
  const { timeline, hosts, errorOf } = await ring(Array(size).fill(0), { open: true })
  const honest = hosts.slice(liars)
  for (const { process } of hosts.slice(0, liars)) {
    const dateMs = () => timeline.wallMs() + YEAR_MS
    const running = { runMs: YEAR_MS, marks: [{ runMs: 0, wallMs: timeline.wallMs() }] }
    process.endpoint.handle(TIME, async () => ({ clockMs: dateMs(), agreedMs: dateMs(), standing: 2, running }))
  }
  const writtenAtMs = timeline.wallMs()
  await timeline.run(10 * MINUTE_MS)
  for (const host of honest) {
    expect(await errorOf(host)).toBe(2 * liars > size ? YEAR_MS : 0)
    expect(clockOf(host).provenAgeMs(writtenAtMs)).toBeLessThan(11 * MINUTE_MS)
  }
})

test('an idle client never asks for the time, and an idle host asks each other host every few minutes', async () => {
  const { world, timeline, start } = await ring([0, 0, 0])
  await start(world.add({ client: true }), 0)
  await timeline.run(MINUTE_MS)
  let asked = 0
  world.network.onReply = (_host, method) => (asked += Number(method === TIME))
  await timeline.run(60 * MINUTE_MS)
  // Three hosts that each ask two others twelve times, give or take.
  expect(asked).toBeGreaterThan(55)
  expect(asked).toBeLessThan(90)
})
