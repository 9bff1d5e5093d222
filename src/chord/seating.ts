import { NotAuthorizedError } from '../errors.ts'
import { MAX_HOSTS_AT_ADDRESS, MAX_POSITIONS } from '../limits.ts'
import { chooseMove, choosePositions, type Balancing } from '../ring/balance.ts'
import type { Seats } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import { learnAround, type LookupParts } from './lookup.ts'
import type { Parts } from './parts.ts'
import { isLive } from './sighting.ts'

type Seating = Pick<Parts, 'view' | 'settings'>

/** For a founder, and for a joiner that does not know the whole ring. */
export function firstSeats(count: number): Seats {
  return { indexes: Array.from({ length: count }, (_, index) => index) }
}

/** For an open ring, where the hosts at one address share their places. */
export function anySeats({ clock, settings }: Pick<Parts, 'clock' | 'settings'>): Seats {
  return { indexes: sample(clock, [...firstSeats(MAX_POSITIONS).indexes], settings.positions).sort((a, b) => a - b) }
}

/** The others would only ignore one host too many at an address of an open ring, so it finds that out for itself. */
export function checkCrowd({ view: { table, notary } }: Seating): void {
  const origin = notary.origin()
  const crowd = table.hosts().filter(({ member }) => member.origin === origin && member.host !== notary.host)
  if (origin === undefined || crowd.length < MAX_HOSTS_AT_ADDRESS) return
  throw new NotAuthorizedError(
    `An open ring takes ${MAX_HOSTS_AT_ADDRESS} hosts at one address, and this one has them.`,
  )
}

/** For a joiner that knows every member. */
export function bestSeats(parts: Seating): Seats {
  return { indexes: choosePositions(balancingOf(parts)) }
}

/** The seats for this host's next move, if it should make one. It waits for calm, and so for any other host's move. */
export function nextSeats(parts: Seating): Seats | undefined {
  const { table, self } = parts.view
  if (self === undefined || parts.settings.open === true) return undefined
  if (!table.hosts().every((known) => isLive(known) && known.member.phase === 'settled')) return
  const { indexes } = self.seats
  const move = chooseMove(balancingOf(parts), indexes)
  if (move === undefined) return undefined
  return { indexes: [...indexes, move.add ?? []].flat().sort((a, b) => a - b), retiring: move.drop }
}

/** Finds the hosts around positions that this host is about to take. */
export async function learnSeats(parts: LookupParts, indexes: readonly number[], guess: boolean): Promise<void> {
  await Promise.all(indexes.map((index) => learnAround(parts, parts.view.notary.idAt(index), { guess })))
}

function balancingOf({ view: { table, notary }, settings }: Seating): Balancing {
  return {
    host: notary.host,
    capacityBytes: settings.capacityBytes,
    allowed: Array.from({ length: MAX_POSITIONS }, (_, index) => notary.idAt(index)),
    others: table.hosts().flatMap(({ member }) => (member.host === notary.host ? [] : [member])),
    replicas: settings.replicas,
    usualPositions: settings.positions,
  }
}
