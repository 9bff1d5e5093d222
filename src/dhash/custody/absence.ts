import { sha256, toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { CopySet, CountedHost } from '../pb/custody.ts'
import { isGone, lossIdOf, tidied, countedHostsOf } from './copy-set.ts'
import { matches, type CountedHosts } from './counted-hosts.ts'
import { MAX_PARTIAL_HOSTS } from './limits.ts'

/**
 * Decides whether this host may have missed writes while it was off.
 *
 * Say c stops, a and b take it out of the record and accept more writes, and then both die. When c starts, its saved
 * records still say that it has everything, and nobody is left to say otherwise. So a host trusts its saved records
 * only once it has heard from a host that is up to date, or from most of the hosts that the records name.
 */
export class Absence {
  /** The hosts that its saved records name, and that it has not heard from. Nothing, if it had no records. */
  private unheard: Map<Host, CountedHost> | undefined
  /** How many of the named hosts have been heard. This host counts itself, unless it has lost its store. */
  private heardCount = 1
  private ended = false

  constructor(private readonly countedHosts: CountedHosts) {}

  /** This host knows of all that the ring did while it was off, or has listed that as lost. */
  get over(): boolean {
    return (this.ended ||= this.unheard !== undefined && this.awaited().length < this.heardCount)
  }

  begin(saved: CopySet[], self: Host): void {
    if (saved.length === 0) return
    const named = saved.flatMap(countedHostsOf)
    const there = (counted: CountedHost): boolean => !isGone(this.countedHosts.statusOf(counted))
    const others = named.filter((one) => one.host !== self && there(one))
    this.unheard = new Map(others.map((counted) => [counted.host, counted]))
    // Saved records can outlast the entries. If this host has lost its store, it counts as unheard, like any wiped
    // host.
    const own = named.filter(({ host }) => host === self)
    if (others.length === 0 || own.length === 0 || own.some(there)) return
    this.unheard.set(self, own[0]!)
    this.heardCount = 0
  }

  heard(host: Host, life: number, upToDate: boolean): void {
    this.ended ||= upToDate
    const counted = this.unheard?.get(host)
    if (counted === undefined) return
    if (!matches(counted.life, life)) this.unheard!.set(host, { ...counted, wiped: true })
    else if (this.unheard!.delete(host)) this.heardCount++
  }

  /**
   * The loss to list for the writes that this host may have missed, once all hosts that could tell it of them are gone.
   */
  lost(quorum: number): { id: string; copySet: CopySet } | undefined {
    if (this.over || this.unheard === undefined) return undefined
    const awaited = this.awaited()
    if (!awaited.every((counted) => isGone(this.countedHosts.statusOf(counted)))) return undefined
    const partial = awaited.slice(0, MAX_PARTIAL_HOSTS)
    const copySet = this.countedHosts.marked(tidied({ whole: [], partial, partialCopies: quorum }))
    return { id: toHex(sha256(`absence/${lossIdOf(copySet)}`)).slice(0, 16), copySet }
  }

  end(): void {
    this.ended = true
  }

  /** The unheard hosts, apart from those that have left: they handed their copies to the others. */
  private awaited(): CountedHost[] {
    return [...this.unheard!.values()].filter((counted) => this.countedHosts.statusOf(counted) !== 'left')
  }
}
