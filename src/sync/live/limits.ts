import { MiB, MINUTE_MS, SECOND_MS } from '../../limits.ts'

/**
 * How long a path has to be left alone before it is sent. The least covers an editor's save by rename. A file that has
 * been changing for a while has to be quiet for half as long, up to the most.
 */
export const QUIET_MS = { least: 300, most: 10 * SECOND_MS }
/** The same for a file that a program still has open for writing, such as a download or a database. */
export const OPEN_QUIET_MS = 30 * SECOND_MS
/** The list of open files is asked for again after this many times as long as it took, so it takes a tenth of the time at most. */
export const OPEN_FILES_REST = 9
/** A file that is never quiet, such as a log, is tried after this long all the same. */
export const MAX_UNSETTLED_MS = 5 * MINUTE_MS
/** Past this many changed paths, the whole folder is compared instead. */
export const MAX_PENDING_PATHS = 200_000

/** A look at the volume and the folder's root, in case a notice has been missed. */
export const LOOK_MS = MINUTE_MS
/** For changes that no watcher reports, such as those through a memory map or by another client of a file server. */
export const RESCAN_MS = 60 * MINUTE_MS
/** With no watches left, the folder is scanned this often, or for a twentieth of the time if that is less. */
export const POLL = { everyMs: 10 * SECOND_MS, rest: 20 }
/** Between tries of a path that has failed, and between counts of copies that are too few. */
export const RETRY_MS = { first: SECOND_MS, slowest: 10 * MINUTE_MS }
/** Between tries to follow a volume that cannot be opened. */
export const REOPEN_MS = 5 * SECOND_MS

/** A deletion of this many files needs a yes, whatever part of the folder they are. */
export const LARGE_DELETION = 1000
/** Deletions within this time count as one, so that a slow one is caught too. */
export const DELETION_WINDOW_MS = 10 * MINUTE_MS
/** How long deletions wait for others that are still going on, so that they are judged together. */
export const MAX_DELETION_GATHER_MS = 10 * SECOND_MS

/** Counting copies has hosts read them. After a larger change that went well, its receipt has to do. */
export const MAX_RECOUNTED_BYTES = 16 * MiB
/** How many paths a status names, of each kind. */
export const NAMED_PATHS = 20
/** Each has a watch on its volume, and its state in memory. */
export const MAX_SYNCED_FOLDERS = 256
