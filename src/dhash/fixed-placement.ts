import { WRITE_QUORUM, ZONE_REACH } from '../limits.ts'
import { isEstablished, sameZone, type Member } from '../ring/member.ts'

/** Where an id's copies belong for one value of `n`. `Placement` says which values apply to an id. */
export class FixedPlacement {
  /** `w`, in a ring that is large enough. */
  readonly quorum: number

  constructor(
    /** `n` */
    readonly replicas: number,
  ) {
    this.quorum = Math.min(WRITE_QUORUM, replicas)
  }

  scope(successors: Member[], extra = 0): Member[] {
    return firstOf(successors, 2 * this.replicas + extra, isEstablished)
  }

  writeHosts(successors: Member[]): Member[] {
    return firstOf(staying(successors), 2 * this.replicas, () => true)
  }

  holders(successors: Member[]): Member[] {
    return spread(this.writeHosts(successors), this.replicas)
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
