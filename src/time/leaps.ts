import { CLOSE_ENOUGH_MS, MAX_LEAPS } from './limits.ts'
import type { Leap } from './pb/time.ts'

/** It is made a little longer, since other nodes' agreed times differ from this one's by up to that much. */
export function leapOver(fromMs: number, toMs: number): Leap {
  return { fromMs, toMs: toMs + CLOSE_ENOUGH_MS }
}

/** Spans that the agreed time has leapt over. Hosts pass them on, and the same span from two of them counts once. */
export class Leaps {
  /** In order, and apart from each other. */
  all: Leap[] = []

  /** Joining the oldest spans when there are too many errs towards less time having passed, and dropping them towards more. */
  constructor(private readonly excess: 'join' | 'drop') {}

  add(leaps: Leap[]): void {
    const joined: Leap[] = []
    const sound = [...this.all, ...leaps].filter(({ fromMs, toMs }) => Number.isFinite(toMs - fromMs) && fromMs < toMs)
    for (const { fromMs, toMs } of sound.sort((a, b) => a.fromMs - b.fromMs)) {
      const last = joined.at(-1)
      if (last !== undefined && fromMs <= last.toMs) last.toMs = Math.max(last.toMs, toMs)
      else joined.push({ fromMs, toMs })
    }
    this.all = joined.slice(-MAX_LEAPS)
    if (this.excess === 'join' && joined.length > MAX_LEAPS) this.all[0]!.fromMs = joined[0]!.fromMs
  }

  /** Forgets what lies ahead. A clock that leapt too far would otherwise stop all ageing until that date. */
  endAt(wallMs: number): void {
    this.all = this.all
      .filter(({ fromMs }) => fromMs < wallMs)
      .map(({ fromMs, toMs }) => ({ fromMs, toMs: Math.min(toMs, wallMs) }))
  }

  /** When a lifetime ends, if no time passes during a leap. */
  endOf(startMs: number, endMs: number): number {
    let movedMs = endMs
    for (const { fromMs, toMs } of this.all) {
      const pausedAtMs = Math.max(fromMs, startMs)
      if (pausedAtMs < Math.min(toMs, movedMs)) movedMs += toMs - pausedAtMs
    }
    return movedMs
  }

  /** The time from one date to another that was not leapt over. */
  timeBetween(startMs: number, endMs: number): number {
    const overlapMs = ({ fromMs, toMs }: Leap): number => Math.max(0, Math.min(toMs, endMs) - Math.max(fromMs, startMs))
    return this.all.reduce((leftMs, leap) => leftMs - overlapMs(leap), endMs - startMs)
  }
}
