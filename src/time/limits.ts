// The bounds of the agreed time, each with its reason. protocols/time.md has the rules.
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../limits.ts'

/** Clocks that are further apart disagree. One that nothing sets drifts this far in a few weeks. */
export const WRONG_CLOCK_MS = MINUTE_MS
/** A clock that is this close to the agreed time is used as it is, since a reading over a network is no more exact. */
export const CLOSE_ENOUGH_MS = 2 * SECOND_MS
/** How far from a holder's agreed time a writer's may be. Two nodes that have both asked the ring are much closer. */
export const MAX_DATE_SKEW_MS = 5 * MINUTE_MS
/** No ring is older, so an earlier date comes from a machine that has lost its clock. */
export const EARLIEST_MS = Date.UTC(2025, 0)
/**
 * A lone host takes a shorter forward jump for a sleep or a holiday. It logs a longer one, and extends lifetimes by it.
 */
export const NOTABLE_LEAP_MS = 21 * DAY_MS

/** The wall clock has jumped if it strays from the monotonic one by `ms`, and by `share` of the time between two looks. */
export const JUMP = { ms: 2 * SECOND_MS, share: 0.1 }
/**
 * The most marks in a `RunningLog`. Each restart or sleep adds one, and beyond this the closest two are merged. With
 * this many, a merge shortens an age by only a fraction of that age.
 */
export const MAX_TIME_MARKS = 64
/**
 * The most leaps that a node keeps. Each restart or sleep of a host with no majority adds one. They are sent with every
 * answer, so the bound is low.
 */
export const MAX_LEAPS = 16

/** How many clocks a node consults. In a larger ring, four that agree stand for a majority. */
export const CONSULTED_CLOCKS = 7
/** In an open ring the hosts at one address share a vote. Three can outvote one wrong clock among them. */
export const HOSTS_FOR_ONE_VOTE = 3
/** How often, on average, a host consults the others and saves its running time. A crash loses that much of it. */
export const CONSULT_MS = 5 * MINUTE_MS
/** Without a majority, one host's clock can move the ring's time. So a node that is in use asks this often. */
export const UNCONFIRMED_CONSULT_MS = 10 * SECOND_MS
/** Refused writes and changes in the ring cause at most one round in this time. */
export const LEAST_CONSULT_GAP_MS = SECOND_MS
/** How long a round waits for the other hosts once one has answered. Later answers still count. */
export const STRAGGLER_MS = 500
