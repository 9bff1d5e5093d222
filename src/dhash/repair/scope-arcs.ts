import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { Parts } from '../parts.ts'
import { includes } from '../placement.ts'

/** An arc between two positions. All of its ids have the same successors. */
export interface ScopeArc {
  arc: Arc
  successors: Member[]
  /** This host is an acting holder of the arc, so it should have every entry there. */
  kept: boolean
}

export interface RingDivision {
  /** The arcs in whose scope this host is, or which it keeps. */
  scopeArcs: ScopeArc[]
  /** All parts of the ring of which this host is no acting holder. Any entry that it has there has to be handed off. */
  surplus: Arc[]
}

/**
 * Divides the ring into the arcs that concern this host and the rest. It walks backwards from each of the host's
 * positions, and stops at the first arc among whose successors the host is not. To stop at the first scope without it
 * would be too soon while `n` changes, as a scope further back may be longer.
 */
export function divide({ ring, placement }: Pick<Parts, 'ring' | 'placement'>, self: Member): RingDivision {
  const scopeArcs: ScopeArc[] = []
  const surplus: Arc[] = []
  for (const [index, { id }] of self.positions.entries()) {
    const previous = self.positions.at(index - 1)!.id
    let keptAfter: string | undefined
    ring.arcsUpTo(id, (arc) => {
      const successors = ring.successors(arc.through)
      const kept = includes(placement.actingHolders(successors), self)
      if (!kept && !includes(placement.scope(successors), self))
        return includes(successors, self) && arc.after !== previous
      scopeArcs.push({ arc, successors, kept })
      // With zones, a host can keep an arc and not the one after it.
      if (kept && arc.through !== (keptAfter ?? id)) surplus.push({ after: arc.through, through: keptAfter ?? id })
      if (kept) keptAfter = arc.after
      return arc.after !== previous
    })
    if (keptAfter !== previous) surplus.push({ after: previous, through: keptAfter ?? id })
  }
  return { scopeArcs, surplus }
}
