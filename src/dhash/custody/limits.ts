import { MINUTE_MS, SECOND_MS } from '../../limits.ts'

/**
 * An arc gains a copy set each time that all its holders are out of reach at once. The sets merge when those hosts
 * return.
 */
export const MAX_COPY_SETS = 8
/** The most partial hosts in one copy set. It is twice the longest usual scope. */
export const MAX_PARTIAL_HOSTS = 32
/** The arcs for which a host keeps a record. With 64 positions and 8 copies it needs some 1,000. */
export const MAX_RECORDED_ARCS = 16_384
/** So many of the largest records fit in one message. */
export const ARCS_PER_MESSAGE = 32
export const HOSTS_AT_ONCE = 16

/**
 * How often all records are compared again. Changes are passed on at once, so this only mends a host that forgot one,
 * and drops records that are no longer needed.
 */
export const REVIEW_MS = 30 * MINUTE_MS
/** The longest pause of a host that waits for its copies to arrive, before it looks again. */
export const SLOWEST_RECHECK_MS = 5 * SECOND_MS
/**
 * Two hosts that disagree about a third could undo each other's records for ever. So after this many rounds in quick
 * succession, a host makes only one a second.
 */
export const QUICK_ROUNDS = 100

/** The damaged entries that a host follows up at once. If more are damaged, these are a fair sample. */
export const MAX_WATCHED_KEYS = 1024

/** Further losses are listed once these have been acknowledged. */
export const MAX_OPEN_LOSSES = 256
export const MAX_CLOSED_LOSSES = 256
export const MAX_ARCS_PER_LOSS = 128
/** How many hosts are told at once of a change in the list of losses. */
export const LOSS_FANOUT = 8
/** How often a host that knows of losses compares its list with one other's. */
export const LOSS_COMPARE_MS = MINUTE_MS / 2
/** How long a report waits for a loss that its host is about to list. */
export const REPORT_WAIT_MS = 2 * SECOND_MS
