import { DAY_MS, MINUTE_MS, SECOND_MS } from '../limits.ts'

/** A printed link may have to wait for an ssh tunnel. One that is handed to a browser waits only for that to start. */
export const TICKET_MS = { printed: 5 * MINUTE_MS, launched: MINUTE_MS }
/** Spent tickets are remembered until they expire. */
export const MAX_SPENT_TICKETS = 1024
/** Each is one tab. Past the count, the one that has been idle longest ends. */
export const SESSIONS = { count: 64, idleMs: DAY_MS }
/** A page follows its link at once. */
export const DOWNLOAD_LINKS = { count: 256, lifeMs: MINUTE_MS }

/** Usage changes slowly, and has each host read its index. */
export const SURVEYS_PER_USAGE = 10
/** The largest spaces and invites. `ringstore usage` lists the rest. */
export const USAGE_ROWS = 8

export const PAGE_ROWS = 100
/** Root blocks that are read at once, to tell added files from added folders, and how long a listing waits for them. */
export const ROOTS = { atOnce: 16, waitMs: 10 * SECOND_MS }
