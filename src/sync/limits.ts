import { MiB, SECOND_MS } from '../limits.ts'

/** A push or pull holds up to 1 KiB for each entry, and Node's heap may be as small as 2 GiB. */
export const MAX_ENTRIES = 2_000_000

/** How long scanning or hashing may keep Ctrl-C waiting, or in a node the calls of other hosts. */
export const MAX_BLOCKING_MS = 20

/** What a pull flushes together. Small files share the wait for the disk, and a kill costs no more than this. */
export const PULL_BATCH = { files: 2000, bytes: 64 * MiB, ms: 5 * SECOND_MS }

/** A file up to this size goes to the volume whole, which lets many be stored at once. */
export const MAX_WHOLE_FILE_BYTES = MiB

/** Deleting more than half of a volume's files needs a yes from this many on. With fewer, half is an ordinary day's work. */
export const MANY_DELETIONS = 10

/** The latest deletions that a folder remembers. An older one could be undone only by a volume that lost as many changes. */
export const MAX_REMEMBERED_DELETIONS = 100_000

/** The versions of one file that a folder remembers having replaced. If a volume goes back further, both are kept. */
export const MAX_EARLIER_VERSIONS = 8

/** The files that a folder remembers having sent with no answer. It is about two of a push's largest commits. */
export const MAX_UNANSWERED = 10_000

/** Lines of a folder's state that are joined into one write. */
export const LINES_PER_WRITE = 1024

/** How much of a file is read from disk at once. */
export const READ_BYTES = MiB

/** Far more than any list of patterns, each of which is tried on every name. */
export const MAX_IGNORE_FILE_BYTES = MiB

/** How many of a push's paths a folder that is kept in step counts the copies of. */
export const LAST_SENT = 16

/** A file up to this size is stored in its row, and moves with that. So no other copy of its content is looked for. */
export const MAX_ROW_FILE_BYTES = 4096

/** While a pull writes, it makes sure this often that the folder is still the same one. For each small file it would be slow. */
export const ROOT_CHECK_MS = 1
