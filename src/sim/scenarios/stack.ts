import { MINUTE_MS, REBALANCE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { converge } from '../checks.ts'
import { Faults } from '../faults.ts'
import { Ending } from '../stack/ending.ts'
import { Facts } from '../stack/facts.ts'
import { FolderWork } from '../stack/folder-work.ts'
import { lifeFaults } from '../stack/life-faults.ts'
import { NewerWork } from '../stack/newer-work.ts'
import { People } from '../stack/people.ts'
import { FAULTY_MS, TRASH_MS } from '../stack/periods.ts'
import { PinWork } from '../stack/pin-work.ts'
import { RecordWork } from '../stack/record-work.ts'
import { RemovalWork } from '../stack/removal-work.ts'
import { TableWork } from '../stack/table-work.ts'
import { VolumeWork } from '../stack/volume-work.ts'
import type { Setting, Workload } from '../stack/workload.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const CALL_EVERY_MS = 2 * SECOND_MS
const CLIENTS = 2
const MAX_MACHINES = 10

const WORKLOADS: ((setting: Setting) => Workload)[] = [
  (setting) => new RecordWork(setting),
  (setting) => new TableWork(setting),
  (setting) => new VolumeWork(setting),
  (setting) => new FolderWork(setting),
  (setting) => new RemovalWork(setting),
  (setting) => new PinWork(setting),
]

/**
 * The `stack` scenario. Simulated users work with records, tables, volumes, folders and pinned files on a small ring,
 * under faults. It tests that nothing they are told is untrue. In `../stack/`, each `*-work.ts` is one workload,
 * `model.ts` checks the answers, `facts.ts` has the excuses, and `final-checks.ts` checks the healed ring.
 */
export async function runStack({ seed }: SimInput): Promise<SimResult> {
  // The shape of the history comes from a random source of its own, since the world's does not exist yet.
  const dice = new Timeline(-seed)
  const world = new World(seed, {
    replicas: dice.pick([2, 3, 3, 3, 3, 3])!,
    positions: dice.pick([1, 2, 4])!,
    trashMs: TRASH_MS,
    repairDelayMs: dice.pick([20, 60, 300])! * SECOND_MS,
    rebalanceMs: dice.pick([MINUTE_MS, REBALANCE_MS, REBALANCE_MS])!,
  })
  const { timeline, trace } = world
  world.ledger.allReclaimable = true
  const facts = new Facts(world)
  const people = new People(world, facts)
  const setting = { world, facts, people, public: dice.random() < 0.6 }
  // Each history has only some workloads and some kinds of fault, since one can hide what another would show.
  const workloads = sample(dice, WORKLOADS, dice.pick([1, 1, 1, 2])!).map((create) => create(setting))
  const faults = new Faults(world, MAX_MACHINES)
  const life = lifeFaults(world, faults, facts)
  const kinds = [
    ...sample(dice, Object.keys(faults.kinds), dice.between(0, 3)),
    ...sample(dice, Object.keys(life), dice.between(1, 3)),
  ]
  Object.assign(faults.kinds, life)
  if (kinds.includes('upgrade')) {
    workloads.push(new NewerWork(setting))
    // New hosts run the older version, so joins put older hosts into a ring that has been upgraded.
    kinds.push('join')
  }

  // A disaster kills as many hosts as there are copies, and two more must survive to be a ring.
  const hosts = dice.pick(kinds.includes('disaster') ? [5, 6] : [1, 2, 3, 3, 3, 3, 3, 4, 4, 5, 6])!
  const crowded = dice.pick(workloads.filter((workload) => workload.visit !== undefined))
  let crowd = crowded === undefined ? 0 : crowdSize(dice)
  const names = workloads.map(({ model }) => model.name)
  trace.push(JSON.stringify({ hosts, workloads: names, kinds, crowd, public: setting.public, ...world.settings }))

  await world.populate(hosts)
  const clients = Array.from({ length: CLIENTS }, () => world.add({ client: true }))
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  for (const workload of workloads) await timeline.finish(workload.prepare(people.resident(clients[0]!)), MINUTE_MS)

  const regulars = [...clients, world.machines[0]!]
  const faultEveryMs = dice.pick([15, 40, 90])! * SECOND_MS
  const end = timeline.now() + FAULTY_MS
  while (timeline.now() < end && world.violations.length === 0) {
    if (timeline.random() < CALL_EVERY_MS / faultEveryMs) {
      faults.strike(timeline.pick(kinds)!)
      if (crowded !== undefined && crowd > 0) {
        world.note(`${crowd} short-lived programs begin to write to ${crowded.model.name}`)
        // One host is off while the crowd writes. It returns with a version whose writer is too old for a context to
        // name. The ring must still see that this version was replaced, or the old value comes back.
        for (const away of sample(timeline, world.members().slice(1), 1)) {
          world.note(`${away.host} is switched off meanwhile`)
          faults.outage(away, FAULTY_MS)
        }
        people.crowd(crowded, crowd, 1)
        crowd = 0
      }
    }
    facts.watch()
    people.watch()
    people.use(timeline.pick(workloads)!, regulars)
    await timeline.run(timeline.exponential(CALL_EVERY_MS))
  }

  // An older host cannot hold entries of the newer kind. Those entries can reach all of their holders, as the final
  // checks demand, only when every host has been upgraded.
  for (const machine of kinds.includes('upgrade') ? world.machines.filter(({ newer }) => !newer) : []) {
    machine.newer = true
    faults.outage(machine)
  }
  faults.heal()
  for (const machine of world.machines) machine.skewMs = 0
  await new Ending(world, facts, people, workloads).run()
  const sum = (name: keyof Workload['model']['counts']): number =>
    workloads.reduce((total, { model }) => total + model.counts[name], 0)
  const figures = {
    writes: sum('acknowledged'),
    degradedWrites: sum('degraded'),
    currentAnswers: sum('current'),
    staleAnswers: sum('stale'),
    ...people.counts,
    dataDestroyed: Number(facts.destroyedAt.size > 0),
    clocksMisled: Number(facts.clocksMisled),
    calls: world.network.calls,
  }
  return { figures, violations: world.violations, trace }
}

/**
 * How many short-lived programs write once each. A context names at most `MAX_CONTEXT_ACTORS` writers, and older ones
 * are archived, so every crowd is larger than that. Most histories have none, as a crowd costs more than all the rest.
 */
function crowdSize(dice: Timeline): number {
  const chance = dice.random()
  return chance < 0.006 ? dice.between(1100, 2500) : chance < 0.08 ? dice.between(140, 260) : 0
}
