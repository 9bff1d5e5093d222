import { CLOSE_ENOUGH_MS, MAX_LEAPS } from './limits.ts'
import type { Leap } from './pb/time.ts'

/**
 * A leap between two dates. Its end is padded, since other nodes' agreed times may be ahead of this one's by that much.
 */
export function leapOver(fromMs: number, toMs: number): Leap {
  return { fromMs, toMs: toMs + CLOSE_ENOUGH_MS }
}

/**
 * Spans of dates that the agreed time skipped in a forward step, and that may never really have passed. Hosts pass them
 * on to each other, so overlapping spans are merged and count once.
 */
export class Leaps {
  /** In order, and apart from each other. */
  all: Leap[] = []

  /**
   * `excess` says what to do with the oldest spans when there are too many. `join` merges them into one, so that less
   * time seems to have passed. `drop` forgets them, so that more does.
   */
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

  /**
   * Cuts off whatever lies after `wallMs`. After a leap to a date far in the future, nothing would otherwise age until
   * that date really came.
   */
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
