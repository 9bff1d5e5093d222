import { parseToken } from '../../access/space-token.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { sha256 } from '../../ring/hash.ts'
import { settleSpaces } from '../../spaces/upkeep.ts'
import { sample } from '../../time/clock.ts'
import { RING_ID, SECRET } from '../access.ts'
import { acknowledgeWipes, converge, forgetTheDead } from '../checks.ts'
import { Faults } from '../faults.ts'
import type { Machine } from '../machine.ts'
import { everydayFaults } from '../stack/everyday-faults.ts'
import { Facts } from '../stack/facts.ts'
import { FinalChecks } from '../stack/final-checks.ts'
import { TRASH_MS } from '../stack/periods.ts'
import { UserPool } from '../stack/user-pool.ts'
import type { User } from '../stack/user.ts'
import { Gang } from '../thieves/gang.ts'
import { Owner } from '../thieves/owner.ts'
import { Plot, type Cast } from '../thieves/plot.ts'
import { SharedWork } from '../thieves/shared-work.ts'
import { Truth } from '../thieves/truth.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'
import { figuresOf, WORKLOADS } from './stack.ts'

const STEP_MS = 2 * SECOND_MS
const FAULTY_MS = 3 * MINUTE_MS
/** For how long the thieves go on trying in the healed ring, before the lodger is expelled and again after. */
const ENCORE_MS = MINUTE_MS / 2
const SETTLING_MS = 10 * MINUTE_MS
const MAX_MACHINES = 12
/** These need a workload or a size of ring that only the `stack` scenario has. */
const LEFT_OUT = ['upgrade', 'disaster']

/**
 * The `thieves` scenario: the workloads and faults of `stack`, in a claimed ring from which a stolen device is expelled
 * and in which a token is revoked. In `../thieves/`, `plot.ts` says what happens when, `gang.ts` has the altered code,
 * `owner.ts` shuts it out, and `truth.ts` and `shared-work.ts` have the checks that `stack` lacks.
 */
