import { DAY_MS, KiB, MiB, SECOND_MS } from '../limits.ts'

/** Long enough to notice a mistake after a holiday. */
export const DEFAULT_KEEP_MS = 30 * DAY_MS
/** What a umask of 022 gives. */
export const DEFAULT_MODES = { file: 0o644, folder: 0o755, symlink: 0o777 }

/** A row's key may have 4 KiB. The rest is room for the mark of a conflict copy. */
export const MAX_PATH_BYTES = 4000
/** Content up to this size goes in its row, so that seven or more such files cost one block. */
export const MAX_ROW_CONTENT_BYTES = 4 * KiB
/** With the most content, an entry still fits in its row. S3 allows users 2 KB, and its own headers need room too. */
export const MAX_METADATA_BYTES = 4000

/** Both are S3's limit on parts. A listing of either is held in memory. */
export const MAX_PARTS = 10_000
export const MAX_OPEN_UPLOADS = 10_000
/** Rows that a listing of objects asks for at once. It starts small after each skip, so as not to fetch what it will skip next. */
export const LISTING_ROWS = { least: 4, most: 1024 }

/** One commit of `writeMany` or `restore`. It bounds memory, and how much an interrupted run has to look at again. */
export const BATCH = { changes: 5000, bytes: 4 * MiB, ms: 30 * SECOND_MS }
/** A rename or a removal is one commit, and is held in memory until it is made. */
export const MAX_COMMIT = { changes: 500_000, bytes: 256 * MiB }

/** Files under way in `writeMany` and `readMany`: enough to share the holders' flushes and hide round trips. */
export const FILE_WINDOW = { files: 64, bytes: 8 * MiB }
/** `readMany` fetches a file up to this size ahead of its turn. A larger one has a window of its own. */
export const MAX_PREFETCH_BYTES = MiB
/** Each has a window of its own blocks too. */
export const CHECKED_FILES_AT_ONCE = 16
/** Paths that `readMany` looks up ahead, so that several chunks of rows are fetched at once. */
export const LOOKUPS_AHEAD = 128
/** How long `writeMany` stores under a pin before it asks whether a new generation has begun. */
export const PIN_FRESH_MS = SECOND_MS

/** How far back `open` looks for a version. Its callers have seen that one lately, and each snapshot costs a look-up. */
export const VERSION_SNAPSHOTS = 1000

/** Spaces that a listing reads at once. */
export const SPACES_AT_ONCE = 8
