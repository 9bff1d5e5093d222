import type { Ring } from '../../chord/routing.ts'
import type { Host } from '../../ring/member.ts'
import type { Share } from '../repair/shares.ts'
import type { CustodyRecords } from './records.ts'

/** An arc in whose scope this host is, with how far it has got with that arc's record. */
export interface Charge extends Share {
  /**
   * The hosts with which the record has been compared, each with a stamp of the circumstances. A new stamp means
   * comparing again.
   */
  compared: Map<Host, string>
  /** Changes whenever one of the arc's successors changes its record or its health, or returns. */
  hosts: string
  /** The snapshot from when nothing was left to do. While that still matches, rounds skip the arc. */
  restingAt?: State | undefined
}

/**
 * The arcs to track after the ring has changed. An arc keeps its progress if its ends are the same, and this host has
 * neither become nor ceased to be an acting holder of it.
 */
export function replanned(charges: Iterable<Charge>, shares: Share[], ring: Ring): Set<Charge> {
  const before = new Map([...charges].map((charge) => [charge.arc.through, charge]))
  return new Set(
    shares.map((share) => {
      const hosts = share.successors
        .map((one) => `${one.recordTag}/${ring.health(one)}/${ring.returnCount(one)}`)
        .join()
      const old = before.get(share.arc.through)
      const same = old?.arc.after === share.arc.after && old.kept === share.kept
      return same
        ? Object.assign(old, { successors: share.successors, hosts })
        : { ...share, hosts, compared: new Map() }
    }),
  )
}

/** An arc's hosts and its record. The two are long, so they are not joined into one string. */
export interface State {
  hosts: string
  stamp: string
}

export function stateOf({ arc, hosts }: Charge, records: CustodyRecords): State {
  return { hosts, stamp: records.stampOf(arc) }
}

export function isResting({ arc, hosts, restingAt }: Charge, records: CustodyRecords): boolean {
  return restingAt?.hosts === hosts && restingAt.stamp === records.stampOf(arc)
}

/** Has the record compared with every host again. */
export function reopen(charge: Charge): void {
  charge.compared.clear()
  charge.restingAt = undefined
}

/**
 * Whether rounds may skip an arc until its snapshot changes. With partial copies or several copy sets, the record can
 * name hosts far from the arc. A snapshot does not cover those, so an acting holder has to keep looking.
 */
export function mayRest({ arc, kept }: Charge, records: CustodyRecords): boolean {
  return (
    !kept ||
    records.within(arc).every(({ value }) => value?.lineages.length === 1 && value.lineages[0]!.partialCopies === 0)
  )
}
