import { KiB, MiB } from '../../limits.ts'

/** Larger bodies become files. Below this, a flush for each file costs more than writing twice through the log. */
export const MAX_INLINE_BODY_BYTES = 64 * KiB

/** A batch closes at either bound, so that one commit holds up the reads behind it for a few milliseconds only. */
export const MAX_BATCH_CALLS = 1024
export const MAX_BATCH_BYTES = 2 * MiB

/** Callers bound their own work far below this. It stops a runaway one before it takes the process's memory. */
export const MAX_PENDING_CALLS = 131_072

/** Node has four threads for file calls by default, and a flush occupies one. This leaves one for everything else. */
export const MAX_FILE_WRITES = 3

/** Each holds a file descriptor. */
export const MAX_FILE_READS = 16

/** Also about how many names start-up reads when it looks for what a crash left behind. */
export const FILES_PER_FOLDER = 1024

/** SQLite's page cache. The operating system caches the rest, and can take that memory back. */
export const PAGE_CACHE_BYTES = 2 * MiB

/** The log is copied into the database at this size. */
export const CHECKPOINT_BYTES = 4 * MiB

/** Room to copy a whole log and one more batch into the database, and 4 MiB more for the writes that free space. */
export const RESERVE_BYTES = 12 * MiB
/** Pruning adds a pin to every live block before it frees any, and a pin takes about this much in the index. */
export const RESERVE_FOR_PINS = { bytesPerEntry: 200, stepBytes: MiB, mostBytes: 256 * MiB }
/** The reserve is lent in steps that double from this, which is enough for most deletes. */
export const FIRST_LOAN_BYTES = 128 * KiB

/** An index up to this size is checked whole at every start, which takes about a tenth of a second. */
export const MAX_CHECKED_INDEX_BYTES = 64 * MiB
/** A rebuild holds up every call, so a disk that keeps failing must not cause one after another. */
export const REBUILD_GAP_MS = 60_000
/** How soon a commit is counted in the node's state. An index that loses only newer commits is not noticed. */
export const STATE_DELAY_MS = 1000

/** What a node with no stated capacity leaves free: enough for the system to log, swap and update itself. */
export const MARGIN = { share: 0.1, mostBytes: 2048 * MiB }
/** Other programs fill and free the disk too, so it is looked at this often while there are writes. */
export const MARGIN_FRESH_MS = 250

/** The wait for the system's `stat` program, which is run at most once for a folder. */
export const STAT_TIMEOUT_MS = 2000

/** The reserve leaves this much for the node's other files and its first commits, so that it can start on a full disk. */
export const SLACK_BYTES = MiB

/** How long after a delete the database file shrinks, if no checkpoint has come by itself. */
export const SHRINK_DELAY_MS = 1000

/** Two nodes that start together can both miss the lock, and one that was just killed may hold it a moment longer. */
export const LOCK_ATTEMPTS = 6
export const MAX_LOCK_PAUSE_MS = 80

/** The worker's garbage is short-lived, and V8's default would let it grow to tens of MiB for each engine. */
export const WORKER_YOUNG_HEAP_MIB = 2
