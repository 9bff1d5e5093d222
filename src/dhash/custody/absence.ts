import { sha256, toHex } from '../../ring/hash.ts'
import type { Host } from '../../ring/member.ts'
import type { Lineage, Trustee } from '../pb/custody.ts'
import { MAX_PARTIAL_HOSTS } from './limits.ts'
import { isGone, lossIdOf, tidied, trusteesOf } from './lineage.ts'
import { matches, type Trustees } from './trustees.ts'

/**
 * Decides whether this host may have missed writes while it was off.
 *
 * Say c stops, a and b take it out of the record and accept more writes, and then both die. When c starts, its saved
 * records still say that it has everything, and nobody is left to say otherwise. So a host trusts its saved records
 * only once it has heard from a host that is up to date, or from most of the hosts that the records name.
 */
export class Absence {
  /** The hosts that its saved records name, and that it has not heard from. Nothing, if it had no records. */
  private unheard: Map<Host, Trustee> | undefined
  /** How many of the named hosts have been heard. This host counts itself, unless it has lost its store. */
  private heardCount = 1
  private ended = false

  constructor(private readonly trustees: Trustees) {}

  /** This host knows of all that the ring did while it was off, or has listed that as lost. */
  get over(): boolean {
    return (this.ended ||= this.unheard !== undefined && this.awaited().length < this.heardCount)
  }

  begin(saved: Lineage[], self: Host): void {
    if (saved.length === 0) return
    const named = saved.flatMap(trusteesOf)
    const there = (trustee: Trustee): boolean => !isGone(this.trustees.fateOf(trustee))
    const others = named.filter((one) => one.host !== self && there(one))
    this.unheard = new Map(others.map((trustee) => [trustee.host, trustee]))
    // Saved records can outlast the entries. If this host has lost its store, it counts as unheard, like any wiped
    // host.
    const own = named.filter(({ host }) => host === self)
    if (others.length === 0 || own.length === 0 || own.some(there)) return
    this.unheard.set(self, own[0]!)
    this.heardCount = 0
  }

  heard(host: Host, life: number, upToDate: boolean): void {
    this.ended ||= upToDate
    const trustee = this.unheard?.get(host)
    if (trustee === undefined) return
    if (!matches(trustee.life, life)) this.unheard!.set(host, { ...trustee, wiped: true })
    else if (this.unheard!.delete(host)) this.heardCount++
  }

  /**
   * The loss to list for the writes that this host may have missed, once all hosts that could tell it of them are gone.
   */
  lost(quorum: number): { id: string; lineage: Lineage } | undefined {
    if (this.over || this.unheard === undefined) return undefined
    const awaited = this.awaited()
    if (!awaited.every((trustee) => isGone(this.trustees.fateOf(trustee)))) return undefined
    const partial = awaited.slice(0, MAX_PARTIAL_HOSTS)
    const lineage = this.trustees.marked(tidied({ whole: [], partial, partialCopies: quorum }))
    return { id: toHex(sha256(`absence/${lossIdOf(lineage)}`)).slice(0, 16), lineage }
  }

  end(): void {
    this.ended = true
  }

  /** The unheard hosts, apart from those that have left: they handed their copies to the others. */
  private awaited(): Trustee[] {
    return [...this.unheard!.values()].filter((trustee) => this.trustees.fateOf(trustee) !== 'left')
  }
}
