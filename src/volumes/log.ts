/**
 * A volume's log: its snapshots, and the paths that each commit changed.
 *
 * A snapshot does not name the one that its commit started from, its parent. With one writer that is the snapshot before
 * it. But say Ann adds `a` while Bob adds `b`, and Bob's commit is dated later. Compared with Ann's snapshot, Bob's would
 * seem to delete `a`. So the log looks for the nearest earlier snapshot that the commit can have started from.
 */
import { equals } from 'uint8arrays/equals'
import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, UnavailableError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import { toHex } from '../ring/hash.ts'
import { LostPartError, type Cell } from '../tables/chunks.ts'
import { diff, sameCell, type Difference } from '../tables/diff.ts'
import { Tree, type KeyRange } from '../tables/tree.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { LogOptions, PathChange, VolumeSnapshot } from './api.ts'
import { diffWithin } from './diff-within.ts'
import { entryOf, itemIn } from './item.ts'
import { LOGGED_CHANGES, PARENT_SEARCH, SNAPSHOTS_AT_ONCE } from './limits.ts'
import { cleanPath } from './path.ts'
import { FILE_KEYS } from './reserved.ts'
import { describe, signerOfSnapshot, snapshotsOf, type Snapshot } from './snapshots.ts'
import type { VolumeStore } from './store.ts'
import { rangeOf } from './view.ts'

/** A snapshot among its neighbours. */
interface Placed {
  snapshot: Snapshot
  /** It is the merge that a commit started from, and no change of anyone's. */
  isMerge: boolean
  /** The snapshots before it, nearest first. */
  earlier: Snapshot[]
  /** The present rows, and those of the next merge. Concurrent commits come together there. */
  merges: Tree[]
}

export async function* log(store: VolumeStore, options: LogOptions): AsyncGenerator<VolumeSnapshot> {
  const path = cleanPath({ syscall: 'log', path: options.path ?? '' })
  const limit = options.changes ?? (options.path === undefined ? 0 : LOGGED_CHANGES.usual)
  if (!Number.isInteger(limit) || limit < 0 || limit > LOGGED_CHANGES.most)
    throw new InvalidInputError(`The option "changes" is a whole number from 0 to ${LOGGED_CHANGES.most}.`)
  const state = await store.state(options.signal)
  const snapshots = snapshotsOf(state, store.nowMs())
  if (limit === 0 && path === '') {
    for await (const snapshot of snapshots) yield await describe(snapshot)
    return
  }

  const ranges = path === '' ? undefined : [{ gte: fromString(path), lt: fromString(`${path}\0`) }, rangeOf(path)]
  async function load(placed: Placed): Promise<VolumeSnapshot | undefined> {
    const changes: PathChange[] = []
    let moreChanges = false
    try {
      for await (const change of changesIn(placed, ranges)) {
        moreChanges = change === 'unknown' || changes.length === limit
        if (change === 'unknown' || moreChanges) break
        changes.push(change)
      }
    } catch (error) {
      // A snapshot that cannot be read should not hide the others.
      const excused = error instanceof UnavailableError && store.access.allowStale === true
      if (!(error instanceof LostPartError) && !excused) throw error
      moreChanges = true
    }
    if (ranges !== undefined && changes.length === 0 && !moreChanges) return undefined
    return { ...(await describe(placed.snapshot)), changes, ...(moreChanges && { moreChanges }) }
  }
  const window = { admits: (_placed: Placed, queued: number) => queued < SNAPSHOTS_AT_ONCE, load }
  for await (const entry of readAhead(withNeighbours(snapshots, state.rows), window)) {
    options.signal?.throwIfAborted()
    if (entry !== undefined) yield entry
  }
}

async function* withNeighbours(snapshots: AsyncIterable<Snapshot>, present: Tree): AsyncGenerator<Placed> {
  const waiting: Snapshot[] = []
  const lastCounters = new Map<string, number>()
  let merges = [present]
  function next(): Placed {
    const snapshot = waiting.shift()!
    const { actor, counter } = snapshot.cell.dot
    // A commit stores the merge that it started from under its own dot.
    const isMerge = lastCounters.get(toHex(actor)) === counter
    lastCounters.set(toHex(actor), counter)
    if (isMerge) merges = [present, snapshot.rows]
    return { snapshot, isMerge, earlier: [...waiting], merges }
  }

  let failure: { error: unknown } | undefined
  try {
    for await (const snapshot of snapshots) if (waiting.push(snapshot) > PARENT_SEARCH.snapshots) yield next()
  } catch (error) {
    failure = { error }
  }
  while (waiting.length > 0) yield next()
  if (failure !== undefined) throw failure.error
}

