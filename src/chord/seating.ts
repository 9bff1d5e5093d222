import { MAX_POSITIONS } from '../limits.ts'
import { chooseMove, choosePositions, type Balancing } from '../ring/balance.ts'
import type { Seats } from '../ring/member.ts'
import type { Parts } from './parts.ts'
import { isLive } from './sighting.ts'

type Seating = Pick<Parts, 'view' | 'settings'>

export function firstSeats(count: number): Seats {
  return { indexes: Array.from({ length: count }, (_, index) => index) }
}

/** For a joiner that knows every member. */
export function bestSeats(parts: Seating): Seats {
  return { indexes: choosePositions(balancingOf(parts)) }
}

/** The seats for this host's next move, if it should make one. It waits for calm, and so for any other host's move. */
export function nextSeats(parts: Seating): Seats | undefined {
  const { table, self } = parts.view
  if (self === undefined || !table.hosts().every((known) => isLive(known) && known.member.phase === 'settled')) return
  const { indexes } = self.seats
  const move = chooseMove(balancingOf(parts), indexes)
  if (move === undefined) return undefined
  return { indexes: [...indexes, move.add ?? []].flat().sort((a, b) => a - b), retiring: move.drop }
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
