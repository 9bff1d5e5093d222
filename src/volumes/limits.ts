import { DAY_MS, KiB, MiB, SECOND_MS } from '../limits.ts'

/** Long enough to notice a mistake after a holiday. */
export const DEFAULT_KEEP_MS = 30 * DAY_MS
/** What a umask of 022 gives. */
export const DEFAULT_MODES = { file: 0o644, folder: 0o755, symlink: 0o777 }

/** A row's key may have 4 KiB. The rest is room for the mark of a conflict copy. */
export const MAX_PATH_BYTES = 4000
/** Content up to this size goes in its row, so that seven or more such files cost one block. */
export const MAX_ROW_CONTENT_BYTES = 4 * KiB
/**
 * Small enough that an entry with this much metadata and `MAX_ROW_CONTENT_BYTES` still fits in its row. Large enough
 * for the 2 KB that S3 allows users, plus S3's own headers.
 */
export const MAX_METADATA_BYTES = 4000

/** S3 allows 10,000 parts, and open uploads get the same limit. A listing of either is held in memory. */
export const MAX_PARTS = 10_000
export const MAX_OPEN_UPLOADS = 10_000
/**
 * How many rows a listing of objects asks for at once. With a delimiter, a listing skips whole groups of keys. The
 * number starts small again after each skip, so that few rows are fetched only to be skipped.
 */
export const LISTING_ROWS = { least: 4, most: 1024 }

/** One commit of `writeMany` or `restore`. It bounds memory, and how much an interrupted run has to look at again. */
export const BATCH = { changes: 5000, bytes: 4 * MiB, ms: 30 * SECOND_MS }
/** A rename or a removal is one commit, and is held in memory until it is made. */
export const MAX_COMMIT = { changes: 500_000, bytes: 256 * MiB }

/** Files under way in `writeMany` and `readMany`: enough to share the holders' flushes and hide round trips. */
export const FILE_WINDOW = { files: 64, bytes: 8 * MiB }
/** `readMany` fetches a file up to this size ahead of its turn. A larger one has a window of its own. */
export const MAX_PREFETCH_BYTES = MiB
/** Files that `check` verifies at once. Each file also has several of its blocks under way. */
export const CHECKED_FILES_AT_ONCE = 16
/** Paths that `readMany` looks up ahead, so that several chunks of rows are fetched at once. */
export const LOOKUPS_AHEAD = 128
/** How long `writeMany` stores under a pin before it asks whether a new generation has begun. */
export const PIN_FRESH_MS = SECOND_MS

/**
 * How many snapshots `open` searches for a version. Each costs a look-up, and callers ask for versions that they have
 * seen lately.
 */
export const VERSION_SNAPSHOTS = 1000

/** Spaces that a listing reads at once. */
export const SPACES_AT_ONCE = 8

/** Past this many changed paths, a walk of the whole volume costs no more than looking each up. */
export const MAX_CHANGED_PATHS = 50_000
/** For `changedSince`. Each folder that a node keeps in step with the volume needs one. */
export const REMEMBERED_CHECKPOINTS = 32

/**
 * The search for the version that a reader has. A step may fetch two chunks of rows, so a small file gets few steps.
 * It also ends after `misses` snapshots in a row that lack the path.
 */
export const BASE_SEARCH = { bytesPerStep: 64 * KiB, steps: 2000, misses: 8 }

/** The changed paths that a log gives for each snapshot: by default if it is asked about a path, and at most. */
export const LOGGED_CHANGES = { usual: 20, most: 100_000 }
/**
 * The search for the state that a commit started from. With one writer it is the snapshot just before. Otherwise this
 * many earlier ones are tried, each by its first few differences.
 */
export const PARENT_SEARCH = { snapshots: 256, differences: 200 }
/** Snapshots whose changes a log works out at once, so that their round trips overlap. */
export const SNAPSHOTS_AT_ONCE = 8

/** A setting is one block, and is read whole. That is room for 1,000 lifecycle rules with the longest prefixes. */
export const SETTINGS = { nameChars: 200, bytes: 2 * MiB }
/** These two are S3's own. */
export const TAGS = { count: 10, nameChars: 128, valueChars: 256 }
export const MAX_LIFECYCLE_RULES = 1000
/** Room for a SHA-256 in base64 or hex. With 10,000 parts, their list still fits in one block. */
export const MAX_PART_CHECKSUM_CHARS = 64
/** What one commit of expiry removes. The volume's other transactions wait while it is put together. */
export const EXPIRY = { removalsAtOnce: 500, versionsPerKey: 2000 }

/** A full host takes lifecycle rules up to this size. It has little room in reserve, and deletions need that too. */
export const MAX_FREEING_RULES_BYTES = 64 * KiB
