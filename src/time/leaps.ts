import { CLOSE_ENOUGH_MS, MAX_LEAPS } from './limits.ts'
import type { Leap } from './pb/time.ts'

/** It is made a little longer, since other nodes' agreed times differ from this one's by up to that much. */
export function leapOver(fromMs: number, toMs: number): Leap {
  return { fromMs, toMs: toMs + CLOSE_ENOUGH_MS }
}

/**
 * The spans of time that the agreed time has leapt over while no majority stood behind it. A host may have been off for
 * that long, or its clock may have been behind and been put right. Nobody can tell which, so they add nothing to an age.
 */
export class Leaps {
  /** In order, and apart from each other. */
  all: Leap[] = []

  add(leaps: Leap[]): void {
    const joined: Leap[] = []
    const sound = [...this.all, ...leaps].filter(({ fromMs, toMs }) => Number.isFinite(toMs - fromMs) && fromMs < toMs)
    for (const { fromMs, toMs } of sound.sort((a, b) => a.fromMs - b.fromMs)) {
      const last = joined.at(-1)
      if (last !== undefined && fromMs <= last.toMs) last.toMs = Math.max(last.toMs, toMs)
      else joined.push({ fromMs, toMs })
    }
    // Taking the two oldest for one can only shorten ages, and only those of dates from before the second.
    const excess = joined.length - MAX_LEAPS
    if (excess > 0) joined.splice(0, excess + 1, { fromMs: joined[0]!.fromMs, toMs: joined[excess]!.toMs })
    this.all = joined
  }

  /** Forgets what lies ahead. A clock that leapt too far would otherwise stop all ageing until that date. */
  endAt(wallMs: number): void {
    this.all = this.all
      .filter(({ fromMs }) => fromMs < wallMs)
      .map(({ fromMs, toMs }) => ({ fromMs, toMs: Math.min(toMs, wallMs) }))
  }

  /** The time from one date to another that was not leapt over. */
  timeBetween(startMs: number, endMs: number): number {
    const overlapMs = ({ fromMs, toMs }: Leap): number => Math.max(0, Math.min(toMs, endMs) - Math.max(fromMs, startMs))
    return this.all.reduce((leftMs, leap) => leftMs - overlapMs(leap), endMs - startMs)
  }
}
