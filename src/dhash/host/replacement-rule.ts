// Which replaced states of one entry a holder keeps. Keeping all would double the cost of a busy record, and keeping the
// latest few would let a thief push the owner's out. So time is cut into slots, and the first few of each slot stay for
// the whole trash period, whatever is written afterwards.

import { MiB } from '../../limits.ts'
import type { Dropped, DroppedDetails } from '../entry.ts'

/** An hour each, with the default trash period. */
export const SLOTS = 168
/** How many of each slot stay for good, by who replaced them. */
const FIRST = { self: 4, other: 1, newcomer: 8 }
/** Beyond those, the latest that were replaced by other writers. */
const LATEST = 16
/**
 * What may stay for good from one seventh of the trash period. Newcomers have a share of their own, so that the
 * owner's own writes cannot use up the room for the version that a thief replaces.
 */
const WINDOW = { slots: SLOTS / 7, bytes: 8 * MiB }
const LATEST_BYTES = 8 * MiB

/** Why a state is kept: as one of the first in its slot, or as one of the latest. */
export const REASONS = ['self', 'other', 'newcomer', 'latest'] as const
export type Reason = (typeof REASONS)[number]

export interface Kept {
  slot: number
  reason: Reason
  bytes: number
}

/** Whether to keep one more, and which to let go for it. `kept` has the oldest first. */
export function decide<K extends Kept>(
  kept: K[],
  { by, state }: Pick<Dropped, 'by'> & Pick<DroppedDetails, 'state'>,
  slot: number,
): { reason: Reason; evicted: K[] } | undefined {
  const first = kept.filter(({ reason }) => reason !== 'latest')
  const inSlot = first.filter((each) => each.slot === slot && each.reason === by)
  const inWindow = first.filter(
    (each) => each.slot > slot - WINDOW.slots && (each.reason === 'newcomer') === (by === 'newcomer'),
  )
  if (inSlot.length < FIRST[by] && bytesOf(inWindow) + state.length <= WINDOW.bytes) return { reason: by, evicted: [] }
  if (by === 'self') return undefined
  const latest = kept.filter(({ reason }) => reason === 'latest')
  const evicted: K[] = []
  while (latest.length >= LATEST || (latest.length > 0 && bytesOf(latest) + state.length > LATEST_BYTES))
    evicted.push(latest.shift()!)
  return { reason: 'latest', evicted }
}

function bytesOf(kept: Kept[]): number {
  return kept.reduce((sum, { bytes }) => sum + bytes, 0)
}
