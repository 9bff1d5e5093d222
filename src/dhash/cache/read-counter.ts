import QuickLRU from 'quick-lru'
import { MINUTE_MS } from '../../limits.ts'
import type { Host } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import type { Clock } from '../../time/clock.ts'

/** Counts of reads halve in this time. */
const HALF_LIFE_MS = MINUTE_MS
/** Entries whose reads are counted. One that is popular is read again long before it would be forgotten. */
const COUNTED_ENTRIES = 2048

/** How much one entry is being read from this host, and how far this host has pushed it. */
export interface ReadStats {
  reads: number
  countedAt: number
  lastReader: Host
  /**
   * The fraction of the ring, clockwise from the block's id, whose hosts have cached it, and until when that is
   * trusted.
   */
  reach: number
  reachUntil: number
  pushing: boolean
  /** How many readers were redirected to those caches, and how many then asked this host for the block itself. */
  sent: number
  returned: number
}

/** Counts the reads of the blocks that this host holds. */
export class ReadCounter {
  private readonly statsByKey = new QuickLRU<Key, ReadStats>({ maxSize: COUNTED_ENTRIES })

  constructor(private readonly clock: Clock) {}

  /** Counts a read. Reads in a row by one node count once, so that a single reader cannot make a block popular. */
  count(key: Key, reader: Host): ReadStats {
    const now = this.clock.now()
    let stats = this.statsByKey.get(key)
    if (stats === undefined) {
      stats = {
        reads: 0,
        countedAt: now,
        lastReader: '',
        reach: 0,
        reachUntil: 0,
        pushing: false,
        sent: 0,
        returned: 0,
      }
      this.statsByKey.set(key, stats)
    }
    stats.reads = stats.reads / 2 ** ((now - stats.countedAt) / HALF_LIFE_MS) + Number(reader !== stats.lastReader)
    stats.countedAt = now
    stats.lastReader = reader
    if (stats.reach > 0 && now >= stats.reachUntil) Object.assign(stats, { reach: 0, sent: 0, returned: 0 })
    return stats
  }

  noteReturn(key: Key): void {
    const stats = this.statsByKey.peek(key)
    if (stats !== undefined) stats.returned++
  }
}
