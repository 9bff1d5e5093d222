import { LRUCache } from 'lru-cache'
import QuickLRU from 'quick-lru'
import { CACHE_LEASE_MS, MINUTE_MS } from '../limits.ts'
import type { Host } from '../ring/member.ts'
import type { Key } from '../storage/engine.ts'
import type { Clock } from '../time/clock.ts'
import type { Entry } from './entry.ts'

/** Counts of reads halve in this time. */
const HALF_LIFE_MS = MINUTE_MS
/** Entries whose reads are counted. One that is popular is read again long before it would be forgotten. */
const COUNTED_ENTRIES = 2048
/** What keeping an entry costs besides its bytes. */
const ENTRY_BYTES = 700

/** How much one entry is being read from this host, and how far this host has pushed it. */
export interface Heat {
  reads: number
  countedAt: number
  lastReader: Host
  /** The part of the ring, going on from the entry's id, that has been given copies, and until when they last. */
  reach: number
  reachUntil: number
  pushing: boolean
}

/** Counts the reads of the blocks that this host holds. */
export class Thermometer {
  private readonly heats = new QuickLRU<Key, Heat>({ maxSize: COUNTED_ENTRIES })

  constructor(private readonly clock: Clock) {}

  /** One node that reads a block again and again does not make it popular. */
  count(key: Key, reader: Host): Heat {
    const now = this.clock.now()
    let heat = this.heats.get(key)
    if (heat === undefined) {
      heat = { reads: 0, countedAt: now, lastReader: '', reach: 0, reachUntil: 0, pushing: false }
      this.heats.set(key, heat)
    }
    heat.reads = heat.reads / 2 ** ((now - heat.countedAt) / HALF_LIFE_MS) + Number(reader !== heat.lastReader)
    heat.countedAt = now
    heat.lastReader = reader
    if (now >= heat.reachUntil) heat.reach = 0
    return heat
  }
}

/**
 * Verified blocks that are kept in memory, away from their holders. None counts as a copy. Each goes when it is the
 * least recently used, or when its lease ends, so that neither a block that has cooled nor one that was removed stays.
 */
export class PopularBlocks {
  private readonly entries: LRUCache<Key, Entry & { until: number }>

  constructor(
    private readonly clock: Clock,
    capacityBytes: number,
  ) {
    this.entries = new LRUCache({
      maxSize: capacityBytes,
      sizeCalculation: ({ state, body }) => ENTRY_BYTES + state.length + body.length,
    })
  }

  get size(): number {
    return this.entries.size
  }

  get(key: Key): Entry | undefined {
    const entry = this.entries.get(key)
    if (entry === undefined || this.clock.now() < entry.until) return entry
    this.entries.delete(key)
    return undefined
  }

  /** It takes a copy. A block that is here already has its lease renewed. */
  keep(key: Key, { state, body }: Entry): void {
    const kept = this.entries.peek(key) ?? { state: new Uint8Array(state), body: new Uint8Array(body) }
    this.entries.set(key, { ...kept, until: this.clock.now() + CACHE_LEASE_MS })
  }

  /** Frees the blocks whose lease has ended. */
  sweep(): void {
    const ended = [...this.entries.entries()].filter(([, { until }]) => this.clock.now() >= until)
    for (const [key] of ended) this.entries.delete(key)
  }
}
