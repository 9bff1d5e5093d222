// The defaults and bounds of providers, each with its reason. docs/providers.md lists those that users meet.
import { DAY_MS, KiB, MINUTE_MS, SECOND_MS } from '../limits.ts'

export const DEFAULT_TTL_MS = DAY_MS
/** Bounds how long a peer that has gone stays listed. It is well within an open ring's lease. */
export const MAX_TTL_MS = 7 * DAY_MS
/** How far ahead of a reader's clock a provider's may be. */
export const MAX_SKEW_MS = DAY_MS
/** More than any reader tries, and few enough that a record is some 20 KB. */
export const MAX_PROVIDERS = 32
/** Room for the most addresses, and for an RSA key with its signature. */
export const MAX_ANNOUNCEMENT_BYTES = 8 * KiB
/**
 * How many dots a write takes over from the contexts of the versions that it replaces. Leaving out the rest is safe: an
 * old version may come back, but a later write replaces it again.
 */
export const INHERITED_DOTS = 8
/** Verified announcements are cached, because checking their signatures takes longer than reading the record. */
export const REMEMBERED_ANNOUNCEMENTS = 1024

/** Covers a dial and a round trip across a continent. */
export const RANKING_MS = SECOND_MS
/** Peers that one search may dial, and that all searches may be timing at once. The host's connections are not ours to use up. */
export const DIALS_PER_SEARCH = 16
export const PROBES_AT_ONCE = 64
/** Paths seldom change, but a peer that was silent may be back soon. */
export const ROUND_TRIP_KEPT_MS = { answered: 5 * MINUTE_MS, silent: 30 * SECOND_MS }
export const REMEMBERED_ROUND_TRIPS = 1024

/** CIDs that content routing keeps announcing. Each costs a read and a write twice a day. */
export const MAX_PROVIDED = 65_536
export const RENEWALS_AT_ONCE = 8
/** How often, on average, the renewer looks for announcements that are halfway to expiry or have old addresses. */
export const RENEWAL_CHECK_MS = MINUTE_MS
