import QuickLRU from 'quick-lru'
import type { Host } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import { sample, type Clock } from '../time/clock.ts'
import type { Announced } from './announcement.ts'
import { DIALS_PER_SEARCH, PROBES_AT_ONCE, RANKING_MS, REMEMBERED_ROUND_TRIPS, ROUND_TRIP_KEPT_MS } from './limits.ts'

export interface Prober {
  isConnected(host: Host): boolean
  /** Dials the provider if need be. It always ends, and fails if there is no answer. */
  roundTripMs(provider: Announced): Promise<number>
}

export interface Ranked extends Announced {
  roundTripMs: number | undefined
}

/** Puts providers in order of their round trips from this node. */
export class Ranking {
  private readonly measured = new QuickLRU<Host, { ms: number | undefined; staleAt: number }>({
    maxSize: REMEMBERED_ROUND_TRIPS,
  })
  private readonly probing = new Set<Host>()
  private readonly probed: Bell

  constructor(
    private readonly self: Host,
    private readonly clock: Clock,
    private readonly prober: Prober,
  ) {
    this.probed = new Bell(clock)
  }

  /**
   * Providers that have answered a probe come first, nearest first. Next come those with no result yet, and last those
   * whose probe failed. An answer that misses the deadline is remembered for the next search.
   */
  async rank(providers: Announced[], signal?: AbortSignal): Promise<Ranked[]> {
    const { clock, probing } = this
    const deadline = clock.now() + RANKING_MS
    let dials = 0
    for (const provider of sample(clock, providers, providers.length)) {
      const host = provider.peer.toString()
      if (this.known(host) !== undefined || probing.has(host) || probing.size >= PROBES_AT_ONCE) continue
      if (this.prober.isConnected(host) || dials++ < DIALS_PER_SEARCH) void this.probe(host, provider)
    }
    while (clock.now() < deadline && providers.some(({ peer }) => probing.has(peer.toString())))
      await this.probed.wait(deadline - clock.now(), signal)

    return providers
      .map((provider) => {
        const known = this.known(provider.peer.toString())
        return { provider, ms: known?.ms, tier: known === undefined ? 1 : known.ms === undefined ? 2 : 0 }
      })
      .sort((a, b) => a.tier - b.tier || (a.ms ?? 0) - (b.ms ?? 0))
      .map(({ provider, ms }) => ({ ...provider, roundTripMs: ms }))
  }

  private known(host: Host): { ms: number | undefined } | undefined {
    if (host === this.self) return { ms: 0 }
    const measured = this.measured.get(host)
    return measured !== undefined && this.clock.now() < measured.staleAt ? measured : undefined
  }

  private async probe(host: Host, provider: Announced): Promise<void> {
    this.probing.add(host)
    const ms = await this.prober.roundTripMs(provider).catch(() => undefined)
    const keptMs = ms === undefined ? ROUND_TRIP_KEPT_MS.silent : ROUND_TRIP_KEPT_MS.answered
    this.measured.set(host, { ms, staleAt: this.clock.now() + keptMs })
    this.probing.delete(host)
    this.probed.ring()
  }
}
