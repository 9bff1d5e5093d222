import type { Clock } from './clock.ts'

/** A clock whose `wallMs` is the time that the ring's hosts agree on, whatever this machine's own clock says. */
export interface RingClock extends Clock {
  /**
   * How long ago that date surely was: 0 if that is unknown, or if the date is in the future. Whatever is destroyed
   * for its age must be judged by this, and never by `wallMs`.
   */
  provenAgeMs(atMs: number): number
  /** How far this machine's clock is ahead of the agreed time. It is negative if the machine is behind. */
  readonly ownOffsetMs: number
}

/** For a clock that is right by definition, as in a test of something else. */
export function trusted(clock: Clock): RingClock {
  return {
    now: () => clock.now(),
    wallMs: () => clock.wallMs(),
    after: (delayMs, callback) => clock.after(delayMs, callback),
    random: () => clock.random(),
    provenAgeMs: (atMs) => Math.max(0, clock.wallMs() - atMs),
    ownOffsetMs: 0,
  }
}
