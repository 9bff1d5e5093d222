import { MINUTE_MS, SECOND_MS } from '../limits.ts'

/** How long a change waits before it is sent or fetched, so that a burst goes in one exchange. */
export const GATHER_MS = 50
/** How often an idle replica asks whether it still has access. */
export const CHECK_MS = 30 * SECOND_MS
/** How often a replica that reaches no host at all tries again. */
export const OFFLINE_RETRY_MS = 3 * SECOND_MS
/** Hosts report changes, so listing the space only covers for one that fails to. `unheard` is for when too few report. */
export const LIST_MS = { heard: 30 * MINUTE_MS, unheard: 20 * SECOND_MS }
/** Between two tries at a send that fails, doubling each time. */
export const RESEND_WAIT = { firstMs: 100, longestMs: 10 * SECOND_MS }
/** Likewise for changes that do not fit. Each try may download as much as there is room for, only to sweep it away. */
export const NO_ROOM_WAIT = { firstMs: SECOND_MS, longestMs: 30 * MINUTE_MS }
/** Changed records that wait to be fetched. Past this, listing the space is cheaper. */
export const MAX_CHANGED_RECORDS = 1024

export const RECORDS_AT_ONCE = 16
/** Up to 2 MiB each. */
export const BLOCKS_AT_ONCE = 16
export const CHUNKS_AT_ONCE = 4
/** A large batch has thousands of blocks, which would hold up every other call on the store. */
export const BLOCK_PUTS_AT_ONCE = 128
/** Names that are read from the store at a time. */
export const PAGE_ROWS = 256
/** Tables whose side in the ring keeps its actor between two sends, or up to twice as many. */
export const REMEMBERED_TABLES = 1024

/** How long a block outlasts its last use, for readers of an older state. `full` is for a replica that is out of room. */
export const GARBAGE_GRACE_MS = { usual: 5 * MINUTE_MS, full: 2 * SECOND_MS }
/** A sweep reads every table, so it waits until the blocks have grown by this share, or for this long. */
export const SWEEP_AFTER = { share: 1 / 8, ms: 60 * MINUTE_MS }
/** Blocks that one sweep notes for the next to delete. Their ids take under 2 MiB. */
export const MAX_GARBAGE_BLOCKS = 50_000
/** How long a sweep or a removal waits for a moment when no write is under way. */
export const QUIET_WAIT = { forMs: 2 * SECOND_MS, everyMs: 10 }
