import { KiB, MINUTE_MS, SECOND_MS } from '../limits.ts'

/** A larger body is a transfer. Each of those holds a window of blocks, so one port serves only so many at once. */
export const SMALL_BODY_BYTES = 256 * KiB
export const TRANSFERS = { atOnce: 64, waitMs: 45 * SECOND_MS }
/** How long a client may neither send nor take a byte. A paused player just asks again. */
export const STALL_MS = 2 * MINUTE_MS
/** How long the rest of a refused upload is thrown away, so that its sender gets to read the answer. */
export const LINGER_MS = 10 * SECOND_MS
/** Requests that may wait their turn on one connection. */
export const MAX_PIPELINED = 32

/** A volume's name is looked up at most this often. Its contents are always read afresh. No name comes near `nameChars`. */
export const OPEN_VOLUMES = { count: 16, freshMs: SECOND_MS, nameChars: 1024 }

/** How long a stopping node gives its last replies to get out. */
export const CLOSE_GRACE_MS = 1000

/** How long an idle connection is kept. Clients that reuse one just as it closes have to try again. */
export const KEEP_ALIVE_MS = 30_000

/** A WebDAV move names two paths of up to 4,000 bytes, each of which may be escaped. */
export const MAX_HEADER_BYTES = 64 * 1024

/** How long a client may take to send a request's headers. After them a transfer may take as long as it needs. */
export const HEADERS_TIMEOUT_MS = 10 * SECOND_MS

/** A survey is a call to every host, so a larger ring is surveyed less often: never more than 20 calls a second. */
export const SURVEYS = { leastGapMs: 1000, gapPerHostMs: 50 }
