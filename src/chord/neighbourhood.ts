import { WRITE_QUORUM } from '../limits.ts'
import { ANTICLOCKWISE, CLOCKWISE, type Direction } from '../ring/circle.ts'
import { advance, type Id } from '../ring/id.ts'
import type { Host, Position } from '../ring/member.ts'
import { isForeign, type MemberRow, type MemberTable } from './member-table.ts'
import { digestOf } from './sighting.ts'

/**
 * The stretch of ring between one of this host's positions and the next position on one side. `id` is where a walk in
 * that direction starts, so that it leaves out the position itself.
 */
export interface Gap {
  id: Id
  direction: Direction
}

/**
 * The hosts near this one's positions. Stabilization keeps this part of the table exact, while the rest may be stale.
 */
export interface Neighbourhood {
  /** The other hosts in any of its successor or predecessor lists. */
  hosts: Set<MemberRow>
  /**
   * The immediate successor and predecessor of each position, skipping silent hosts, with the gaps that lead to each.
   */
  adjacent: Map<MemberRow, Gap[]>
  /** The silent hosts between a position and its adjacent host. It falls to this host to declare them lost. */
  skipped: Set<MemberRow>
  /**
   * This host may be on the small side of a partition. That is so if it and its live neighbours are no majority of the
   * neighbourhood, counted either with or without newcomers, or if the ring is split by version.
   */
  cutOff: boolean
}

/** The two gaps of each position. */
export function gapsOf(positions: readonly Position[]): Gap[] {
  return positions.flatMap(({ id }): Gap[] => [
    { id: advance(id, 1n), direction: CLOCKWISE },
    { id, direction: ANTICLOCKWISE },
  ])
}

/** Reads a host's neighbourhood off the table. */
export function neighbourhoodOf(table: MemberTable, self: Host, gaps: Gap[]): Neighbourhood {
  const hosts = new Set<MemberRow>()
  const adjacent = new Map<MemberRow, Gap[]>()
  const skipped = new Set<MemberRow>()
  for (const gap of gaps) {
    for (const known of table.list(gap.id, gap.direction)) if (known.member.host !== self) hosts.add(known)
    table.walk(gap.id, gap.direction, ({ host }) => {
      if (host === self) return false
      const known = table.get(host)!
      if (known.standing === 'live') adjacent.set(known, [...(adjacent.get(known) ?? []), gap])
      else skipped.add(known)
      return known.standing !== 'live'
    })
  }
  for (const known of adjacent.keys()) hosts.add(known)
  const everyone = [...hosts, table.get(self) ?? []].flat()
  // Hosts that join during a partition are known on one side only. If they counted, both sides could have a majority.
  // So there must also be a majority without them.
  const voters = everyone.filter(({ member, wasEstablished }) => wasEstablished || member.phase !== 'joining')
  return {
    hosts,
    adjacent,
    skipped,
    cutOff: lacksMajority(everyone) || lacksMajority(voters) || isSplitByVersion(table, self),
  }
}

/**
 * Whether hosts that this version cannot work with may have data that it cannot see.
 *
 * During a rolling upgrade to another protocol, the old hosts write off each upgraded one in turn, and so keep a
 * majority however few they become. But a write quorum of upgraded hosts can acknowledge writes of its own, so that
 * majority proves nothing. Likewise, a member whose positions cannot be worked out could have a copy of anything.
 */
function isSplitByVersion(table: MemberTable, self: Host): boolean {
  if (!table.hasOtherVersions) return false
  // Members of an open ring (those with an origin) are left out, or any two strangers could stop all the others by
  // claiming another version.
  const others = table.hosts().filter(({ member }) => member.host !== self && member.origin === undefined)
  return others.filter(isForeign).length >= WRITE_QUORUM || others.some(({ member }) => member.unplaceable)
}

function lacksMajority(hosts: MemberRow[]): boolean {
  return hosts.length > 0 && 2 * hosts.filter(({ standing }) => standing === 'live').length <= hosts.length
}

/** Changes whenever a neighbour does. */
export function fingerprint({ hosts }: Neighbourhood): string {
  let returnCounts = 0
  for (const { returnCount, overdue } of hosts) returnCounts += 2 * returnCount + Number(overdue)
  return `${digestOf(hosts)}/${returnCounts}`
}
