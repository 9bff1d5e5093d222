import { MEMBER_CACHE_HOSTS, MINUTE_MS, REBALANCE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { BlockTraffic } from '../block-traffic.ts'
import { acknowledgeWipes, converge, forgetTheDead } from '../checks.ts'
import { Faults } from '../faults.ts'
import type { Machine } from '../machine.ts'
import { PinTraffic } from '../pin-traffic.ts'
import { RecordTraffic } from '../record-traffic.ts'
import { addReplicaChanges } from '../replica-changes.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const FAULTY_MS = 4 * MINUTE_MS
/** Long enough for the slowest probes of absent hosts, and for the scrub to check every stored block. */
const HEALING_MS = 120 * MINUTE_MS
const CALL_EVERY_MS = 400

/**
 * The `faults` scenario. It grows a small ring, uses blocks, records and pins under a random mix of faults, and lets
 * the ring heal. The checks are in `checks.ts`, the ledger and the three traffic classes.
 */
export async function runHistory({ seed, zones }: SimInput): Promise<SimResult> {
  // The shape of the history comes from a random source of its own, since the world's does not exist yet.
  const setupRandom = new Timeline(-seed)
  const world = new World(seed, {
    zones,
    replicas: setupRandom.pick([1, 2, 3, 3, 3, 3, 4])!,
    positions: setupRandom.pick([1, 1, 2, 4, 16])!,
    cacheHosts: setupRandom.pick([0, MEMBER_CACHE_HOSTS])!,
    trashMs: 4 * MINUTE_MS,
    repairDelayMs: setupRandom.pick([20, 60, 300])! * SECOND_MS,
    rebalanceMs: setupRandom.pick([15 * SECOND_MS, REBALANCE_MS])!,
  })
  const { timeline, trace } = world
  trace.push(JSON.stringify(world.settings))
  const faults = new Faults(world)
  // "Not found" for an acknowledged block is excused if its receipt said `degraded`. It is not excused because hosts
  // took each other for dead: the mistakes that follow from that are what this scenario looks for.
  const traffic = new BlockTraffic(world, ({ degraded }) => !degraded)
  const records = new RecordTraffic(world)
  const pins = new PinTraffic(world)
  const unfinished = new Set<{ machine: Machine; process: unknown }>()

  await timeline.finish(world.add().start({ found: true }), MINUTE_MS)
  const client = world.add({ client: true })
  client.cacheHosts = MEMBER_CACHE_HOSTS
  const joiners = Array.from({ length: setupRandom.pick([0, 1, 2, 3, 4, 6, 9, 14, 22])! }, () => world.add())
  for (const machine of joiners) machine.pace = 0.95 + 0.1 * timeline.random()
  await timeline.finish(Promise.all([client, ...joiners].map((machine) => machine.start())), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  await traffic.fill(40)
  for (const machine of [client, timeline.pick(world.members())!]) records.watch(machine)

  // Each history has only some kinds of fault, since one kind can hide what another would show.
  const kinds = sample(setupRandom, Object.keys(faults.kinds), setupRandom.between(1, 6))
  addReplicaChanges(seed, world, faults.kinds, kinds)
  const faultEveryMs = setupRandom.pick([4, 15, 40])! * SECOND_MS
  let vouchedReads = 0
  for (
    const end = timeline.now() + FAULTY_MS;
    timeline.now() < end;
    await timeline.run(timeline.exponential(CALL_EVERY_MS))
  ) {
    if (timeline.random() < CALL_EVERY_MS / faultEveryMs) faults.inject(timeline.pick(kinds)!)
    const user = timeline.pick([client, ...world.members()])!
    const written = timeline.pick(timeline.random() < 0.5 ? traffic.written : traffic.written.slice(-5))!
    const action = timeline.random()
    let use: Promise<unknown>
    if (action < 0.15) use = traffic.write(user)
    else if (action < 0.2) use = traffic.readAbsent(user)
    else if (action < 0.4) use = records.use(user)
    else if (action < 0.46) use = pins.use(user)
    else {
      vouchedReads += Number(!written.degraded)
      use = traffic.read(user, written)
    }
    const call = { machine: user, process: user.process }
    unfinished.add(call)
    void use.catch(world.onError).finally(() => unfinished.delete(call))
  }

  faults.heal()
  await timeline.run(world.settings.repairDelayMs)
  await converge(world, HEALING_MS, 15 * SECOND_MS, () => {
    forgetTheDead(world)
    acknowledgeWipes(world)
    const hung = [...unfinished].find(({ machine, process }) => machine.process === process)
    return hung === undefined ? pins.leak() : `a call on ${hung.machine.host} has not ended`
  })
  if (world.violations.length === 0) {
    // A watcher's hosts may have been away until just now.
    await timeline.run(MINUTE_MS)
    await checkReads(world, traffic)
    await records.check()
    await pins.check()
  }
  const { found, 'not found': notFound, unavailable, refused } = traffic.outcomes
  const figures = {
    written: traffic.written.length,
    refused,
    found,
    notFound,
    unavailable,
    vouchedReads,
    recordWrites: records.attempts.length,
    calls: world.network.calls,
  }
  return { figures, violations: world.violations, trace }
}

/**
 * Tests two promises of a healed ring: every acknowledged block can be read, unless faults destroyed all of its copies,
 * and every host can say "not found" of a block that nobody wrote.
 */
async function checkReads(world: World, traffic: BlockTraffic): Promise<void> {
  for (const { key } of await traffic.readAll()) {
    if (!world.ledger.of(key).lostToFault) world.violate(`${key.slice(0, 8)} was acknowledged and cannot be read`)
  }
  const absent = world.members().map((machine) => traffic.readAbsent(machine))
  const outcomes = await world.timeline.finish(Promise.all(absent), MINUTE_MS)
  if (outcomes.some((outcome) => outcome !== 'not found'))
    world.violate('a healthy ring cannot say that a block is absent')
}
