import { MiB, MINUTE_MS, SECOND_MS } from '../limits.ts'

/** How long a name and its size, mode and time are used without asking again. Opening and listing always ask. */
export const FRESH_MS = SECOND_MS
/** Files that nothing uses are remembered, so that a save can tell which version was read. This is above the largest folders. */
export const REMEMBERED_FILES = 250_000
/** The longest name that common file systems hold. */
export const MAX_NAME_BYTES = 255

/** A file is read in pieces. Those ahead of a steady reader hide the round trips. */
export const PIECES = { bytes: 2 * MiB, ahead: 3, kept: 32 }
/** The most that the kernel sends or asks for at once. */
export const MAX_TRANSFER_BYTES = MiB

/** A closed file waits this long, as many are at once changed again, renamed or removed. */
export const SEND_DELAY_MS = SECOND_MS / 4
/** Files that are sent together share a commit. */
export const SENDS_AT_ONCE = 16
/** With this many waiting, a program that makes another, or opens one to write, first waits for one to be stored. */
export const MAX_UNSENT_FILES = 1000
/** The pause after a failure doubles from the one to the other. */
export const RETRY = { firstMs: SECOND_MS, longestMs: 15 * SECOND_MS }

/** Calls wait this long for a node that has stopped, so that programs do not notice a restart. */
export const NODE_RESTART_MS = 10 * SECOND_MS
/** The node gives up on the ring sooner than this, so only one that is frozen stays silent for so long. */
export const NODE_SILENCE_MS = 3 * MINUTE_MS
/** How long Ctrl-C waits: enough for some tens of gigabytes. What is left after it stays for the next mount. */
export const FLUSH_MS = 60 * MINUTE_MS
/** The same warning is not printed again sooner than this. */
export const WARNINGS = { quietMs: MINUTE_MS, remembered: 1000 }
