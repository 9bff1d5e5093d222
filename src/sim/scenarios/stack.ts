import { MINUTE_MS, REBALANCE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { converge } from '../checks.ts'
import { Faults } from '../faults.ts'
import { addReplicaChanges } from '../replica-changes.ts'
import type { WorldSettings } from '../settings.ts'
import { everydayFaults } from '../stack/everyday-faults.ts'
import { Facts } from '../stack/facts.ts'
import { FinalChecks } from '../stack/final-checks.ts'
import { FolderWork } from '../stack/folder-work.ts'
import { NewerWork } from '../stack/newer-work.ts'
import { FAULTY_MS, TRASH_MS } from '../stack/periods.ts'
import { PinWork } from '../stack/pin-work.ts'
import { RecordWork } from '../stack/record-work.ts'
import { RemovalWork } from '../stack/removal-work.ts'
import { SyncedWork } from '../stack/synced-work.ts'
import { TableWork } from '../stack/table-work.ts'
import { UserPool } from '../stack/user-pool.ts'
import { VolumeWork } from '../stack/volume-work.ts'
import type { WorkloadContext, Workload } from '../stack/workload.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const CALL_EVERY_MS = 2 * SECOND_MS
const CLIENTS = 2
const MAX_MACHINES = 10

export const WORKLOADS: ((context: WorkloadContext) => Workload)[] = [
  (context) => new RecordWork(context),
  (context) => new TableWork(context),
  (context) => new VolumeWork(context),
  (context) => new FolderWork(context),
  (context) => new RemovalWork(context),
  (context) => new PinWork(context),
]

/**
 * The `stack` scenario. Simulated users work with records, tables, volumes, folders and pinned files on a small ring,
 * under faults. It tests that nothing they are told is untrue. In `../stack/`, each `*-work.ts` is one workload,
 * `model.ts` checks the answers, `facts.ts` has the excuses, and `final-checks.ts` checks the healed ring.
 */
export async function runStack(
  { seed }: SimInput,
  choices = WORKLOADS,
  more: Pick<WorldSettings, 'registers'> = {},
): Promise<SimResult> {
  // The shape of the history comes from a random source of its own, since the world's does not exist yet.
  const setupRandom = new Timeline(-seed)
  const world = new World(seed, {
    replicas: setupRandom.pick([2, 3, 3, 3, 3, 3])!,
    positions: setupRandom.pick([1, 2, 4])!,
    access: 'devices',
    trashMs: TRASH_MS,
    repairDelayMs: setupRandom.pick([20, 60, 300])! * SECOND_MS,
    rebalanceMs: setupRandom.pick([MINUTE_MS, REBALANCE_MS, REBALANCE_MS])!,
    ...more,
  })
  const { timeline, trace } = world
  world.ledger.allReclaimable = true
  const facts = new Facts(world)
  const userPool = new UserPool(world, facts)
  const context = { world, facts, userPool, public: setupRandom.random() < 0.6 }
  // Each history has only some workloads and some kinds of fault, since one can hide what another would show.
  const workloads = sample(setupRandom, choices, setupRandom.pick([1, 1, 1, 2])!).map((create) => create(context))
  const faults = new Faults(world, MAX_MACHINES)
  const everyday = everydayFaults(world, faults, facts)
  const kinds = [
    ...sample(setupRandom, Object.keys(faults.kinds), setupRandom.between(0, 3)),
    ...sample(setupRandom, Object.keys(everyday), setupRandom.between(1, 3)),
  ]
  Object.assign(faults.kinds, everyday)
  addReplicaChanges(seed, world, faults.kinds, kinds)
  if (kinds.includes('upgrade')) {
    workloads.push(new NewerWork(context))
    // New hosts run the older version, so joins put older hosts into a ring that has been upgraded.
    kinds.push('join')
  }

  // A disaster kills as many hosts as there are copies, and two more must survive to be a ring.
  const hosts = setupRandom.pick(kinds.includes('disaster') ? [5, 6] : [1, 2, 3, 3, 3, 3, 3, 4, 4, 5, 6])!
  const crowded = setupRandom.pick(workloads.filter((workload) => workload.writeOnce !== undefined))
  let crowd = crowded === undefined ? 0 : crowdSize(setupRandom)
  const names = workloads.map(({ model }) => model.name)
  trace.push(JSON.stringify({ hosts, workloads: names, kinds, crowd, public: context.public, ...world.settings }))

  await world.populate(hosts)
  const clients = Array.from({ length: CLIENTS }, () => world.add({ client: true }))
  userPool.tokenMachines.add(clients[1]!)
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  for (const workload of workloads)
    await timeline.finish(workload.prepare(userPool.longRunningUser(clients[0]!)), MINUTE_MS)

  const usualMachines = [...clients, world.machines[0]!]
  const faultEveryMs = setupRandom.pick([15, 40, 90])! * SECOND_MS
  const end = timeline.now() + FAULTY_MS
  while (timeline.now() < end && world.violations.length === 0) {
    if (timeline.random() < CALL_EVERY_MS / faultEveryMs) {
      faults.inject(timeline.pick(kinds)!)
      if (crowded !== undefined && crowd > 0) {
        world.note(`${crowd} short-lived programs begin to write to ${crowded.model.name}`)
        // One host is off while the crowd writes. It returns with a version whose writer is too old for a context to
        // name. The ring must still see that this version was replaced, or the old value comes back.
        for (const away of sample(timeline, world.members().slice(1), 1)) {
          world.note(`${away.host} is switched off meanwhile`)
          faults.outage(away, FAULTY_MS)
        }
        userPool.crowd(crowded, crowd, 1)
        crowd = 0
      }
    }
    facts.watch()
    userPool.watch()
    userPool.use(timeline.pick(workloads)!, usualMachines)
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
  await new FinalChecks(world, facts, userPool, workloads).run()
  return { figures: figuresOf(world, facts, userPool, workloads), violations: world.violations, trace }
}

/** The `sync` scenario: three folders that are kept in step, under the faults of `stack`. */
export function runSync(input: SimInput): Promise<SimResult> {
  return runStack(input, [(context) => new SyncedWork(context)])
}

export function figuresOf(world: World, facts: Facts, userPool: UserPool, workloads: Workload[]): SimResult['figures'] {
  const sum = (name: keyof Workload['model']['counts']): number =>
    workloads.reduce((total, { model }) => total + model.counts[name], 0)
  return {
    writes: sum('acknowledged'),
    degradedWrites: sum('degraded'),
    currentAnswers: sum('current'),
    staleAnswers: sum('stale'),
    ...userPool.counts,
    dataDestroyed: Number(facts.destroyedAt.size > 0),
    clocksMisled: Number(facts.wrongClocksAgreed),
    calls: world.network.calls,
  }
}

/**
 * How many short-lived programs write once each. A context names at most `MAX_CONTEXT_ACTORS` writers, and older ones
 * are archived, so every crowd is larger than that. Most histories have none, as a crowd costs more than all the rest.
 */
function crowdSize(setupRandom: Timeline): number {
  const chance = setupRandom.random()
  return chance < 0.006 ? setupRandom.between(1100, 2500) : chance < 0.08 ? setupRandom.between(140, 260) : 0
}
