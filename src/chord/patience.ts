import { Bell } from '../time/bell.ts'
import type { Clock } from '../time/clock.ts'

/**
 * How a host is doing with the calls that it owes, in the seconds before it is known to be silent.
 *
 * - `answering`: it owes none, or replies or heartbeats are coming.
 * - `quiet`: it has missed a few heartbeats. It is not waited for if another host can do its part.
 * - `frozen`: it has missed so many that it is waited for only by calls that would fail without it.
 */
export type Responsiveness = 'answering' | 'quiet' | 'frozen'

/** Two heartbeats and a half. Being wrong costs only a call to another host. */
export const QUIET_MS = 250
/** Longer than a busy host's pauses, and than most dials. Being wrong leaves a copy for sync to make. */
export const FROZEN_MS = 1500
/** How soon a caller whose call is late looks again at whether the host is still answering. */
const LOOK_AGAIN_MS = 50

/** Waits for jobs that never fail, or until `canGoOn` says that those left are not worth waiting for. */
export async function waitUnless(clock: Clock, jobs: Promise<unknown>[], canGoOn: () => boolean): Promise<void> {
  const bell = new Bell(clock)
  for (const job of jobs) void job.then(() => bell.ring())
  const startedAt = clock.now()
  while (bell.rings < jobs.length && !canGoOn()) await bell.wait(lookAgainMs(clock.now() - startedAt))
}

/** The longer a wait has lasted, the less a little more of it matters. */
export function lookAgainMs(waitedMs: number): number {
  return Math.max(LOOK_AGAIN_MS, waitedMs / 8)
}
