import type { Health } from '../chord/routing.ts'
import { InvalidInputError } from '../errors.ts'
import { WRITE_QUORUM } from '../limits.ts'
import { isEstablished, type Member } from '../ring/member.ts'

/** Which of an id's successors, given nearest first, play which part. */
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
    let counted = 0
    return successors.filter((member) => {
      if (counted >= 2 * this.replicas + extra) return false
      if (isEstablished(member)) counted++
      return true
    })
  }

  /** Those that may acknowledge a write: the holders, and as many again to take it with a hint. */
  takers(successors: Member[]): Member[] {
    return staying(successors).slice(0, 2 * this.replicas)
  }

  holders(successors: Member[]): Member[] {
    return staying(successors).slice(0, this.replicas)
  }

  /**
   * The live hosts that should have a copy now. They are the live holders, and stand-ins where fewer than two of those
   * are left, or where a holder is overdue but cannot be written off.
   */
  keepers(successors: Member[]): Member[] {
    const keepers: Member[] = []
    let places = 0
    for (const member of staying(successors)) {
      if (places >= this.replicas && keepers.length >= this.quorum) break
      const health = this.health(member)
      if (health !== 'overdue') places++
      if (health === 'live') keepers.push(member)
    }
    return keepers
  }

  live(members: Member[]): Member[] {
    return members.filter((member) => this.health(member) === 'live')
  }
}

export function staying(members: Member[]): Member[] {
  return members.filter(({ phase }) => phase !== 'leaving' && phase !== 'left')
}

export function includes(members: Member[], { host }: Member): boolean {
  return members.some((member) => member.host === host)
}

/** Stands for these very records, or with `hostTag` only for their hosts. */
export function digestOfMembers(members: Member[], tag: 'recordTag' | 'hostTag' = 'recordTag'): number {
  return members.reduce((digest, member) => digest ^ member[tag], 0) >>> 0
}
