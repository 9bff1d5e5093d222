import { messageOf } from '../../errors.ts'
import { MINUTE_MS, REBALANCE_MS, SECOND_MS } from '../../limits.ts'
import { sha256 } from '../../ring/hash.ts'
import { sample } from '../../time/clock.ts'
import { SECRET } from '../access.ts'
import { acknowledgeWipes, converge, forgetTheDead, redirectStrandedClients } from '../checks.ts'
import { Faults } from '../faults.ts'
import type { Machine } from '../machine.ts'
import { addReplicaChanges } from '../replica-changes.ts'
import { everydayFaults } from '../stack/everyday-faults.ts'
import { Facts } from '../stack/facts.ts'
import { UserPool } from '../stack/user-pool.ts'
import type { User } from '../stack/user.ts'
import { Owner } from '../thieves/owner.ts'
import { Timeline } from '../timeline.ts'
import { BankWork, GRACE_MS } from '../transactions/bank-work.ts'
import { GroupWatch } from '../transactions/group-watch.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const FAULTY_MS = 90 * SECOND_MS
const EXPULSION_LOOK_MS = 100
const CALL_EVERY_MS = 1500
const HEALING_MS = 120 * MINUTE_MS
const MAX_MACHINES = 10
/** The later ones have their first transaction among the faults, when two sides could each start a register. */
const TABLES = 3

/**
 * The `transactions` scenario. Users on every machine move money between accounts, under the faults of `stack` and
 * expulsions. In `../transactions/`, `bank-work.ts` has what they do, `serial-order.ts` tests that all they are told
 * fits one order, and `group-watch.ts` tests that groups follow the ring.
 */