/** It ends with `unknown` if the commit may have deleted paths that it cannot name. */
async function* changesIn(placed: Placed, ranges: KeyRange[] | undefined): AsyncGenerator<PathChange | 'unknown'> {
  const { snapshot, earlier, isMerge } = placed
  const since = (rows: Tree): AsyncGenerator<Difference> =>
    ranges === undefined ? diff(rows, snapshot.rows, undefined, FILE_KEYS) : diffWithin(ranges, rows, snapshot.rows)
  const [previous] = earlier
  if (previous === undefined) {
    // What the oldest snapshot changed is not known. But a path's versions have to include the one that it has.
    if (ranges === undefined) return
    for await (const difference of since(new Tree(snapshot.rows.chunks, undefined)))
      for (const change of changeOf(difference)) yield { ...change, action: 'present' }
    return
  }
  if (isMerge) return
  if (ranges !== undefined) {
    // Most commits are about other paths, and share these paths' chunks with the snapshots before them.
    const ownPrevious = earlier.find(({ cell }) => equals(cell.dot.actor, snapshot.cell.dot.actor)) ?? previous
    const isSameAs = async ({ rows }: Snapshot): Promise<boolean> => (await since(rows).next()).done === true
    if ((await isSameAs(previous)) && (ownPrevious === previous || (await isSameAs(ownPrevious)))) return
  }

  const parent = await parentOf(placed)
  let mayHaveDeleted = ranges === undefined && signerOfSnapshot(snapshot) !== undefined
  for await (const difference of since((parent ?? previous).rows)) {
    // Each version has the dot of its commit, so writes are certain even with no parent.
    if (parent !== undefined || difference.after.some((cell) => sameCell(cell, snapshot.cell)))
      yield* changeOf(difference)
    else mayHaveDeleted ||= difference.after.length === 0 && signerOfSnapshot(snapshot) !== undefined
  }
  if (parent === undefined && mayHaveDeleted) yield 'unknown'
}

async function parentOf(placed: Placed): Promise<Snapshot | undefined> {
  const merge = placed.earlier.find(({ cell }) => sameCell(cell, placed.snapshot.cell))
  if (merge !== undefined) return merge
  for (const candidate of placed.earlier) if (await canBeParent(candidate, placed)) return candidate
  return undefined
}

async function canBeParent(candidate: Snapshot, { snapshot, merges }: Placed): Promise<boolean> {
  const isAmong = (cell: Cell, cells: Cell[]): boolean => cells.some((other) => sameCell(cell, other))
  const isUnsigned = candidate.cell.attestation === undefined
  let differences = 0
  for await (const { key, before, after } of diff(candidate.rows, snapshot.rows)) {
    // A version that the commit did not write must have been in its parent.
    if (after.some((cell) => !isAmong(cell, [...before, snapshot.cell]))) return false
    // If the commit had seen the candidate's write, and dropped it, no later merge would have it.
    const dropped = before.filter((cell) => !isAmong(cell, after) && (isUnsigned || sameCell(cell, candidate.cell)))
    for (const rows of dropped.length === 0 ? [] : merges) {
      const cells = (await rows.getUnlessLost(key))?.cells ?? []
      if (dropped.some((cell) => isAmong(cell, cells))) return false
    }
    if (++differences >= PARENT_SEARCH.differences) break
  }
  return true
}

function changeOf({ key, before: [old], after: [now] }: Difference): PathChange[] {
  if (key.length === 0 || (old !== undefined && now !== undefined && sameCell(old, now))) return []
  const [was, is] = [old, now].map((cell) => cell && itemIn(textOf(key), cell))
  // A push gives a folder a new time whenever something in it has come or gone, which is listed by itself.
  if (is?.type === 'folder' && is.mode === was?.mode) return []
  return [{ action: is === undefined ? 'delete' : was === undefined ? 'add' : 'change', ...entryOf((is ?? was)!) }]
}
