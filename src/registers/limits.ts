import { KiB, MINUTE_MS, SECOND_MS } from '../limits.ts'

/** The least seats of a table's group, and those of a directory's, whose loss would hold up every new table. */
export const GROUP_SEATS = { table: 3, directory: 5 }
/** The tables that one directory lists. Further ones go to its 16 subdirectories. */
export const TABLES_IN_DIRECTORY = 64
/** A root is usually under 6 KiB. Only one with dozens of gaps among very long keys comes near this. */
export const MAX_ROOT_BYTES = 256 * KiB
/** Long enough that no two attempts ever draw the same. */
export const STAMP_BYTES = 16
/** Of one page of a host's copies. */
export const COPIES_PAGE = { count: 256, bytes: 256 * KiB }

/** How long to wait for a host that has only been asked for a hint, or that is known to be silent. */
export const HINT_WAIT_MS = SECOND_MS
/** How often a proposer starts again after a rival's ballot, and its pauses, which double from `firstMs`. */
export const RIVALRY = { tries: 10, firstMs: 20, slowestMs: SECOND_MS }
/** Registers for which a host remembers its ballot, and its queue of turns, or up to twice as many. */
export const REMEMBERED_REGISTERS = 512
/** A coordinator starts a turn from the value that it remembers, if the group has answered it within this time. */
export const TRUSTED_VALUE_MS = SECOND_MS

/** A call for a turn is answered after this long at the latest. A caller that has its turn renews it as often. */
export const TURN_POLL_MS = 300
/** How long a turn outlasts its caller's last call. A caller on a slow link asks for more than the least. */
export const TURN_LEASE_MS = { least: SECOND_MS, most: 5 * SECOND_MS }
/** No caller keeps a turn for longer. It is above the time that a transaction's function may take. */
export const MAX_TURN_MS = 40 * SECOND_MS
/** Callers that may wait for one table. A node counts once, however many transactions it has waiting. */
export const MAX_TURNS = 4096
/** The least that a caller waits for a coordinator that shows no sign of life. For one that does, it waits `alive` times as long. */
export const PATIENCE = { leastMs: SECOND_MS, alive: 6 }
/** How long a caller avoids a coordinator that has failed it. */
export const AVOID_MS = 10 * SECOND_MS
/** The hosts that a caller tries as coordinator, before it gives up. */
export const COORDINATORS_TRIED = 3

/** Between a host's looks at its groups, when the ring does not change. */
export const UPKEEP_MS = 10 * MINUTE_MS
/** A seat leaves the upkeep of its group to each live seat before it for this long. */
export const SEAT_WAIT_MS = 2 * SECOND_MS
/** Hosts that see the ring differently would move a group back and forth, so each moves one only so often. */
export const MOVES = { most: 8, withinMs: MINUTE_MS }
/** Once a register has been quiet for this long, its seats see to it that its root has been published. */
export const FOLLOW_UP_MS = 10 * SECOND_MS
/** Registers that upkeep or a recovery works on at once. */
export const REGISTERS_AT_ONCE = 8
/** A recovery asks a host that has not answered once more, after this long. */
export const SURVEY_PAUSE_MS = SECOND_MS
