import { live } from '../../chord/sighting.ts'
import { InvalidInputError } from '../../errors.ts'
import { MEMBER_CACHE_HOSTS, MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { CLOCKWISE } from '../../ring/circle.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import { sample } from '../../time/clock.ts'
import type { Machine } from '../machine.ts'
import type { World } from '../world.ts'
import { MAX_CACHING_HOSTS, worldFor, type SimInput, type SimResult } from './input.ts'

/** In a ring too large for every host's cache, this many are given one, and make the lookups. */
const CACHING_SAMPLE = 128
/** The paper's hosts stabilize every 15 to 45 seconds. */
const STABILIZE_MS = 30 * SECOND_MS
/** The paper makes one a second. Coming faster, each meets the same churn, and the run is shorter. */
const LOOKUP_EVERY_MS = 40

/** The Chord paper's experiments: lookups of random ids in a stable ring, after a mass failure, or under churn. */
export async function runLookups(input: SimInput): Promise<SimResult> {
  const { seed, fail = 0, churn = 0, positions = 1, overlay, lookups = 10_000 } = input
  if (fail > 0 && churn > 0)
    throw new InvalidInputError('A mass failure stops all upkeep, so it cannot be combined with churn.')
  const sampled = overlay !== 'chord' && (input.nodes ?? 0) > MAX_CACHING_HOSTS
  const { world, nodes } = worldFor(
    { ...input, positions, overlay: sampled ? 'chord' : overlay },
    // The paper's hosts always take the closest finger.
    { stabilizeMs: STABILIZE_MS, stores: false, selection: false },
  )
  const { timeline } = world
  let caching = sampled ? CACHING_SAMPLE : 0
  await world.populate(nodes, (machine) => {
    if (caching-- > 0) machine.cacheHosts = MEMBER_CACHE_HOSTS
  })
  const truth = world.truth()
  const origins = (): Machine[] => world.members().filter((machine) => !sampled || machine.cacheHosts > 0)
  if (sampled)
    for (const { process } of origins()) process!.chord.view.learn(truth.hosts().map(({ member }) => live(member)))
  await warmUp(world)

  const present = new Set<Host>(world.machines.map(({ host }) => host))
  if (fail > 0) {
    // The paper measures before any repair, so upkeep stops on every host. They still answer.
    await timeline.finish(Promise.all(world.machines.map(({ process }) => process!.chord.stop())), MINUTE_MS)
    const spared = timeline.pick(origins())
    for (const machine of sample(
      timeline,
      world.machines.filter((other) => other !== spared),
      Math.round(fail * nodes),
    )) {
      machine.crash(false)
      present.delete(machine.host)
    }
  }

  let askers = origins()
  const busy = new Map<Machine, number>()
  const join = async (): Promise<void> => {
    const machine = world.add()
    await machine.start()
    truth.set(machine.process!.chord.self!, 'live')
    present.add(machine.host)
    askers = origins().filter(({ host }) => present.has(host))
  }
  const leave = async (): Promise<void> => {
    const idle = world
      .members()
      .filter((other) => present.has(other.host) && !busy.get(other) && (!sampled || other.cacheHosts === 0))
    const machine = idle.length > 1 ? timeline.pick(idle)! : undefined
    if (machine === undefined) return
    present.delete(machine.host)
    askers = askers.filter((other) => other !== machine)
    await machine.process!.chord.announce('left')
    machine.crash(false)
  }
  for (const event of churn > 0 ? [join, leave] : []) {
    const again = (): void =>
      void timeline.after(timeline.exponential(SECOND_MS / churn), () => (event().catch(world.onError), again()))
    again()
  }

  const total = { wrong: 0, hops: 0, timeouts: 0 }
  const lookUp = async (index: number): Promise<void> => {
    const id = toHex(sha256(`${seed}/${index}`))
    const machine = timeline.pick(askers)!
    busy.set(machine, (busy.get(machine) ?? 0) + 1)
    try {
      const { owner, hops, timeouts } = await machine.process!.chord.lookup(id)
      total.hops += hops
      total.timeouts += timeouts
      let successor: Host | undefined
      truth.walk(id, CLOCKWISE, ({ host }) => !present.has((successor = host)))
      // A host counts from the end of its join to the start of its leave, so reaching one outside that time is wrong.
      if (owner.host !== successor) total.wrong++
    } catch (error) {
      world.onError(error)
      total.wrong++
    }
    busy.set(machine, busy.get(machine)! - 1)
  }
  const running: Promise<void>[] = []
  for (let index = 0; index < lookups; index++) {
    running.push(lookUp(index))
    // Without churn the time between lookups changes nothing, and only costs upkeep to simulate.
    await timeline.run(churn > 0 ? timeline.exponential(LOOKUP_EVERY_MS) : 1)
  }
  await timeline.finish(Promise.all(running), 30 * MINUTE_MS)
  const figures = {
    lookups,
    wrong: total.wrong,
    meanHops: total.hops / lookups,
    meanTimeouts: total.timeouts / lookups,
  }
  return { figures, violations: world.violations }
}

/** Lets the hosts find their fingers, or fill their caches, by themselves. */
async function warmUp(world: World): Promise<void> {
  const { timeline, machines } = world
  await timeline.run(STABILIZE_MS / 2)
  const filled = (): boolean => machines.every(({ process }) => process!.chord.view.table.size === machines.length)
  if (world.settings.cacheHosts > 0) await timeline.until(filled, 10 * MINUTE_MS, 5 * SECOND_MS)
}
