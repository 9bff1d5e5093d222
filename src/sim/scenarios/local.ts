import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { sample } from '../../time/clock.ts'
import { converge } from '../checks.ts'
import { Faults } from '../faults.ts'
import { Device } from '../local/device.ts'
import { LocalWork } from '../local/local-work.ts'
import { everydayFaults } from '../stack/everyday-faults.ts'
import { Facts } from '../stack/facts.ts'
import { FinalChecks } from '../stack/final-checks.ts'
import { FAULTY_MS, LIFE_CYCLE_MS, TRASH_MS } from '../stack/periods.ts'
import { UserPool } from '../stack/user-pool.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const CALL_EVERY_MS = 2 * SECOND_MS
const FAULT_EVERY_MS = { ring: 60 * SECOND_MS, device: 30 * SECOND_MS }
const MAX_MACHINES = 10

/**
 * The `local` scenario. Two devices, with two tabs each, work in a local space and a local volume, and are cut off for
 * longer than it takes the ring to free what they last saw. Meanwhile the ring has the faults of `stack`, and another
 * user who keeps replacing things. `../local/local-work.ts` has the calls, and `../local/writes.ts` the checks.
 */
export async function runLocal({ seed }: SimInput): Promise<SimResult> {
  const setupRandom = new Timeline(-seed)
  const world = new World(seed, {
    replicas: setupRandom.pick([2, 3, 3, 3])!,
    positions: setupRandom.pick([1, 2, 4])!,
    access: 'devices',
    trashMs: TRASH_MS,
    repairDelayMs: setupRandom.pick([20, 60, 300])! * SECOND_MS,
  })
  const { timeline, trace } = world
  world.ledger.allReclaimable = true
  const facts = new Facts(world)
  const userPool = new UserPool(world, facts)
  const faults = new Faults(world, MAX_MACHINES)
  // Hosts of another version need the workload that `stack` has for them.
  const { upgrade: _upgrade, ...everyday } = everydayFaults(world, faults, facts)
  Object.assign(faults.kinds, everyday)
  const kinds = sample(setupRandom, Object.keys(faults.kinds), setupRandom.between(0, 3))
  const hosts = setupRandom.pick(kinds.includes('disaster') ? [5, 6] : [1, 2, 3, 3, 3, 4, 5])!
  const isPublic = setupRandom.random() < 0.5
  trace.push(JSON.stringify({ hosts, kinds, public: isPublic, ...world.settings }))

  await world.populate(hosts)
  const clients = Array.from({ length: 3 }, () => world.add({ client: true }))
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  userPool.tokenMachines.add(clients[2]!)
  const devices = clients.slice(1).map((machine) => new Device(machine, userPool))
  const work = new LocalWork({ world, facts, userPool, public: isPublic }, devices, clients[0]!)
  await timeline.finish(work.prepare(userPool.longRunningUser(clients[0]!)), 5 * MINUTE_MS)

  const end = timeline.now() + FAULTY_MS
  while (timeline.now() < end && world.violations.length === 0) {
    if (kinds.length > 0 && timeline.random() < CALL_EVERY_MS / FAULT_EVERY_MS.ring)
      faults.inject(timeline.pick(kinds)!)
    if (timeline.random() < CALL_EVERY_MS / FAULT_EVERY_MS.device) strike(world, faults, timeline.pick(devices)!)
    facts.watch()
    userPool.watch()
    userPool.use(work, [])
    work.useSomeTab()
    await timeline.run(timeline.exponential(CALL_EVERY_MS))
  }

  faults.heal()
  for (const machine of world.machines) machine.skewMs = 0
  for (const { drive } of devices) drive.full = false
  await new FinalChecks(world, facts, userPool, [work]).run()
  const figures = { ...work.counts, dataDestroyed: Number(facts.destroyedAt.size > 0), calls: world.network.calls }
  return { figures, violations: world.violations, trace }
}

/** What happens to a laptop or a phone. */
function strike(world: World, faults: Faults, { machine, drive }: Device): void {
  const { timeline, network } = world
  const chance = timeline.random()
  if (chance < 0.45) {
    const { blocked } = network
    const until = timeline.now() + LIFE_CYCLE_MS * timeline.pick([0.05, 0.3, 1.5])!
    // Whatever partition there is stays beside it, until the next takes the place of both.
    network.blocked = (from, to) => blocked(from, to) || (timeline.now() < until && [from, to].includes(machine.host))
    world.note(`${machine.host} goes offline until ${Math.round(until / SECOND_MS)} s`)
  } else if (chance < 0.85) {
    world.note(`${machine.host} loses power`)
    faults.outage(machine, timeline.pick([SECOND_MS, SECOND_MS, LIFE_CYCLE_MS])!)
  } else {
    world.note(`${machine.host} has no room for its replicas`)
    drive.full = true
    timeline.after(20 * SECOND_MS, () => (drive.full = false))
  }
}
