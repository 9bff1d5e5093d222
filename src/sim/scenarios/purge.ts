import { signStatement, type Statement, type StatementBody } from '../../access/log/statement.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { AREAS, isRecordKey, openRecord } from '../../records/kind.ts'
import { fromHex, sha256 } from '../../ring/hash.ts'
import type { Key } from '../../storage/engine.ts'
import { sample } from '../../time/clock.ts'
import { converge } from '../checks.ts'
import { Faults } from '../faults.ts'
import type { Machine } from '../machine.ts'
import { everydayFaults } from '../stack/everyday-faults.ts'
import { Facts } from '../stack/facts.ts'
import { CLOCK_ERROR_MS, TRASH_MS } from '../stack/periods.ts'
import { User } from '../stack/user.ts'
import { Timeline } from '../timeline.ts'
import { World } from '../world.ts'
import type { SimInput, SimResult } from './input.ts'

const STEP_MS = 5 * SECOND_MS
const FAULTY_MS = 3 * TRASH_MS
const FREEING_MS = 30 * MINUTE_MS
const MAX_MACHINES = 12
const ENTRIES_EACH = 8
/** None of these destroys a copy or gives most hosts a wrong time, so nothing excuses a loss or a leak. */
const KINDS = [
  'crash',
  'powerCut',
  'pause',
  'fullDisk',
  'join',
  'leave',
  'partition',
  'oneWay',
  'bridged',
  'loss',
  'absence',
  'sleep',
  'journey',
  'restart',
  'wrongClock',
]

/**
 * The `purge` scenario: an admin purges two users, and takes one of those back while a host is away. Then faults strike,
 * and hosts run `gc` all the time. The ledger complains of any copy that is freed, unless it is of the user who stays
 * purged, and the trash period is over. In the end that user must have nothing left but its pins' records.
 */
export async function runPurge({ seed }: SimInput): Promise<SimResult> {
  const setupRandom = new Timeline(-seed)
  const world = new World(seed, {
    access: 'roster',
    positions: setupRandom.pick([1, 2, 4])!,
    trashMs: TRASH_MS,
    repairDelayMs: setupRandom.pick([20, 60, 300])! * SECOND_MS,
  })
  const { timeline, ledger, machines, trace, violations } = world
  const faults = new Faults(world, MAX_MACHINES)
  Object.assign(faults.kinds, everydayFaults(world, faults, new Facts(world)))
  const hosts = Array.from({ length: setupRandom.between(4, 6) }, () => world.add())
  const clientOf = (user: string): Machine => Object.assign(world.add({ client: true }), { secret: sha256(user) })
  const [admin, spared, purged] = [hosts[0]!, clientOf('spared'), clientOf('purged')]
  for (const machine of machines) await timeline.finish(machine.start({ found: machine === admin }), MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  await store(world, spared)
  const doomed = await store(world, purged)

  // The dates are false, as a thief's could be.
  const purgeOf = ({ identity }: Machine): StatementBody => ({
    purge: { user: fromHex(identity!.user), admissions: [], left: [] },
  })
  timeline.after(TRASH_MS - CLOCK_ERROR_MS, () => {
    for (const key of doomed) ledger.of(key).reclaimable = true
  })
  await decide(world, admin, purgeOf(purged), timeline.wallMs() - TRASH_MS)
  const mistake = await decide(world, admin, purgeOf(spared), timeline.wallMs() - TRASH_MS)
  await timeline.run((timeline.random() * TRASH_MS) / 2)
  const away = timeline.pick(hosts.slice(1))!
  if (timeline.random() < 0.5) faults.outage(away, 1.5 * TRASH_MS)
  else faults.block((from, to) => (from === away.host) !== (to === away.host), 1.5 * TRASH_MS)
  world.note(`${away.host} is away while a purge is taken back`)
  await decide(world, admin, { unpurge: { keys: [fromHex(mistake.id)] } }, timeline.wallMs())

  const kinds = sample(setupRandom, KINDS, setupRandom.between(1, 4))
  for (const end = timeline.now() + FAULTY_MS; timeline.now() < end && violations.length === 0;) {
    if (timeline.random() < 0.2) faults.inject(timeline.pick(kinds)!)
    const sweeper = timeline.pick(world.members().filter(({ awake }) => awake))
    sweeper?.process!.reclaimer!.emptyTrash().catch(world.onError)
    await timeline.run(timeline.exponential(STEP_MS))
  }
  faults.heal()
  for (const machine of machines) machine.skewMs = 0
  await converge(world, FREEING_MS, STEP_MS, () => {
    const left = doomed.find((key) => ledger.of(key).on.size > 0)
    return left && `the purged entry ${left.slice(0, 8)} is on [${[...ledger.of(left).on].join(', ')}]`
  })
  const kept = [...ledger.entries()].filter(([, { on }]) => on.size > 0).length
  return { figures: { freed: doomed.length, kept }, violations, trace }
}

/** Fills a space of the machine's user, and gives the keys of the new entries that a purge should free. */
async function store(world: World, machine: Machine): Promise<Key[]> {
  const { ledger, timeline, machines } = world
  const before = new Map(ledger.entries())
  const fill = async (): Promise<void> => {
    const space = await new User(world, machine, machine.host, false).spaces.create('things', { public: true })
    await space.blocks.put('a block that both users have')
    for (let index = 0; index < ENTRIES_EACH; index++) {
      await space.files.add(`file ${index} of ${machine.host}`)
      await space.records.put(`key ${index}`, 'value')
    }
  }
  await timeline.finish(fill(), 2 * MINUTE_MS)
  await converge(world, 5 * MINUTE_MS, SECOND_MS)
  const keys: Key[] = []
  for (const [key, { on }] of ledger.entries()) {
    if (before.has(key)) continue
    const { state } = (await machines.find(({ host }) => on.has(host))!.drive.engine.head(key))!
    if (!isRecordKey(key) || openRecord(state).name[0] !== AREAS.pin) keys.push(key)
  }
  return keys
}

async function decide(world: World, admin: Machine, body: StatementBody, atMs: number): Promise<Statement> {
  const publish = async (): Promise<Statement> => {
    const statement = await signStatement(admin.identity!, atMs, body)
    await admin.process!.access.exchange.publish([statement])
    return statement
  }
  return world.timeline.finish(publish(), MINUTE_MS)
}