export async function runTransactions({ seed }: SimInput): Promise<SimResult> {
  const setupRandom = new Timeline(-seed)
  const expels = seed % 5 === 0
  const world = new World(seed, {
    registers: true,
    access: expels ? 'roster' : 'devices',
    replicas: setupRandom.pick([2, 3, 3, 3, 3, 4])!,
    positions: setupRandom.pick([1, 1, 2])!,
    trashMs: GRACE_MS,
    repairDelayMs: setupRandom.pick([10, 20, 60])! * SECOND_MS,
    rebalanceMs: setupRandom.pick([MINUTE_MS, REBALANCE_MS, REBALANCE_MS])!,
  })
  const { timeline, trace, violations, machines } = world
  world.ledger.allReclaimable = true
  const facts = new Facts(world)
  const userPool = new UserPool(world, facts)
  const faults = new Faults(world, MAX_MACHINES)
  const owner = new Owner(world, facts, userPool)
  const groups = new GroupWatch(world)
  const kinds = [
    ...sample(setupRandom, Object.keys(faults.kinds), setupRandom.between(1, 4)),
    ...sample(setupRandom, Object.keys(everydayFaults(world, faults, facts)), setupRandom.between(0, 2)),
  ]
  Object.assign(faults.kinds, everydayFaults(world, faults, facts))
  addReplicaChanges(seed, world, faults.kinds, kinds)
  const hosts = setupRandom.pick(kinds.includes('disaster') || expels ? [4, 5, 6] : [1, 2, 3, 3, 3, 4, 4, 5, 6])!
  trace.push(JSON.stringify({ hosts, kinds, ...world.settings }))

  const { clients, lodger } = await assemble(world, hosts, expels)
  userPool.tokenMachines.add(clients[1]!)
  const creating = userPool.longRunningUser(clients[0]!).createSpace('bank', { public: setupRandom.random() < 0.5 })
  const counts = { commits: 0, reads: 0, unavailable: 0, unknown: 0 }
  const context = { world, facts, counts, space: await timeline.finish(creating, MINUTE_MS) }
  const tables = Array.from(
    { length: TABLES },
    (_, index) => new BankWork(context, `table-${index}`, index === 0 && seed % 4 === 1),
  )
  if (lodger !== undefined)
    timeline.after((FAULTY_MS / 2) * timeline.random(), () => owner.expel(lodger, timeline.wallMs()))

  const calls = new Set<{ user: User }>()
  function use(table: BankWork): void {
    const machine = timeline.pick(machines.filter(({ awake, secret }) => awake && secret === SECRET))
    if (machine === undefined) return
    const call = { user: userPool.longRunningUser(machine) }
    calls.add(call)
    void table.use(call.user).then(() => calls.delete(call))
  }
  function look(): void {
    facts.watch()
    userPool.watch()
    owner.work()
    noteExpulsion()
  }
  /** What only an expelled host has is lost to the ring, as if its disk had burnt. Says whether it has been expelled. */
  function noteExpulsion(): boolean {
    if (lodger === undefined) return false
    const isOut = world.members().some(({ process }) => process!.access.doorkeeper.isOut(lodger.host))
    if (isOut) world.ledger.destroy(lodger.host)
    return isOut
  }
  // A call that is under way can meet that loss long before the next look.
  function awaitExpulsion(): void {
    if (!noteExpulsion()) timeline.after(EXPULSION_LOOK_MS, awaitExpulsion)
  }
  if (lodger !== undefined) awaitExpulsion()

  const faultEveryMs = setupRandom.pick([6, 12, 24])! * SECOND_MS
  for (const start = timeline.now(); timeline.now() < start + FAULTY_MS && violations.length === 0;) {
    if (timeline.random() < CALL_EVERY_MS / faultEveryMs) faults.inject(timeline.pick(kinds)!)
    look()
    const table = tables[Math.min(TABLES - 1, Math.floor((TABLES * (timeline.now() - start)) / FAULTY_MS))]!
    for (let count = timeline.pick([1, 1, 2, 3])!; count > 0; count--)
      use(timeline.random() < 0.8 ? table : timeline.pick(tables.slice(0, tables.indexOf(table) + 1))!)
    await timeline.run(timeline.exponential(CALL_EVERY_MS))
  }

  faults.heal()
  for (const machine of machines) machine.skewMs = 0
  if (lodger !== undefined) faults.kill(lodger)
  if (violations.length === 0) {
    await converge(world, HEALING_MS, 5 * SECOND_MS, () => {
      forgetTheDead(world)
      acknowledgeWipes(world)
      const asleep = machines.find(({ process, awake }) => process?.serving === true && !awake)
      return asleep && `${asleep.host} is still asleep`
    })
  }
  redirectStrandedClients(world)
  if (violations.length === 0) await groups.checkHealed()
  if (violations.length === 0) await checkProgress(world, facts, userPool, tables)
  const isHung = (): boolean => [...calls].some(({ user }) => user.running)
  if (
    violations.length === 0 &&
    facts.destroyedAt.size === 0 &&
    !(await timeline.until(() => !isHung(), 5 * MINUTE_MS, SECOND_MS))
  )
    world.violate('a call has not ended')
  const figures = { ...counts, ...groups.counts, dataDestroyed: Number(facts.destroyedAt.size > 0) }
  return { figures, violations, trace }
}

/** In a ring that expels, hosts join by invite, and one of them is another user's. */
async function assemble(
  world: World,
  hosts: number,
  expels: boolean,
): Promise<{ clients: Machine[]; lodger?: Machine }> {
  const { timeline } = world
  if (!expels) await world.populate(hosts)
  const joiners = Array.from({ length: expels ? hosts : 0 }, () => world.add())
  const lodger = joiners.at(-1)
  if (lodger !== undefined) Object.assign(lodger, { secret: sha256('lodger'), loyalty: 'doomed' })
  for (const machine of joiners) await timeline.finish(machine.start({ found: machine === joiners[0] }), MINUTE_MS)
  const clients = [world.add({ client: true }), world.add({ client: true })]
  await timeline.finish(Promise.all(clients.map((client) => client.start())), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  return { clients, lodger }
}

/** In a healed ring, a node with nothing in memory can use every table, and reads all that anyone was told of. */
async function checkProgress(world: World, facts: Facts, userPool: UserPool, tables: BankWork[]): Promise<void> {
  const { timeline } = world
  for (const table of facts.destroyedAt.size > 0 || facts.wrongClocksAgreed ? [] : tables) {
    const user = userPool.freshUser(timeline.pick(world.members())!)
    const using = table.transact(user, true).then(() => table.transact(user, false))
    await timeline.finish(using, 10 * MINUTE_MS).catch((error: unknown) => {
      world.violate(`in a healed ring, a transaction on ${table.name} has failed: ${messageOf(error)}`)
    })
  }
}
