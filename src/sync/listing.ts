// The volume's side of a comparison.

import { messageOf } from '../errors.ts'
import { namesToStore } from '../files/path.ts'
import type { ListedState, ListingQuery, Progress, SyncParts } from './api.ts'
import { checkCount, diskPathOf, statIfReachable, type RemoteEntry } from './entries.ts'
import { isRulesFile, type Ignores } from './ignores.ts'
import type { Watching } from './options.ts'
import { hasLosses, queryFor } from './rollback.ts'
import type { SyncState } from './sync-state.ts'

export interface Listing extends ListedState {
  /** By key, each folder before what is in it. */
  entries: Map<string, RemoteEntry>
  /** Paths that no folder could hold, and why. */
  unfit: Map<string, string>
  /** The keys that are left alone, without those under them. */
  ignored: string[]
}

export async function listVolume(
  { volume }: SyncParts,
  synced: SyncState,
  ignores: Ignores,
  progress: Progress,
  choose?: ListingQuery['choose'],
): Promise<Listing> {
  const [entries, unfit, ignored] = [new Map<string, RemoteEntry>(), new Map<string, string>(), [] as string[]]
  const state = await volume.list({ ...queryFor(synced), choose }, (entry) => {
    const { path, type, size, mode, mtimeMs, version, target, newer, resends, amongLost } = entry
    const fault = faultOf(path)
    if (fault !== undefined) return void unfit.set(path, fault.replace('Cannot store', 'Refusing to write'))
    const key = type === 'folder' ? `${path}/` : path
    if (!ignores.has(key)) entries.set(key, { size, mode, mtimeMs, version, target, newer, resends, amongLost })
    else if (!isUnder(key, ignored.at(-1))) ignored.push(key)
    checkCount(entries.size)
    progress({ done: entries.size })
  })
  return { ...state, entries, unfit, ignored }
}

/**
 * Lists what has changed on either side, and leaves in the focus all that has to be compared with that. Whenever a part
 * would not tell the whole truth, the focus becomes the whole folder.
 */
export async function listFocus(
  parts: SyncParts,
  root: string,
  watching: Watching,
  ignores: Ignores,
): Promise<Listing> {
  const { focus, synced } = watching
  const isFolderHere = (path: string): boolean => statIfReachable(parts.fs, diskPathOf(root, path))?.type === 'folder'
  const list = (): Promise<Listing> => listVolume(parts, synced, ignores, () => undefined, choose)

  function choose(changed: string[] | undefined): string[] | undefined {
    focus.whole ||= changed === undefined || hasLosses(synced.all)
    if (focus.whole) return undefined
    for (const path of changed!) focus.add(path)
    for (const { copy } of focus.pick(synced.all.entries).values()) if (copy !== undefined) focus.add(copy)
    // New rules can bear on any path. And an object's key need not be a path, so it may not be found by one.
    focus.whole = focus.roots().some(([path]) => isRulesFile(path) || faultOf(path) !== undefined)
    if (focus.whole) return undefined

    // A folder that has come or gone here was reported by its own name alone.
    for (const [path] of focus.roots()) {
      const key = `${path}/`
      if (isFolderHere(path) ? !watching.isWatched(key) : synced.all.entries.has(key)) focus.add(path, true)
    }
    return focus.roots().map(([path, deep]) => (deep ? `${path}/` : path))
  }

  const listing = await list()
  if (focus.whole) return listing
  const { entries } = listing
  // Where a file and a folder have had one name, a conflict copy can come or go at a path that no change names.
  const changedKind = (key: string): boolean => synced.all.entries.has(key.endsWith('/') ? key.slice(0, -1) : `${key}/`)
  focus.whole =
    listing.included.includes(false) || listing.damage !== undefined || [...entries.keys()].some(changedKind)
  if (focus.whole) return list()
  // A folder that the volume lacks can be removed here only by one who has seen all that is in it.
  for (const [path] of focus.roots()) if (!entries.has(`${path}/`) && isFolderHere(path)) focus.add(path, true)
  return listing
}

/** Why no folder could hold this path, if none could. */
function faultOf(path: string): string | undefined {
  try {
    namesToStore(path || '/')
    return undefined
  } catch (error) {
    return messageOf(error)
  }
}

function isUnder(key: string, other: string | undefined): boolean {
  return other?.endsWith('/') === true && key.startsWith(other)
}
