import { isWrittenOff } from '../../chord/sighting.ts'
import type { Ring } from '../../chord/routing.ts'
import type { Host } from '../../ring/member.ts'
import type { Clock } from '../../time/clock.ts'
import type { Lineage, Trustee } from '../pb/custody.ts'
import { nameOf, tidied, trusteesOf, type Fate } from './lineage.ts'

/** Stands in for the life of a host that has not been asked. */
const ANY_LIFE = 0

/**
 * Picks a life: a random number that names one store of a host. A wiped host comes back under its old name, and only
 * its life shows that its copies are gone. The number is odd if the store replaces one that was lost.
 */
export function newLife(clock: Clock, afterWipe: boolean): number {
  return 2 * (1 + Math.floor(clock.random() * 2 ** 30)) + Number(afterWipe)
}

export function unasked(host: Host): Trustee {
  return { host, life: ANY_LIFE, writtenOff: 0, wiped: false }
}

/**
 * Whether a host still has the store that a record lists. A record made without asking the host fits any store that did
 * not follow a wipe.
 */
export function matches(listed: number, actual: number): boolean {
  return listed === actual || (listed === ANY_LIFE && actual % 2 === 0)
}

/** What has become of the hosts that custody records name, by this host's view of the ring and by their own word. */
export class Trustees {
  ownLife = ANY_LIFE
  /** What each host last said, and the number of its member record at the time. */
  private readonly lives = new Map<Host, { life: number; number: number }>()
  private readonly wiped = new Set<string>()

  constructor(private readonly ring: Ring) {}

  readonly fateOf = (trustee: Trustee): Fate => {
    if (this.isWiped(trustee)) return 'wiped'
    const sighting = this.ring.sighting(trustee.host)
    if (sighting === undefined) return trustee.writtenOff > 0 ? 'lost' : 'away'
    if (sighting.member.phase === 'left') return 'left'
    if (sighting.standing !== 'silent') return sighting.standing
    return sighting.member.number <= trustee.writtenOff ? 'lost' : 'away'
  }

  /** The host, with the store that it has now. */
  of(host: Host): Trustee {
    return { ...unasked(host), life: this.lifeOf(host) ?? ANY_LIFE }
  }

  /** A host has said which store it has. Any other store of it that these lineages name is gone. */
  heard(host: Host, life: number, lineages: Lineage[]): void {
    this.lives.set(host, { life, number: this.ring.sighting(host)?.member.number ?? 0 })
    for (const lineage of lineages) {
      for (const trustee of trusteesOf(lineage))
        if (trustee.host === host && !matches(trustee.life, life)) this.wiped.add(nameOf(trustee))
    }
  }

  /** Whether a host that was written off has since said that it has the same store. */
  isBack(trustee: Trustee): boolean {
    if (this.isWiped(trustee)) return false
    if (trustee.host === this.ring.self?.host) return true
    const said = this.lives.get(trustee.host)
    return said !== undefined && said.number > trustee.writtenOff && matches(trustee.life, said.life)
  }

  /**
   * Writes into a copy set which hosts are written off or wiped, so that this outlasts a restart and reaches other
   * hosts.
   */
  marked({ whole, partial, partialCopies }: Lineage): Lineage {
    const mark = (trustee: Trustee): Trustee => {
      if (this.isWiped(trustee)) return { ...trustee, wiped: true }
      const sighting = this.ring.sighting(trustee.host)
      if (sighting === undefined) return trustee
      const { number } = sighting.member
      if (isWrittenOff(sighting)) return { ...trustee, writtenOff: Math.max(number, trustee.writtenOff) }
      if (sighting.standing !== 'live' || number <= trustee.writtenOff) return trustee
      return { ...trustee, writtenOff: 0, life: trustee.life === ANY_LIFE ? this.of(trustee.host).life : trustee.life }
    }
    return tidied({ whole: whole.map(mark), partial: partial.map(mark), partialCopies })
  }

  /** Forgets what is no longer needed. Call it only when every record has been marked. */
  prune(): void {
    this.wiped.clear()
    for (const host of this.lives.keys()) if (this.ring.sighting(host)?.standing !== 'live') this.lives.delete(host)
  }

  private lifeOf(host: Host): number | undefined {
    return host === this.ring.self?.host ? this.ownLife : this.lives.get(host)?.life
  }

  private isWiped(trustee: Trustee): boolean {
    if (trustee.wiped || (this.wiped.size > 0 && this.wiped.has(nameOf(trustee)))) return true
    const sure = trustee.host === this.ring.self?.host || trustee.life === ANY_LIFE
    return sure && !matches(trustee.life, this.lifeOf(trustee.host) ?? trustee.life)
  }
}
