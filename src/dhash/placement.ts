import type { Ring } from '../chord/routing.ts'
import { InvalidInputError } from '../errors.ts'
import { MAX_REPLICAS } from '../limits.ts'
import { sameZone, type Host, type Member } from '../ring/member.ts'
import { statedBy, type StatedReplicas } from '../ring/replicas.ts'
import { FixedPlacement, staying } from './fixed-placement.ts'

export { spread, staying } from './fixed-placement.ts'

/** One placement for each of some values of `n`, the largest first. */
export type Placements = readonly [FixedPlacement, ...FixedPlacement[]]

/** By `n`, the list that has only its placement. */
const ONLY = Array.from({ length: MAX_REPLICAS + 1 }, (_, replicas): Placements => [new FixedPlacement(replicas)])

/** By a bit for each `n`. They are asked for very often during a change, and there are only 255. */
const MIXED = new Map<number, Placements>()

export function placementsFor(counts: readonly number[]): Placements {
  const bits = counts.reduce((all, count) => all | (1 << count), 0)
  if (!MIXED.has(bits)) {
    const [most, ...others] = ONLY.flat()
      .filter(({ replicas }) => counts.includes(replicas))
      .reverse()
    MIXED.set(bits, [most!, ...others])
  }
  return MIXED.get(bits)!
}

/**
 * Decides where an id's copies belong. Each method takes the id's successors, nearest first, and picks the hosts that
 * play one part. It does no I/O. protocols/dhash.md defines the parts.
 *
 * An id's `n` is read from the records of its scope, so nodes that agree on the scope agree on `n`, whether or not they
 * have heard that it was changed. During a change, several values apply at once.
 */
export class Placement {
  constructor(
    private readonly foundingReplicas: number,
    private readonly ring: Pick<Ring, 'health' | 'wantedReplicas'>,
  ) {}

  /** The `n` that the ring has or is changing to, as far as this node has heard. */
  get replicas(): number {
    return this.ring.wantedReplicas
  }

  /** The `w` that goes with it, in a ring that is large enough. */
  get quorum(): number {
    return ONLY[this.replicas]![0].quorum
  }

  checkQuorum(name: 'r' | 'w', count: number | undefined): void {
    if (count === undefined || (Number.isInteger(count) && count >= 1 && count <= this.replicas)) return
    const what = name === 'w' ? 'The copies to wait for (w)' : 'The hosts to read from (r)'
    throw new InvalidInputError(`${what} must be a whole number from 1 to ${this.replicas}, as many as the ring keeps.`)
  }

  statedBy(member: Member): StatedReplicas {
    return statedBy(member, this.foundingReplicas)
  }

  /** A proof has to hold for each of these: every `n` that a host of the scope states. */
  forProofs(successors: Member[]): Placements {
    const usual = this.unanimous(successors)
    if (usual !== undefined) return usual
    // A larger `n` makes the scope longer, and that may bring in a host which states a larger one still.
    for (let [widest] = placementsFor(this.statedBy(successors[0]!)); ;) {
      const counts: number[] = []
      for (const member of widest.scope(successors)) counts.push(...this.statedBy(member))
      const stated = placementsFor(counts)
      if (stated[0] === widest) return stated
      widest = stated[0]
    }
  }

  /** A write has to satisfy each of these: every `n` that a host of the scope wants. */
  forWrites(successors: Member[]): Placements {
    return this.unanimous(successors) ?? placementsFor(this.scope(successors).map((member) => this.statedBy(member)[0]))
  }

  /** The `w` of the largest `n` that a host states. Its answers may be used in a proof that counts on so many copies. */
  quorumOf(member: Member): number {
    return ONLY[Math.max(...this.statedBy(member))]![0].quorum
  }

  /** Wherever an acknowledged write can be: `2n` established hosts, and any that join or leave among them. */
  scope(successors: Member[], extra = 0): Member[] {
    return this.forProofs(successors)[0].scope(successors, extra)
  }

  /** Those that may acknowledge a write: the holders, and as many again to take it with a hint. */
  writeHosts(successors: Member[]): Member[] {
    return this.forWrites(successors)[0].writeHosts(successors)
  }

  holders(successors: Member[]): Member[] {
    const wanted = this.forWrites(successors)
    if (wanted.length === 1) return wanted[0].holders(successors)
    // With zones, a holder for a smaller `n` need not be one for a larger.
    const holders = wanted.flatMap((fixed) => fixed.holders(successors))
    return successors.filter((member) => holders.includes(member))
  }

  /**
   * The live hosts that should have a copy now: the live holders, and stand-ins from the next hosts. A holder that is
   * briefly silent gets no stand-in, as its data would be copied for nothing. It gets one if fewer than `w` live hosts
   * would be left, or if it is overdue: silent for the repair delay, but not written off.
   */
  actingHolders(successors: Member[]): Member[] {
    const actingHolders: Member[] = []
    const holders = this.holders(successors)
    const [{ replicas, quorum }] = this.forWrites(successors)
    let places = 0
    for (const member of new Set([...holders, ...staying(successors)])) {
      if (places >= Math.max(replicas, holders.length) && actingHolders.length >= quorum) break
      const health = this.ring.health(member)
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
    return members.filter((member) => this.ring.health(member) === 'live')
  }

  /** The short way for the usual case, in which all of the hosts state one and the same `n`. */
  private unanimous(members: Member[]): Placements | undefined {
    if (members.length === 0) return ONLY[this.replicas]
    const count = members[0]!.replicas?.[0] ?? this.foundingReplicas
    for (const { replicas } of members) {
      if (replicas === undefined ? count !== this.foundingReplicas : replicas.length > 1 || replicas[0] !== count)
        return undefined
    }
    return ONLY[count]
  }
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
