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
export interface Heat {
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
  private readonly heats = new QuickLRU<Key, Heat>({ maxSize: COUNTED_ENTRIES })

  constructor(private readonly clock: Clock) {}

  /** Counts a read. Reads in a row by one node count once, so that a single reader cannot make a block popular. */
  count(key: Key, reader: Host): Heat {
    const now = this.clock.now()
    let heat = this.heats.get(key)
    if (heat === undefined) {
      heat = { reads: 0, countedAt: now, lastReader: '', reach: 0, reachUntil: 0, pushing: false, sent: 0, returned: 0 }
      this.heats.set(key, heat)
    }
    heat.reads = heat.reads / 2 ** ((now - heat.countedAt) / HALF_LIFE_MS) + Number(reader !== heat.lastReader)
    heat.countedAt = now
    heat.lastReader = reader
    if (heat.reach > 0 && now >= heat.reachUntil) Object.assign(heat, { reach: 0, sent: 0, returned: 0 })
    return heat
  }

  noteReturn(key: Key): void {
    const heat = this.heats.peek(key)
    if (heat !== undefined) heat.returned++
  }
}
