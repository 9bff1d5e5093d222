// A mode moves only from the side on which it has changed. Where the two have always differed, each keeps its own.
import type { Comparison } from './comparison.ts'
import { isFolderKey, PERMISSIONS, samePermissions } from './entries.ts'
import type { RemoteEntry } from './entries.ts'

const SPECIAL_BITS = 0o7000
/** It only forbids, so a folder without it would be more open than its owner made it. */
const STICKY = 0o1000

/** The mode that a pull leaves an entry with. */
export function modeToPull({ local, synced }: Comparison, key: string, remote: RemoteEntry, force: boolean): number {
  const here = local.entries.get(key)
  const permissions = remote.mode & PERMISSIONS
  if (here === undefined || here.target !== undefined) return permissions
  const volumeMode = synced.entries.get(key)?.volumeMode
  if (!force && volumeMode !== undefined && (volumeMode === remote.mode || isImplied(key, remote))) return here.mode
  if (isFolderKey(key)) return permissions | (remote.mode & STICKY) | (here.mode & SPECIAL_BITS)
  return samePermissions(here.mode, permissions) ? here.mode : permissions
}

/** The mode that a push gives an entry in the volume. */
export function modeToPush(comparison: Comparison, key: string): number {
  const { mode, target } = comparison.local.entries.get(key)!
  if (!comparison.knows(key) || mode !== comparison.synced.entries.get(key)?.mode) return mode
  const remote = comparison.remote.get(key)!
  return (target ?? remote.target) !== undefined || isImplied(key, remote) ? mode : remote.mode
}

/** Nobody chose the mode of a folder that is there only because something is in it. */
function isImplied(key: string, { mode, mtimeMs }: RemoteEntry): boolean {
  return isFolderKey(key) && mtimeMs === 0 && mode === 0o755
}
