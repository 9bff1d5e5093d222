import { CACHE_LEASE_MS } from '../../limits.ts'
import type { Key } from '../../storage/engine.ts'
import type { Clock } from '../../time/clock.ts'
import { ByteCache } from '../byte-cache.ts'
import type { Entry } from '../entry.ts'

/** What keeping an entry costs besides its bytes. */
const ENTRY_BYTES = 700

export interface Cached extends Entry {
  ageMs: number
}

/**
 * Verified blocks that are kept in memory, away from their holders. None counts as a copy. Each goes when it is the
 * least recently used, or when its lease ends, so that neither a block that has cooled nor one that was removed stays.
 */
export class PopularBlocks {
  private readonly entries: ByteCache<Entry & { since: number }>

  constructor(
    private readonly clock: Clock,
    capacityBytes: number,
  ) {
    this.entries = new ByteCache(capacityBytes, ({ state, body }) => ENTRY_BYTES + state.length + body.length)
  }

  get size(): number {
    return this.entries.size
  }

  get(key: Key): Cached | undefined {
    const entry = this.entries.get(key)
    if (entry === undefined) return undefined
    const ageMs = Math.ceil(this.clock.now() - entry.since)
    return ageMs < CACHE_LEASE_MS ? { state: entry.state, body: entry.body, ageMs } : undefined
  }

  /**
   * Stores a copy of the bytes. The lease runs from when the block left a holder, however many caches it has been
   * through.
   */
  keep(key: Key, { state, body, ageMs }: Cached): void {
    this.entries.set(key, { state: new Uint8Array(state), body: new Uint8Array(body), since: this.clock.now() - ageMs })
  }

  /** Frees the blocks whose lease has ended. */
  sweep(): void {
    this.entries.deleteWhere(({ since }) => this.clock.now() - since >= CACHE_LEASE_MS)
  }
}
