// Which positions a host takes. As in CFS, a host has several (virtual nodes), each the hash of who it is and an index.
// Ringstore lets the host pick the indexes, so as to even out the load. ring/balance.ts does the arithmetic.
import { NotAuthorizedError } from '../errors.ts'
import { MAX_HOSTS_AT_ADDRESS, MAX_POSITIONS } from '../limits.ts'
import { chooseMove, choosePositions, type Balancing } from '../ring/balance.ts'
import type { PositionIndexes } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import { learnAround, type LookupParts } from './lookup.ts'
import type { Parts } from './parts.ts'
import { isLive } from './sighting.ts'

type Chooser = Pick<Parts, 'view' | 'settings' | 'own'>

/** For a founder, and for a joiner that does not know the whole ring. */
export function firstPositions(count: number): PositionIndexes {
  return { indexes: Array.from({ length: count }, (_, index) => index) }
}

/** For an open ring. Hosts at one address get nearly the same id for each index, so random indexes spread them out. */
export function randomPositions({ clock, settings }: Pick<Parts, 'clock' | 'settings'>): PositionIndexes {
  return {
    indexes: sample(clock, [...firstPositions(MAX_POSITIONS).indexes], settings.positions).sort((a, b) => a - b),
  }
}

/**
 * Fails if an open ring already has all the hosts that it allows at this host's address. The other members would ignore
 * one more without a word, so the joiner checks for itself and tells its user.
 */
export function checkRoomAtAddress({ view: { table, memberRecords } }: Chooser): void {
  const origin = memberRecords.origin()
  const atAddress = table.hosts().filter(({ member }) => member.origin === origin && member.host !== memberRecords.host)
  if (origin === undefined || atAddress.length < MAX_HOSTS_AT_ADDRESS) return
  throw new NotAuthorizedError(
    `An open ring takes ${MAX_HOSTS_AT_ADDRESS} hosts at one address, and this one has them.`,
  )
}

/** For a joiner that knows every member. */
export function bestPositions(parts: Chooser): PositionIndexes {
  return { indexes: choosePositions(balancingOf(parts)) }
}

/**
 * The positions for this host's next move, if it should make one. There is none unless every member is live and
 * settled. A moving host is `joining`, so this also makes hosts take turns.
 */
export function nextPositions(parts: Chooser): PositionIndexes | undefined {
  const { table, self } = parts.view
  if (self === undefined || parts.settings.open === true) return undefined
  if (!table.hosts().every((known) => isLive(known) && known.member.phase === 'settled')) return
  const { indexes } = self.positionIndexes
  const move = chooseMove(balancingOf(parts), indexes)
  if (move === undefined) return undefined
  return { indexes: [...indexes, move.add ?? []].flat().sort((a, b) => a - b), retiring: move.drop }
}

/** Finds the hosts around positions that this host is about to take. */
export async function learnPositions(parts: LookupParts, indexes: readonly number[], guess: boolean): Promise<void> {
  await Promise.all(indexes.map((index) => learnAround(parts, parts.view.memberRecords.idAt(index), { guess })))
}

function balancingOf({ view: { table, memberRecords }, settings, own }: Chooser): Balancing {
  return {
    host: memberRecords.host,
    capacityBytes: settings.capacityBytes,
    allowed: Array.from({ length: MAX_POSITIONS }, (_, index) => memberRecords.idAt(index)),
    others: table.hosts().flatMap(({ member }) => (member.host === memberRecords.host ? [] : [member])),
    replicas: own.wantedReplicas,
    usualPositions: settings.positions,
  }
}
