import type { RingClock } from '../time/ring-clock.ts'
import type { Dot, Link } from './chunks.ts'
import { endsWith, newestSnapshot, type Draft } from './draft.ts'
import { FUTURE_MS, MAX_BATCH } from './limits.ts'

/**
 * Keeps the state of every moment within the period, and so also the last snapshot from before it. A period of 0 keeps
 * only the present. Gives how many it dropped, which is at most a batch.
 */
export async function dropOldSnapshots(draft: Draft, keepMs: number, clock: RingClock): Promise<number> {
  const { history, historyGaps } = draft.state
  const nowMs = clock.wallMs()
  /** A snapshot that is dated only in the future is as old as the next one that has a date. */
  const dateOf = ({ atMs, dateMs }: Dot): number | undefined =>
    [atMs, dateMs].find((ms) => ms !== undefined && ms <= nowMs + FUTURE_MS)
  const keys: Uint8Array[] = []
  const lost: Link[] = []
  let lastOld = -1
  for await (const { key, cells } of history.rows({}, (link) => lost.push(link))) {
    const dateMs = dateOf(cells[0]!.dot)
    if (keepMs === 0 || (dateMs !== undefined && clock.provenAgeMs(dateMs) >= keepMs)) lastOld = keys.length
    else if (dateMs !== undefined) break
    if (keys.push(new Uint8Array(key)) > MAX_BATCH.changes) break
  }

  const newest = await newestSnapshot(history)
  const undated = newest !== undefined && dateOf(newest.dot) === undefined
  if (undated && keys.length > 1 && keepMs > 0) draft.snapshotAgain()
  // The present may be a merge, which has no snapshot until this commit makes one.
  const all = keepMs === 0 && keys.length <= MAX_BATCH.changes && !(await endsWith(history, draft.state.rows.top))
  const count = all ? keys.length : Math.max(0, lastOld)
  if (count > 0 || (keepMs === 0 && lost.length + historyGaps.length > 0))
    await draft.dropSnapshots(keys.slice(0, count), keys[count], lost)
  return count
}
