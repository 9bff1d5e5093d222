import type { Ring } from '../../chord/routing.ts'
import type { Host } from '../../ring/member.ts'
import type { Share } from '../repair/shares.ts'
import type { CustodyRecords } from './records.ts'

/** An arc in whose scope this host is, with how far it has got with that arc's record. */
export interface Charge extends Share {
  /** The hosts with which the record has been compared, each with the circumstances. When those change it is done again. */
  compared: Map<Host, string>
  /** Stands for the arc's successors, and how they stand. */
  hosts: string
  /** Its state when nothing was left to do. Most changes in the ring leave most arcs so. */
  restingAt?: State | undefined
}

/** The charges for this host's new shares. One lasts while the arc stays the same, and this host an acting holder or not. */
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

/** While an arc's copies are on their way or out of reach, hosts far from it may have a part in it, so it cannot rest. */
export function mayRest({ arc, kept }: Charge, records: CustodyRecords): boolean {
  return (
    !kept ||
    records.within(arc).every(({ value }) => value?.lineages.length === 1 && value.lineages[0]!.partialCopies === 0)
  )
}
