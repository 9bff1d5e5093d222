import { CACHE_LEASE_MS } from '../../limits.ts'
import type { Key } from '../../storage/engine.ts'
import type { Clock } from '../../time/clock.ts'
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
  /** In order of use, least recent first: `get` moves an entry to the end. */
  private readonly entries = new Map<Key, Entry & { since: number }>()
  private usedBytes = 0

  constructor(
    private readonly clock: Clock,
    private readonly capacityBytes: number,
  ) {}

  get size(): number {
    return this.entries.size
  }

  get(key: Key): Cached | undefined {
    const entry = this.entries.get(key)
    if (entry === undefined) return undefined
    this.entries.delete(key)
    this.entries.set(key, entry)
    const ageMs = Math.ceil(this.clock.now() - entry.since)
    return ageMs < CACHE_LEASE_MS ? { state: entry.state, body: entry.body, ageMs } : undefined
  }

  /**
   * Stores a copy of the bytes. The lease runs from when the block left a holder, however many caches it has been
   * through.
   */
  keep(key: Key, { state, body, ageMs }: Cached): void {
    this.drop(key)
    if (sizeOf({ state, body }) > this.capacityBytes) return
    this.entries.set(key, { state: new Uint8Array(state), body: new Uint8Array(body), since: this.clock.now() - ageMs })
    this.usedBytes += sizeOf({ state, body })
    for (const oldest of this.entries.keys()) {
      if (this.usedBytes <= this.capacityBytes) break
      this.drop(oldest)
    }
  }

  /** Frees the blocks whose lease has ended. */
  sweep(): void {
    for (const [key, { since }] of this.entries) if (this.clock.now() - since >= CACHE_LEASE_MS) this.drop(key)
  }

  private drop(key: Key): void {
    const entry = this.entries.get(key)
    if (entry !== undefined) this.usedBytes -= sizeOf(entry)
    this.entries.delete(key)
  }
}

function sizeOf({ state, body }: Entry): number {
  return ENTRY_BYTES + state.length + body.length
}
