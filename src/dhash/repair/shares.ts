import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { Parts } from '../parts.ts'
import { includes } from '../placement.ts'

/** An arc between two positions. All of its ids have the same successors. */
export interface Share {
  arc: Arc
  successors: Member[]
  /** This host should have every entry there. */
  kept: boolean
}

export interface Shares {
  /** The arcs in whose scope this host is, or which it keeps. */
  shares: Share[]
  /** The rest of the ring, with the arcs that it does not keep. Any entry there belongs elsewhere. */
  surplus: Arc[]
}

/** Divides the ring by what it means to this host. Once it is out of an arc's scope, it is out of those before it. */
export function divide({ ring, placement }: Pick<Parts, 'ring' | 'placement'>, self: Member): Shares {
  const shares: Share[] = []
  const surplus: Arc[] = []
  for (const [index, { id }] of self.positions.entries()) {
    const previous = self.positions.at(index - 1)!.id
    let keptAfter: string | undefined
    ring.arcsUpTo(id, (arc) => {
      const successors = ring.successors(arc.through)
      const kept = includes(placement.actingHolders(successors), self)
      if (!kept && !includes(placement.scope(successors), self)) return false
      shares.push({ arc, successors, kept })
      // With zones, a host can keep an arc and not the one after it.
      if (kept && arc.through !== (keptAfter ?? id)) surplus.push({ after: arc.through, through: keptAfter ?? id })
      if (kept) keptAfter = arc.after
      return arc.after !== previous
    })
    if (keptAfter !== previous) surplus.push({ after: previous, through: keptAfter ?? id })
  }
  return { shares, surplus }
}
