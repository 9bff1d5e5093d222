// The periods of a whole-stack history. They are days in a real ring, and seconds here, so that an absence of a few
// simulated minutes outlasts all of them together.
import { MINUTE_MS, SECOND_MS } from '../../limits.ts'

/** How long a volume keeps its snapshots. */
export const KEEP_MS = 40 * SECOND_MS
/** A volume's grace period is as long as its snapshots are kept, so a table gets the same. */
export const GRACE_MS = KEEP_MS
export const TRASH_MS = 60 * SECOND_MS
/** Time for data to be replaced, leave the snapshots, be collected and leave the trash. */
export const LIFE_CYCLE_MS = KEEP_MS + 2 * GRACE_MS + TRASH_MS + 20 * SECOND_MS
/** For how long users work while faults strike. */
export const FAULTY_MS = 6 * MINUTE_MS
/**
 * How far a node's idea of the time may be off. Nodes learn the time from messages, which can be held up for three
 * seconds, and they ignore a difference of up to two seconds.
 */
export const CLOCK_ERROR_MS = 5 * SECOND_MS
