import type { Health } from '../chord/routing.ts'
import { InvalidInputError } from '../errors.ts'
import { WRITE_QUORUM, ZONE_REACH } from '../limits.ts'
import { isEstablished, sameZone, type Host, type Member } from '../ring/member.ts'

/**
 * Decides where an id's copies belong. Each method takes the id's successors, nearest first, and picks the hosts that
 * play one part. It does no I/O. protocols/dhash.md defines the parts.
 */
export class Placement {
  constructor(
    /** `n` */
    readonly replicas: number,
    private readonly health: (member: Member) => Health,
  ) {}

  /** `w`, in a ring that is large enough. */
  get quorum(): number {
    return Math.min(WRITE_QUORUM, this.replicas)
  }

  checkQuorum(name: 'r' | 'w', count: number | undefined): void {
    if (count === undefined || (Number.isInteger(count) && count >= 1 && count <= this.replicas)) return
    const what = name === 'w' ? 'The copies to wait for (w)' : 'The hosts to read from (r)'
    throw new InvalidInputError(`${what} must be a whole number from 1 to ${this.replicas}, as many as the ring keeps.`)
  }

  /** Wherever an acknowledged write can be: `2n` established hosts, and any that join or leave among them. */
  scope(successors: Member[], extra = 0): Member[] {
    return firstOf(successors, 2 * this.replicas + extra, isEstablished)
  }

  /** Those that may acknowledge a write: the holders, and as many again to take it with a hint. */
  writeHosts(successors: Member[]): Member[] {
    return firstOf(staying(successors), 2 * this.replicas, () => true)
  }

  holders(successors: Member[]): Member[] {
    return spread(this.writeHosts(successors), this.replicas)
  }

  /**
   * The live hosts that should have a copy now: the live holders, and stand-ins from the next hosts. A holder that is
   * briefly silent gets no stand-in, as its data would be copied for nothing. It gets one if fewer than `w` live hosts
   * would be left, or if it is overdue: silent for the repair delay, but not written off.
   */
  actingHolders(successors: Member[]): Member[] {
    const actingHolders: Member[] = []
    let places = 0
    for (const member of new Set([...this.holders(successors), ...staying(successors)])) {
      if (places >= this.replicas && actingHolders.length >= this.quorum) break
      const health = this.health(member)
      if (health !== 'overdue') places++
      if (health === 'live') actingHolders.push(member)
    }
    return actingHolders
  }

  /** For each holder that is full, the next host with room, if there is one. It has whatever that holder could not take. */
  overflowHosts(successors: Member[]): Map<Host, Member | undefined> {
    const holders = this.holders(successors)
    const spare = this.live(this.writeHosts(successors)).filter((member) => !member.full && !holders.includes(member))
    return new Map(
      holders
        .filter(({ full }) => full)
        .map((holder) => {
          const nearest = Math.max(
            0,
            spare.findIndex((member) => sameZone(member, holder)),
          )
          return [holder.host, spare.splice(nearest, 1)[0]]
        }),
    )
  }

  live(members: Member[]): Member[] {
    return members.filter((member) => this.health(member) === 'live')
  }
}

/**
 * The start of `members`, up to the `count`th one for which `counts` holds. If the counted ones are all in one zone,
 * the result goes on to the first of another zone, if there is one within `ZONE_REACH`.
 */
function firstOf(members: Member[], count: number, counts: (member: Member) => boolean): Member[] {
  let first: Member | undefined
  let [counted, usual, seen, mixed] = [0, members.length, 0, false]
  while (seen < members.length && counted < Math.max(count, ZONE_REACH)) {
    const member = members[seen++]!
    if (!counts(member)) continue
    mixed ||= !sameZone((first ??= member), member)
    if (++counted === count) usual = seen
    if (counted >= count && mixed) return members.slice(0, seen)
  }
  // A host of another zone that is not counted yet, or no longer, may still have a copy.
  const other = members.slice(0, seen).findLastIndex((member) => first !== undefined && !sameZone(first, member))
  return members.slice(0, Math.max(usual, other + 1))
}

/** The nearest member of each zone, and then the nearest of the rest, up to `count`. They keep their order. */
export function spread(members: Member[], count: number): Member[] {
  const firsts: Member[] = []
  for (const member of members) {
    if (!firsts.some((other) => sameZone(other, member)) && firsts.push(member) === count) return firsts
  }
  let places = count - firsts.length
  return members.filter((member) => firsts.includes(member) || places-- > 0)
}

export function staying(members: Member[]): Member[] {
  return members.filter(({ phase }) => phase !== 'leaving' && phase !== 'left')
}

export function includes(members: Member[], { host }: Member): boolean {
  return members.some((member) => member.host === host)
}

/**
 * A digest of a set of members. By default it changes with any of their records, and with `hostTag` only with the
 * hosts.
 */
export function digestOfMembers(members: Member[], tag: 'recordTag' | 'hostTag' = 'recordTag'): number {
  return members.reduce((digest, member) => digest ^ member[tag], 0) >>> 0
}
