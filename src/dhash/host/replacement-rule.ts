// Which replaced states of one entry a holder keeps. Keeping all would double the cost of a busy record, and keeping the
// latest few would let a thief push the owner's out. So time is cut into slots, and the first few of each slot stay for
// the whole trash period, whatever is written afterwards. A writer can use those up, so each signer also has places that
// only its own later versions can take.

import { MiB, SECOND_MS } from '../../limits.ts'
import type { Dropped } from '../entry.ts'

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
/** For each signer, its newest that others replaced. An owner's devices and grants each have so many `signers`. */
const DISPLACED = { states: 8, bytes: 4 * MiB, signers: 16 }
/**
 * The last of a burst of a writer's own overwrites stays too: one that stood this long, and so many times as long as
 * any other that is kept from its slot. A steady writer has none, and so pays nothing for it.
 */
const PAUSE = { leastMs: SECOND_MS, times: 4, inSlot: 6 }

/** Why a state is kept: for good, as one of the latest, or in the places of an owner's device or of a grant. */
export const REASONS = ['self', 'other', 'newcomer', 'latest', 'owner', 'grant'] as const
export type Reason = (typeof REASONS)[number]

/** A state that has been dropped. */
export interface Candidate {
  slot: number
  bytes: number
  writtenAtMs: number
  /** How long it stood, or 0 if it was written before its slot began. */
  stoodMs: number
  /** Stands for its signer, if another replaced it. */
  signer: string
}

export interface Kept extends Candidate {
  reason: Reason
}

interface Verdict<K> {
  reason: Reason
  evicted: K[]
}

/** Whether to keep one more, and which to let go for it. `kept` has the oldest first. */
export function decide<K extends Kept>(
  kept: K[],
  state: Candidate,
  by: Dropped['by'],
  displaced?: 'owner' | 'grant',
): Verdict<K> | undefined {
  const { slot, bytes } = state
  const inWindow = kept.filter(
    (each) =>
      each.slot > slot - WINDOW.slots && each.reason in FIRST && (each.reason === 'newcomer') === (by === 'newcomer'),
  )
  const inSlot = inWindow.filter((each) => each.slot === slot && each.reason === by)
  const hasPlace = inSlot.length < FIRST[by] || (by === 'self' && state.stoodMs >= leastPauseMs(kept, slot))
  if (hasPlace && bytesOf(inWindow) + bytes <= WINDOW.bytes) return { reason: by, evicted: [] }
  if (by === 'self') return undefined
  return (displaced && asDisplaced(kept, state, displaced)) ?? asLatest(kept, state)
}

/** How long a writer's own version has to have stood to be kept, once the first places of the slot are taken. */
export function leastPauseMs(kept: Kept[], slot: number): number {
  const own = kept.filter((each) => each.slot === slot && each.reason === 'self')
  if (own.length >= FIRST.self + PAUSE.inSlot) return Infinity
  return Math.max(PAUSE.leastMs, ...own.map(({ stoodMs }) => PAUSE.times * stoodMs))
}

/** It goes by the signer's own dates, or an old version that is sent again would push out a newer one. */
function asDisplaced<K extends Kept>(kept: K[], state: Candidate, reason: Reason): Verdict<K> | undefined {
  const all = kept.filter((each) => each.reason === reason)
  const own = all.filter(({ signer }) => signer === state.signer).sort((a, b) => a.writtenAtMs - b.writtenAtMs)
  if (own.length === 0 && new Set(all.map(({ signer }) => signer)).size >= DISPLACED.signers) return undefined
  if (own.some(({ writtenAtMs }) => writtenAtMs === state.writtenAtMs)) return undefined
  const evicted = overflow(own, state, DISPLACED.states, DISPLACED.bytes)
  return evicted.some(({ writtenAtMs }) => writtenAtMs > state.writtenAtMs) ? undefined : { reason, evicted }
}

function asLatest<K extends Kept>(kept: K[], state: Candidate): Verdict<K> {
  const latest = kept.filter(({ reason }) => reason === 'latest')
  return { reason: 'latest', evicted: overflow(latest, state, LATEST, LATEST_BYTES) }
}

/** Those at the start of a queue that have to go for one more to fit. */
function overflow<K extends Kept>(queue: K[], { bytes }: Candidate, most: number, mostBytes: number): K[] {
  const [left, evicted] = [[...queue], [] as K[]]
  while (left.length >= most || (left.length > 0 && bytesOf(left) + bytes > mostBytes)) evicted.push(left.shift()!)
  return evicted
}

function bytesOf(kept: Kept[]): number {
  return kept.reduce((sum, { bytes }) => sum + bytes, 0)
}
