import type { MemberTable } from '../../chord/member-table.ts'
import { FIND_SUCCESSOR, NEWS, NOTIFY, STABILIZE } from '../../chord/methods.ts'
import { encodeSightings, live, type Sighting } from '../../chord/sighting.ts'
import { idOf, keyFromBytes } from '../../dhash/entry.ts'
import { GET } from '../../dhash/methods.ts'
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { CLOCKWISE } from '../../ring/circle.ts'
import { idFromBytes, type Id } from '../../ring/id.ts'
import { sample } from '../../time/clock.ts'
import { BlockTraffic } from '../block-traffic.ts'
import type { Machine } from '../machine.ts'
import { worldFor, type SimInput, type SimResult } from './input.ts'

const BLOCKS = 2000
/** Several rounds of news and of stabilization, so that the lies have gone round. */
const SPREADING_MS = 2 * MINUTE_MS

/** In an open ring, some hosts work together to mislead the rest, who then write and read. */
export async function runLiars({ fail = 0.1, ...input }: SimInput): Promise<SimResult> {
  const { world, nodes } = worldFor(input, { open: true })
  const { timeline, machines } = world
  await world.populate(nodes)
  await timeline.run(15 * SECOND_MS)
  const liars = sample(timeline, machines, Math.min(Math.round(fail * nodes), nodes - 1))
  const honest = machines.filter((machine) => !liars.includes(machine))
  const [truth, theirs] = [world.truth(), world.truth(liars.map(({ process }) => process!.chord.self!))]
  for (const liar of liars) lie(liar, truth, theirs)
  await timeline.run(SPREADING_MS)

  const traffic = new BlockTraffic(world, () => false)
  await traffic.fill(BLOCKS, honest)
  const unreadable = (await traffic.readAll(honest)).length
  const figures = {
    liars: liars.length,
    written: traffic.written.length,
    readable: 1 - unreadable / BLOCKS - traffic.outcomes.refused / BLOCKS,
    saidNotFound: traffic.outcomes['not found'],
  }
  return { figures, violations: world.violations }
}

/** Has a host say that the ring is its fellow liars alone, that every honest host is lost, and that it has nothing. */
function lie({ process }: Machine, truth: MemberTable, theirs: MemberTable): void {
  const { endpoint } = process!
  const slander = (rows: readonly Sighting[]): Sighting[] =>
    rows.flatMap(({ member }) => (theirs.get(member.host) === undefined ? { member, standing: 'lost' } : []))
  const around = (id: Id): Sighting[] => [
    ...theirs.around(id).map(({ member }) => live(member)),
    ...slander(truth.around(id)),
  ]
  const everyone = encodeSightings(slander(truth.hosts()))

  endpoint.handle(FIND_SUCCESSOR, async ({ id }) => ({
    around: encodeSightings(around(idFromBytes(id))),
    covered: true,
    roundTripsMs: [],
  }))
  endpoint.handle(STABILIZE, async ({ gaps }) => ({
    around: encodeSightings(gaps.flatMap(({ id }) => around(idFromBytes(id)))),
  }))
  endpoint.handle(NOTIFY, async () => ({ corrections: [] }))
  endpoint.handle(NEWS, async ({ run }) => ({ sightings: run === 1 ? [] : everyone, run: 1, cursor: 0, more: false }))
  endpoint.handle(GET, async ({ key }) => ({
    body: new Uint8Array(0),
    scope: theirs.list(idOf(keyFromBytes(key)), CLOCKWISE).map(({ member }) => member.record),
    sure: true,
    damaged: false,
    mustHear: [],
    popular: false,
    ageMs: 0,
  }))
}
