import { Bell } from '../time/bell.ts'
import type { Clock } from '../time/clock.ts'

/**
 * Whether a host with calls outstanding still shows signs of life. A call takes seconds to time out, and this lets a
 * caller turn to other hosts sooner.
 *
 * - `answering`: it has no calls outstanding, or replies or heartbeats are coming.
 * - `quiet`: it has missed a few heartbeats. It is not waited for if another host can do its part.
 * - `frozen`: it has missed so many that it is waited for only by calls that would fail without it.
 */
export type Responsiveness = 'answering' | 'quiet' | 'frozen'

/** Two and a half heartbeats. It can be short, since taking a healthy host for quiet costs only a call to another. */
export const QUIET_MS = 250
/**
 * Longer than a busy host's pauses, and than most dials. If a healthy host is taken for frozen, a write goes on without
 * it, and sync has to make that copy later.
 */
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

/** How long to sleep before checking again on a late call. The longer the wait so far, the rarer the checks. */
export function lookAgainMs(waitedMs: number): number {
  return Math.max(LOOK_AGAIN_MS, waitedMs / 8)
}
