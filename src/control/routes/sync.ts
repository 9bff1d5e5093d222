import { UnavailableError } from '../../errors.ts'
import type { SyncStatus } from '../../sync/index.ts'
import type { Decided, SyncedFolders } from '../../sync/live/synced-folders.ts'
import { requiredParam, type Call } from '../call.ts'

/** In all of these `dir` is a real path. `exclude` is a list of patterns in JSON. */
export function syncAdd(call: Call): Promise<SyncStatus> {
  const exclude = [JSON.parse(call.params.get('exclude') ?? '[]')].flat().map(String)
  return foldersOf(call).add(requiredParam(call, 'dir'), requiredParam(call, 'volume'), exclude, call.signal)
}

export async function syncList(call: Call): Promise<SyncStatus[]> {
  // A server that was set up without sync keeps no folder in step.
  return call.syncedFolders === undefined ? [] : foldersOf(call).list()
}

export function syncRemove(call: Call): Promise<SyncStatus> {
  return foldersOf(call).remove(requiredParam(call, 'dir'))
}

export function syncWait(call: Call): Promise<SyncStatus> {
  return foldersOf(call).at(requiredParam(call, 'dir')).settled(call.signal)
}

export function syncConfirm(call: Call): Promise<Decided> {
  return foldersOf(call).confirm(requiredParam(call, 'dir'), call.signal)
}

export async function syncRestore(call: Call): Promise<Decided> {
  return { files: foldersOf(call).at(requiredParam(call, 'dir')).decide(true), adopted: false }
}

function foldersOf({ syncedFolders }: Call): SyncedFolders {
  const folders = syncedFolders?.()
  if (folders === undefined) throw new UnavailableError('The node is running, but not ready yet.')
  return folders
}
