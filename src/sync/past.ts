/**
 * Pulls a volume as it was. Old files in a folder that follows the volume would look like edits, and the files that the
 * old state lacks like deletions, and the next push would roll everyone back. So an old state goes only into a folder of
 * its own, and what that folder has seen is kept apart, as if it came from another volume.
 */

import { codeOf, InvalidInputError, messageOf } from '../errors.ts'
import { quote } from '../files/path.ts'
import type { PastVolume, Volume } from '../index.ts'
import type { SyncParts, SyncVolume } from './api.ts'
import { libraryVolume } from './library-volume.ts'
import type { PullOptions } from './options.ts'
import { pull } from './pull.ts'
import type { Report } from './report.ts'
import { SyncState } from './sync-state.ts'

/** Going from one snapshot to an earlier one is what the user asked for, and no rollback. So all have one checkpoint. */
const CHECKPOINT = 'past'

/** A snapshot as `pullPast` uses it. */
export function snapshotVolume(
  volume: Volume,
  past: PastVolume,
  options: Parameters<typeof libraryVolume>[1],
): SyncVolume {
  const { signal } = options
  const checkpoint = async (): ReturnType<Volume['checkpoint']> => ({ checkpoint: CHECKPOINT, stale: false })
  return {
    ...libraryVolume({ ...volume, readMany: past.readMany, checkpoint }, options),
    async list({ expected }, onEntry) {
      const { stale } = await volume.checkpoint({ signal })
      let damage: string | undefined
      try {
        for await (const entry of past.walk('', { signal })) await onEntry(entry)
      } catch (error) {
        if (codeOf(error) !== 'ELOST') throw error
        damage = messageOf(error)
      }
      return { checkpoint: CHECKPOINT, stale, damage, included: expected.map(() => true) }
    },
  }
}

/** Like `pull`, from a `snapshotVolume`. The folder must be new or empty, or have had only old states of this volume. */
export async function pullPast(parts: SyncParts, root: string, options: PullOptions = {}): Promise<Report> {
  const { fs, volume } = parts
  const { id, createdAtMs, public: open } = volume.info
  const info = { id: `${id} ${CHECKPOINT}`, createdAtMs, public: open, writable: false }
  const apart = { ...parts, volume: { ...volume, info } }
  const advice =
    'Pull the old state into a new folder, or bring files back for everyone with "ringstore volume restore".'
  if (await hasSeen(parts, root))
    throw new InvalidInputError(
      `${quote(root)} follows this volume, and a push would take old files there for edits. ${advice}`,
    )
  if (fs.stat(root) !== undefined && fs.list(root).length > 0 && !(await hasSeen(apart, root)))
    throw new InvalidInputError(`${quote(root)} is not empty. ${advice}`)
  return pull(apart, root, options)
}

async function hasSeen(parts: SyncParts, root: string): Promise<boolean> {
  const state = new SyncState(parts, root, 'read')
  await state.load()
  return state.marks.listed !== undefined || state.entries.size > 0
}
