import type { Ring } from '../../chord/routing.ts'
import { isWrittenOff } from '../../chord/sighting.ts'
import type { Host } from '../../ring/member.ts'
import type { Clock } from '../../time/clock.ts'
import type { CopySet, CountedHost } from '../pb/custody.ts'
import { nameOf, tidied, countedHostsOf, type HostStatus } from './copy-set.ts'

/** Stands in for the life of a host that has not been asked. */
const ANY_LIFE = 0

/**
 * Picks a life: a random number that names one store of a host. A wiped host comes back under its old name, and only
 * its life shows that its copies are gone. The number is odd if the store replaces one that was lost.
 */
export function newLife(clock: Clock, afterWipe: boolean): number {
  return 2 * (1 + Math.floor(clock.random() * 2 ** 30)) + Number(afterWipe)
}

export function unasked(host: Host): CountedHost {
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
export class CountedHosts {
  ownLife = ANY_LIFE
  /** What each host last said, and the number of its member record at the time. */
  private readonly lives = new Map<Host, { life: number; number: number }>()
  private readonly wiped = new Set<string>()

  constructor(private readonly ring: Ring) {}

  readonly statusOf = (counted: CountedHost): HostStatus => {
    if (this.isWiped(counted)) return 'wiped'
    const sighting = this.ring.sighting(counted.host)
    // A host that has since been expelled may have counted one that nobody else let in. It could never be heard, nor
    // forgotten by hand, so reads would wait for it for ever.
    if ((sighting?.standing ?? 'lost') === 'lost' && this.ring.isStranger(counted.host)) return 'forgotten'
    if (sighting === undefined) return counted.writtenOff > 0 ? 'lost' : 'away'
    if (sighting.member.phase === 'left') return 'left'
    if (sighting.standing !== 'silent') return sighting.standing
    return sighting.member.number <= counted.writtenOff ? 'lost' : 'away'
  }

  /** The host, with the store that it has now. */
  of(host: Host): CountedHost {
    return { ...unasked(host), life: this.lifeOf(host) ?? ANY_LIFE }
  }

  /** A host has said which store it has. Any other store of it that these copy sets name is gone. */
  heard(host: Host, life: number, copySets: CopySet[]): void {
    this.lives.set(host, { life, number: this.ring.sighting(host)?.member.number ?? 0 })
    for (const copySet of copySets) {
      for (const counted of countedHostsOf(copySet))
        if (counted.host === host && !matches(counted.life, life)) this.wiped.add(nameOf(counted))
    }
  }

  /** Whether a host that was written off has since said that it has the same store. */
  isBack(counted: CountedHost): boolean {
    if (this.isWiped(counted)) return false
    if (counted.host === this.ring.self?.host) return true
    const said = this.lives.get(counted.host)
    return said !== undefined && said.number > counted.writtenOff && matches(counted.life, said.life)
  }

  /**
   * Writes into a copy set which hosts are written off or wiped, so that this outlasts a restart and reaches other
   * hosts.
   */
  marked({ whole, partial, partialCopies }: CopySet): CopySet {
    const mark = (counted: CountedHost): CountedHost => {
      if (this.isWiped(counted)) return { ...counted, wiped: true }
      const sighting = this.ring.sighting(counted.host)
      if (sighting === undefined) return counted
      const { number } = sighting.member
      if (isWrittenOff(sighting)) return { ...counted, writtenOff: Math.max(number, counted.writtenOff) }
      if (sighting.standing !== 'live' || number <= counted.writtenOff) return counted
      return { ...counted, writtenOff: 0, life: counted.life === ANY_LIFE ? this.of(counted.host).life : counted.life }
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

  private isWiped(counted: CountedHost): boolean {
    if (counted.wiped || (this.wiped.size > 0 && this.wiped.has(nameOf(counted)))) return true
    const sure = counted.host === this.ring.self?.host || counted.life === ANY_LIFE
    return sure && !matches(counted.life, this.lifeOf(counted.host) ?? counted.life)
  }
}
