import type { Ring } from '../../chord/routing.ts'
import type { Host } from '../../ring/member.ts'
import type { ScopeArc } from '../repair/scope-arcs.ts'
import type { CustodyRecords } from './records.ts'

/** An arc in whose scope this host is, with how far it has got with that arc's record. */
export interface TrackedArc extends ScopeArc {
  /**
   * The hosts with which the record has been compared, each with a stamp of the circumstances. A new stamp means
   * comparing again.
   */
  compared: Map<Host, string>
  /** Changes whenever one of the arc's successors changes its record or its health, or returns. */
  hosts: string
  /** The snapshot from when nothing was left to do. While that still matches, rounds skip the arc. */
  restingAt?: Snapshot | undefined
}

/**
 * The arcs to track after the ring has changed. An arc keeps its progress if its ends are the same, and this host has
 * neither become nor ceased to be an acting holder of it.
 */
export function replanned(trackedArcs: Iterable<TrackedArc>, scopeArcs: ScopeArc[], ring: Ring): Set<TrackedArc> {
  const before = new Map([...trackedArcs].map((tracked) => [tracked.arc.through, tracked]))
  return new Set(
    scopeArcs.map((scopeArc) => {
      const hosts = scopeArc.successors
        .map((one) => `${one.recordTag}/${ring.health(one)}/${ring.returnCount(one)}`)
        .join()
      const old = before.get(scopeArc.arc.through)
      const same = old?.arc.after === scopeArc.arc.after && old.kept === scopeArc.kept
      return same
        ? Object.assign(old, { successors: scopeArc.successors, hosts })
        : { ...scopeArc, hosts, compared: new Map() }
    }),
  )
}

/** An arc's hosts and its record. The two are long, so they are not joined into one string. */
export interface Snapshot {
  hosts: string
  stamp: string
}

export function snapshotOf({ arc, hosts }: TrackedArc, records: CustodyRecords): Snapshot {
  return { hosts, stamp: records.stampOf(arc) }
}

export function isResting({ arc, hosts, restingAt }: TrackedArc, records: CustodyRecords): boolean {
  return restingAt?.hosts === hosts && restingAt.stamp === records.stampOf(arc)
}

/** Has the record compared with every host again. */
export function reopen(tracked: TrackedArc): void {
  tracked.compared.clear()
  tracked.restingAt = undefined
}

/**
 * Whether rounds may skip an arc until its snapshot changes. With partial copies or several copy sets, the record can
 * name hosts far from the arc. A snapshot does not cover those, so an acting holder has to keep looking.
 */
export function mayRest({ arc, kept }: TrackedArc, records: CustodyRecords): boolean {
  return (
    !kept ||
    records.within(arc).every(({ value }) => value?.copySets.length === 1 && value.copySets[0]!.partialCopies === 0)
  )
}
