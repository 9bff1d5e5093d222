/**
 * A push can fail after the volume has stored a file, and before the folder hears of that. If the user then edits the
 * file again, the folder's own version would look like someone else's, and keep the name. So a push notes what it has
 * sent and had no answer for, and if it fails or is killed, the next run looks for that content in the volume.
 */
import { hashOfLink } from './entries.ts'
import type { LocalEntry, RemoteEntry } from './entries.ts'
import { MAX_UNANSWERED } from './limits.ts'
import type { Report } from './report.ts'
import type { SyncedEntry, SyncState } from './sync-state.ts'

/** What this file uses of a `Comparison`, which describes each member. */
interface Compared {
  readonly synced: SyncState
  readonly remote: Map<string, RemoteEntry>
  readonly report: Pick<Report, 'stale'>
  knows(key: string): boolean
  wentBack(key: string): boolean
  flushLater(key: string): void
  record(key: string, local: LocalEntry, agreed: Pick<SyncedEntry, 'version' | 'volumeMode' | 'hash'>): void
  hashInVolume(paths: string[], onHash: (key: string, hash: string) => void): Promise<void>
}

export function noteUnanswered(comparison: Compared, hashes: Map<string, string>): void {
  const { synced } = comparison
  if (hashes.size === 0) return
  // Otherwise a power cut could empty such a file, which would then pass for an edit of what the volume has.
  for (const key of hashes.keys()) comparison.flushLater(key)
  synced.mark({ unanswered: [...(synced.marks.unanswered ?? []), ...hashes].slice(-MAX_UNANSWERED) })
}

/** Records as seen each version in the volume that is one of those. */
export async function claimUnanswered(comparison: Compared): Promise<void> {
  const { synced, remote, report } = comparison
  const unanswered = [...(synced.marks.unanswered ?? [])]
  // A file that went into a conflict copy may have its own path by now, as when hosts that were away have come back.
  for (const [key, { copy, hash, size }] of synced.entries)
    if (copy !== undefined && remote.get(key)?.size === size) unanswered.push([key, hash])
  if (unanswered.length === 0) return
  const sent = new Set(unanswered.map(([key, hash]) => `${hash} ${key}`))
  const unknown = [...new Set(unanswered.map(([key]) => key))].filter(
    (key) => remote.has(key) && !comparison.knows(key) && !comparison.wentBack(key),
  )
  function claim(key: string, hash: string): void {
    if (!sent.has(`${hash} ${key}`)) return
    const { size, mode: volumeMode, mtimeMs, version } = remote.get(key)!
    const before = synced.entries.get(key)
    const mode = before?.volumeMode === volumeMode ? before.mode : volumeMode
    // No file has this time of change, so the one on disk is compared by its content.
    comparison.record(key, { size, mode, mtimeMs, ctimeMs: 0 }, { version, volumeMode, hash })
  }

  const files: string[] = []
  for (const key of unknown) {
    const { target } = remote.get(key)!
    if (target === undefined) files.push(key)
    else claim(key, hashOfLink(target))
  }
  await comparison.hashInVolume(files, claim)
  // A state that is unproven may yet gain them, and a part of the volume says nothing of the rest.
  const unseen = synced.marks.unanswered?.filter(([key]) => report.stale || !synced.covers(key))
  synced.mark({ unanswered: unseen?.length === 0 ? undefined : unseen })
}
