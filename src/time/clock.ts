export type Cancel = () => void

/** All the time and chance that the ring's code sees, so that a simulator can stand in for both. */
export interface Clock {
  /** Milliseconds that never go back, and mean nothing to another host. */
  now(): number
  /** Milliseconds since 1970, which may be wrong. */
  wallMs(): number
  after(delayMs: number, callback: () => void): Cancel
  /** From 0 up to 1. Not for secrets. */
  random(): number
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallMs: () => Date.now(),
  after(delayMs, callback) {
    // A longer delay would overflow, and fire at once.
    const timer = setTimeout(callback, Math.min(Math.max(delayMs, 0), 2 ** 31 - 1))
    return () => clearTimeout(timer)
  },
  random: () => Math.random(),
}

/** Half to one and a half times the delay, so that hosts do not act in step. */
export function jitter(clock: Clock, delayMs: number): number {
  return delayMs * (0.5 + clock.random())
}

/** Up to `count` of the items, at random. */
export function sample<T>(clock: Clock, items: readonly T[], count: number): T[] {
  const rest = [...items]
  return Array.from(
    { length: Math.min(count, rest.length) },
    () => rest.splice(Math.floor(clock.random() * rest.length), 1)[0]!,
  )
}
