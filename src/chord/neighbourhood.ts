import { WRITE_QUORUM } from '../limits.ts'
import { ANTICLOCKWISE, CLOCKWISE, type Direction } from '../ring/circle.ts'
import { advance, type Id } from '../ring/id.ts'
import type { Host, Position } from '../ring/member.ts'
import { digestOf } from './sighting.ts'
import { isForeign, type Known, type MemberTable } from './member-table.ts'

/** The stretch of ring on one side of one of this host's positions. */
export interface Gap {
  id: Id
  direction: Direction
}

/** The part of the ring that a host keeps exact. */
export interface Neighbourhood {
  /** The other hosts in any of its successor or predecessor lists. */
  hosts: Set<Known>
  /** The first live host across each gap, which is a position's head or its predecessor, with those gaps. */
  adjacent: Map<Known, Gap[]>
  /** The silent hosts that are nearer still. It falls to this host to declare them lost. */
  skipped: Set<Known>
  /** It reaches no majority of its neighbours, or none of those that are not newcomers, counting itself. Or the ring is split by version. */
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
export function survey(table: MemberTable, self: Host, gaps: Gap[]): Neighbourhood {
  const hosts = new Set<Known>()
  const adjacent = new Map<Known, Gap[]>()
  const skipped = new Set<Known>()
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
  // The far side of a partition has not heard of this side's newcomers, so with their votes both could have a majority.
  const voters = everyone.filter(({ member, veteran }) => veteran || member.phase !== 'joining')
  return {
    hosts,
    adjacent,
    skipped,
    cutOff: lacksMajority(everyone) || lacksMajority(voters) || isSplitByVersion(table, self),
  }
}

/**
 * While hosts are upgraded one by one, those that are left write off each in turn, and so keep their majority however few
 * they become. Any two of them can go on acknowledging writes, so a majority on this side proves nothing.
 * A member whose place is unknown could have a copy of anything.
 */
function isSplitByVersion(table: MemberTable, self: Host): boolean {
  if (!table.mixed) return false
  // In an open ring two strangers could stop all the others this way.
  const others = table.hosts().filter(({ member }) => member.host !== self && member.origin === undefined)
  return others.filter(isForeign).length >= WRITE_QUORUM || others.some(({ member }) => member.unplaceable)
}

function lacksMajority(hosts: Known[]): boolean {
  return hosts.length > 0 && 2 * hosts.filter(({ standing }) => standing === 'live').length <= hosts.length
}

/** Changes whenever a neighbour does. */
export function fingerprint({ hosts }: Neighbourhood): string {
  let returnCounts = 0
  for (const { returnCount, overdue } of hosts) returnCounts += 2 * returnCount + Number(overdue)
  return `${digestOf(hosts)}/${returnCounts}`
}