export async function runThieves({ seed }: SimInput): Promise<SimResult> {
  const setupRandom = new Timeline(-seed)
  const world = new World(seed, {
    access: 'roster',
    positions: setupRandom.pick([1, 2, 4])!,
    trashMs: TRASH_MS,
    repairDelayMs: setupRandom.pick([20, 60, 300])! * SECOND_MS,
  })
  const { timeline, trace, violations, machines } = world
  world.ledger.allReclaimable = true
  const facts = new Facts(world)
  const userPool = new UserPool(world, facts)
  const faults = new Faults(world, MAX_MACHINES)
  const truth = new Truth(world, facts)
  const gang = new Gang(world, faults, truth)
  const owner = new Owner(world, facts, userPool)
  world.onSpawn = (machine, process) => {
    if (machine.loyalty === 'rogue') return gang.alter(process)
    truth.follow(machine, process)
    gang.watch(machine, process)
  }
  facts.genuine = (state) => gang.forgeries.replace(state)

  Object.assign(faults.kinds, everydayFaults(world, faults, facts))
  const allKinds = Object.keys(faults.kinds).filter((kind) => !LEFT_OUT.includes(kind))
  const kinds = sample(setupRandom, allKinds, setupRandom.between(1, 4))
  const cast = await assemble(world, userPool, setupRandom)
  const { laptop, lodger, friend } = cast
  const context = { world, facts, userPool, public: setupRandom.random() < 0.4 }
  const heardOf = ({ process }: User): Machine[] => {
    const status = process.access.log.space(shared.space.id)
    const lodgers = parseToken(RING_ID, shared.tokens.get(lodger)!).chain
    return [laptop, lodger].filter((thief) => status.closureOf(thief === lodger ? lodgers : thief.identity!.chain))
  }
  const shared: SharedWork = new SharedWork(context, [lodger, friend], heardOf)
  const workloads = [shared, setupRandom.pick(WORKLOADS)!(context)]
  const who = { laptop: laptop.host, lodger: lodger.host, friend: friend.host, workload: workloads[1]!.model.name }
  trace.push(JSON.stringify({ ...who, kinds, public: context.public, ...world.settings }))
  const desktop = machines.find(({ client }) => client)!
  for (const workload of workloads)
    await timeline.finish(workload.prepare(userPool.longRunningUser(desktop)), MINUTE_MS)
  const { spaces } = userPool.longRunningUser(desktop)
  await timeline.finish(spaces.lists.unlisted.flush(), MINUTE_MS)
  for (const { space } of await timeline.finish(spaces.everySpace({}), MINUTE_MS)) world.spaces.add(space.keys.id)

  const plot = new Plot({ ...cast, world, truth, gang, owner, shared })
  plot.schedule(FAULTY_MS - MINUTE_MS / 2)
  const faultEveryMs = setupRandom.pick([15, 40, 90])! * SECOND_MS
  const step = async (): Promise<void> => {
    facts.watch()
    userPool.watch()
    truth.writeOffOutcasts()
    for (const machine of machines.filter(({ loyalty, awake }) => loyalty !== 'rogue' && awake))
      userPool.longRunningUser(machine).keepUp()
    owner.work()
    gang.noteCutOffClients()
    await timeline.run(timeline.exponential(STEP_MS))
    gang.noteCutOffClients()
  }
  const work = async (durationMs: number, faulty: boolean): Promise<void> => {
    for (const end = timeline.now() + durationMs; timeline.now() < end && violations.length === 0; await step()) {
      if (faulty && timeline.random() < STEP_MS / faultEveryMs) faults.inject(timeline.pick(kinds)!)
      userPool.use(timeline.pick(workloads)!, [desktop, laptop])
      await plot.act()
    }
  }
  const settle = async (problem: () => string | undefined): Promise<void> => {
    for (let end = timeline.now() + SETTLING_MS; violations.length === 0 && problem() !== undefined; await step()) {
      // A pause runs its course, and the ring is not healed until it has.
      if (machines.some(({ process, awake }) => process?.serving === true && !awake)) end = timeline.now() + SETTLING_MS

      if (timeline.now() > end) return world.violate(`in a healed ring, ${problem()}`)
      forgetTheDead(world)
      acknowledgeWipes(world)
    }
  }

  await work(FAULTY_MS, true)
  faults.heal()
  for (const machine of machines) machine.skewMs = 0
  await work(ENCORE_MS, false)
  // A member that runs altered code can keep other hosts from settling, so nothing is demanded until it is expelled too.
  plot.expel(lodger)
  await work(ENCORE_MS, false)
  await settle(() => plot.unfinished() ?? truth.rosterProblem())
  if (violations.length === 0) {
    for (const machine of machines.filter(({ loyalty }) => loyalty === 'rogue')) faults.kill(machine)
    await new FinalChecks(world, facts, userPool, workloads).run()
    await plot.checkSecrecy()
  }
  const figures = {
    ...figuresOf(world, facts, userPool, workloads),
    ...owner.counts,
    ...gang.counts,
    forgeries: gang.forgeries.count,
    struckBack: Number(facts.struckBack),
  }
  return { figures, violations, trace }
}

/**
 * Founds the ring, and has the others join one by one. Any of the owner's hosts may be the one that is stolen, the
 * founder included, and so may a client.
 */
async function assemble(world: World, userPool: UserPool, setupRandom: Timeline): Promise<Cast> {
  const { timeline, machines } = world
  const hosts = Array.from({ length: setupRandom.between(3, 4) }, () => world.add())
  const lodger = Object.assign(world.add(), { secret: sha256('lodger') })
  const [, friend] = [world.add({ client: true }), world.add({ client: true })]
  const laptop = setupRandom.random() < 0.75 ? setupRandom.pick(hosts)! : world.add({ client: true })
  friend.secret = sha256('friend')
  userPool.tokenMachines.add(friend)
  // The invites that a stolen device has made end with it, and a client needs its own for every call.
  for (const machine of machines) {
    if (machine.client) laptop.loyalty = lodger.loyalty = 'doomed'
    await timeline.finish(machine.start({ found: machine === hosts[0] }), MINUTE_MS)
  }
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  // Each device lists itself, and then erases the recovery secret.
  for (const machine of machines.filter(({ secret }) => secret === SECRET))
    await timeline.finish(settleSpaces(userPool.longRunningUser(machine).spaces), MINUTE_MS)
  return { laptop, lodger, friend }
}
