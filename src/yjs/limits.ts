import { KiB, MiB, SECOND_MS } from '../limits.ts'

/** Of the recent edits, which every save writes again. That is a few hundred keystrokes. */
export const MAX_RECENT_BYTES = 4 * KiB
/** A larger update is cut into rows of this size. */
export const PART_BYTES = 512 * KiB
/** An update's rows have to fit into one batch. A document can be larger, and then stays in several updates. */
export const MAX_UPDATE_BYTES = 60 * MiB
/** A writer that finds this many updates in the table merges some. */
export const COMPACT_AT_UPDATES = 32
/** The time that Yjs takes to merge updates grows with the square of their number, so they are merged in groups. */
export const MERGED_AT_ONCE = 32

/** How often to try again while the ring is out of reach. */
export const RETRY_MS = SECOND_MS
/** Other failures, such as a full quota, last longer. The wait after them doubles up to this. */
export const SLOWEST_RETRY_MS = 30 * SECOND_MS
/** A watch is silent through an outage, so an idle provider makes a read this often to notice one. */
export const CHECK_EVERY_MS = 10 * SECOND_MS
