// A device with no ring dates its commits by its own clock. If that is behind, they look old when they arrive, and
// nobody can tell them from commits that really are. So a volume's root notes when such commits arrived, and whatever
// is destroyed for its age counts from then.

import { coverage } from '../records/versions.ts'
import { MAX_DATE_SKEW_MS } from '../time/limits.ts'
import type { Dot } from './chunks.ts'
import { diff } from './diff.ts'
import { dateOf } from './draft.ts'
import { MAX_LATE_ARRIVALS } from './limits.ts'
import type { LateArrival } from './pb/tables.ts'
import type { State } from './state.ts'

export type { LateArrival }

/** The date from which the age of a commit counts. */
export function agesFromMs(arrivals: LateArrival[], dot: Dot, dateMs = dateOf(dot)): number {
  const its = arrivals.filter(({ firstMs, lastMs }) => firstMs <= dot.atMs && dot.atMs <= lastMs)
  return Math.max(dateMs, ...its.map(({ arrivedAtMs }) => arrivedAtMs))
}

/** The late arrivals of `merged`, with one more if it has commits that `before` lacks and that look old. */
export async function lateArrivalsAfter(before: State, merged: State, nowMs: number): Promise<LateArrival[]> {
  const arrival = { firstMs: Infinity, lastMs: 0, arrivedAtMs: Math.floor(nowMs) }
  const wasSeen = coverage(before.context)
  for (const part of ['rows', 'history'] as const)
    for await (const { after } of diff(before[part], merged[part], () => undefined))
      for (const { dot } of after) {
        if (wasSeen(dot) || nowMs - dateOf(dot) <= MAX_DATE_SKEW_MS) continue
        arrival.firstMs = Math.min(arrival.firstMs, dot.atMs)
        arrival.lastMs = Math.max(arrival.lastMs, dot.atMs)
      }
  return arrival.firstMs === Infinity ? merged.lateArrivals : joinLateArrivals([...merged.lateArrivals, arrival])
}

/** Makes a short list by which no commit is older than it is by the given one. */
export function joinLateArrivals(arrivals: LateArrival[]): LateArrival[] {
  const sorted = arrivals.toSorted(
    (a, b) => a.arrivedAtMs - b.arrivedAtMs || b.firstMs - a.firstMs || a.lastMs - b.lastMs,
  )
  const kept = sorted.filter(
    ({ firstMs, lastMs }, index) =>
      !sorted.slice(index + 1).some((later) => later.firstMs <= firstMs && lastMs <= later.lastMs),
  )
  while (kept.length > MAX_LATE_ARRIVALS) {
    // Joining two puts off the expiry of the earlier one. The pair is chosen so that this is the least part of its age.
    const newestMs = kept.at(-1)!.arrivedAtMs
    const delays = kept
      .slice(1)
      .map(({ arrivedAtMs }, index) => (arrivedAtMs - kept[index]!.firstMs) / (newestMs - arrivedAtMs + 1))
    const index = delays.indexOf(Math.min(...delays))
    const [earlier, later] = [kept[index]!, kept[index + 1]!]
    kept.splice(index, 2, {
      firstMs: Math.min(earlier.firstMs, later.firstMs),
      lastMs: Math.max(earlier.lastMs, later.lastMs),
      arrivedAtMs: later.arrivedAtMs,
    })
  }
  return kept
}
