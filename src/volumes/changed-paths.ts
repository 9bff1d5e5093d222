// Tells a reader that follows a volume which paths to look at again.

import QuickLRU from 'quick-lru'
import { NotFoundError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import { formatCheckpoint } from '../tables/checkpoint.ts'
import { diff } from '../tables/diff.ts'
import type { TableStore } from '../tables/store.ts'
import type { Tree } from '../tables/tree.ts'
import type { VolumeChanges } from './api.ts'
import { itemsOf } from './conflicts.ts'
import { MAX_CHANGED_PATHS, REMEMBERED_CHECKPOINTS } from './limits.ts'
import { isFolderKey } from './path.ts'
import { FILE_KEYS } from './reserved.ts'
import type { VolumeStore } from './store.ts'
import { rangeOf } from './view.ts'

/** A checkpoint names commits and no rows, so the node remembers the rows of those that it has given out here. */
const remembered = new WeakMap<TableStore, QuickLRU<string, Tree>>()

export async function changedSince(
  store: VolumeStore,
  since: string | undefined,
  signal: AbortSignal | undefined,
): Promise<VolumeChanges> {
  const { state, doubt } = await store.reading(signal)
  const trees = remembered.get(store.table) ?? new QuickLRU<string, Tree>({ maxSize: REMEMBERED_CHECKPOINTS })
  remembered.set(store.table, trees)
  const [before, checkpoint] = [since === undefined ? undefined : trees.get(since), formatCheckpoint(state)]
  trees.set(checkpoint, state.rows)
  const paths = before && (await pathsBetween(before, state.rows, signal).catch(unlessFreed))
  return { checkpoint, stale: doubt !== undefined, paths }
}

async function pathsBetween(before: Tree, after: Tree, signal: AbortSignal | undefined): Promise<string[] | undefined> {
  if (before.gaps.length + after.gaps.length > 0) return undefined
  const paths = new Set<string>()
  for await (const difference of diff(before, after, undefined, FILE_KEYS)) {
    signal?.throwIfAborted()
    const key = textOf(difference.key)
    if (key === '') continue
    for (const [tree, cells] of [
      [before, difference.before],
      [after, difference.after],
    ] as const) {
      if (cells.length === 0) continue
      // A file whose name is also a folder's is shown at another path.
      const besideFolder = !isFolderKey(key) && (await tree.hasRowIn(rangeOf(key)))
      if (cells.length === 1 && !besideFolder) paths.add(isFolderKey(key) ? key.slice(0, -1) : key)
      else for (const { path } of itemsOf(key, cells, besideFolder)) paths.add(path)
    }
    if (paths.size > MAX_CHANGED_PATHS) return undefined
  }
  return [...paths]
}

function unlessFreed(error: unknown): undefined {
  if (error instanceof NotFoundError) return undefined
  throw error
}
