import { quote } from '../files/path.ts'
import { counted } from '../words.ts'
import type { Comparison } from './comparison.ts'
import { foldersAbove, isFolderKey, obstacleTo, parentOf, pathOf, removable } from './entries.ts'
import { isRulesFile } from './ignores.ts'
import type { PullOptions } from './options.ts'
import { WRITTEN_AGAIN } from './sync-state.ts'

export interface PullPlan {
  removals: Set<string>
  writes: string[]
}

/** The conflict copies that hold files of this folder, and the folders that they need, from the top down. */
export function copiesToFetch(comparison: Comparison): string[] {
  const keys = [...awaitingCopies(comparison)].flatMap(([, copy]) => [...foldersAbove(copy), copy])
  return [...new Set(keys)].filter((key) => !comparison.local.entries.has(key) && comparison.faultAt(key) === undefined)
}

/**
 * Reports and returns the files that a pull must leave alone. A push stored each as a conflict copy, and until that
 * copy is here with the same content, the file may be the only one.
 */
export function keepUncopied(comparison: Comparison): string[] {
  const kept = [...awaitingCopies(comparison)].filter(([key, copy]) => !comparison.isCopiedTo(key, copy))
  for (const [key, copy] of kept) {
    comparison.report.fail(
      key,
      `${quote(comparison.diskPath(key))} is left as it is, since its conflict copy ${quote(copy)} is not here yet.` +
        comparison.advice('Pull again, or pull with --force to give up yours.'),
    )
  }
  return kept.map(([key]) => key)
}

function* awaitingCopies({ synced, local, edited }: Comparison): Generator<[key: string, copy: string]> {
  for (const [key, { copy }] of synced.entries)
    if (copy !== undefined && local.entries.has(key) && !edited.has(key)) yield [key, copy]
}

/**
 * Names, and gives, the keys on which the folder is ahead of the volume: versions that the volume has lost, and files
 * that it has only because it has lost their deletion.
 */
export function keepAhead(comparison: Comparison): string[] {
  const { local, remote, synced, report } = comparison
  const lost = [...local.entries.keys()].filter((key) => comparison.isLost(key))
  // Deleting a file gives up a version that the volume has lost. One that hosts which are away may have is not given up.
  const wasDeleted = (key: string): boolean => synced.deletions.has(key) || (report.stale && !local.entries.has(key))
  // A state that is behind this folder may show the file from before its deletion, and not the one written since.
  // The same goes for a deleted file whose last push became a conflict copy.
  const mayPredateDeletion = (key: string): boolean =>
    report.stale &&
    (comparison.behind || remote.get(key)?.newer !== true) &&
    (synced.deletions.get(key) === WRITTEN_AGAIN || synced.entries.get(key)?.copy !== undefined) &&
    !local.entries.has(key)
  const owesDeletion = (key: string): boolean =>
    synced.entries.get(key)?.deleted === true &&
    !local.entries.has(key) &&
    (comparison.knows(key) || comparison.wentBack(key))
  const undeleted = removable(
    remote.keys(),
    (key) => (wasDeleted(key) && comparison.wentBack(key)) || mayPredateDeletion(key) || owesDeletion(key),
  )
  const lostFiles = lost.filter((key) => !isFolderKey(key))
  if (report.stale && lostFiles.length > 0)
    report.note(
      `warning: Kept ${counted(lostFiles.length, 'file')} that this folder has from a later state of the volume.`,
    )
  for (const key of report.stale ? [] : lostFiles) {
    const message = `The volume has lost the version of ${quote(key)} that this folder has, which is left as it is.`
    report.fail(key, message + comparison.advice('Push to send it again, or delete it here to give it up.'), 'lost')
  }
  const undeletedFiles = [...undeleted].filter((key) => !isFolderKey(key)).length
  if (undeletedFiles > 0) {
    report.note(
      `warning: Did not fetch ${counted(undeletedFiles, 'file')} whose deletion the volume lacks. ` +
        '"push --delete" deletes such files again, and a pull into a new folder fetches them.',
    )
  }
  return [...lost, ...undeleted]
}

/** It reports what cannot be pulled. The keys in `settled` are neither written nor removed. */
export function planPull(comparison: Comparison, options: PullOptions, settled: Set<string>): PullPlan {
  const { local, remote, edited, report } = comparison
  const force = options.force === true
  const isExtra = (key: string): boolean => !remote.has(key) && local.entries.has(key) && !settled.has(key)
  const known = new Map<boolean, Set<string>>()
  /** Without its rules, what a folder keeps back would be pushed next. So they stay for as long as that does. */
  function isShield(key: string): boolean {
    return isRulesFile(key) && local.ignored.some((other) => other.startsWith(parentOf(key)))
  }

  /** A program that has a file open would go on writing to the one that has been replaced or removed. */
  function isInUse(key: string): boolean {
    const inUse = options.watching?.isOpenForWriting(key) === true
    if (inUse) report.waiting.push(key)
    return inUse
  }

  /** What `--delete` removes, with or without `--force`. */
  function deletable(forced: boolean): Set<string> {
    const goes = (key: string): boolean =>
      isExtra(key) && (forced || !edited.has(key)) && !isShield(key) && !isInUse(key)
    if (!known.has(forced))
      known.set(forced, removable([...local.entries.keys(), ...local.faults.keys(), ...local.ignored], goes))
    return known.get(forced)!
  }

  function adviceOn(obstacle: string): string {
    if (deletable(force).has(obstacle)) return 'Move it, or use --delete.'
    if (!deletable(true).has(obstacle)) return 'Move it.'
    const missing = options.delete === true ? '--force' : '--delete --force'
    return `It has changes that have not been pushed. Push and then pull to keep both, or add ${missing} to give up yours.`
  }

  const refused = new Set<string>()
  function refuse(path: string, message: string): void {
    if (!refused.has(path)) report.fail(path, message)
    refused.add(path)
  }

  const removals = options.delete === true ? deletable(force) : new Set<string>()
  const kept =
    options.delete === true && !force ? [...edited].filter((key) => isExtra(key) && !isFolderKey(key)).length : 0
  if (kept > 0)
    report.note(
      `Kept ${counted(kept, 'file')} with changes that have not been pushed. --force would delete such files too.`,
    )

  const writes: string[] = []
  const deletedHere =
    options.twoWay === true && comparison.parts.volume.info.writable ? deletionsToKeep(comparison) : new Set()
  for (const key of remote.keys()) {
    if (settled.has(key) || deletedHere.has(key)) continue
    const fault = comparison.faultAt(key)
    if (fault !== undefined) {
      const { kind, message } = local.faults.get(fault)!
      if (kind === 'unsettled') report.waiting.push(key)
      else refuse(fault, `Cannot pull ${quote(fault)}: what is there cannot be compared. ${message}`)
    } else if (!local.entries.has(key)) {
      const obstacle = obstacleTo(key, (other) => local.entries.has(other) && !removals.has(other))
      if (obstacle === undefined) writes.push(key)
      else {
        const [path, what] = [pathOf(obstacle), isFolderKey(obstacle) ? 'folder' : 'file or link']
        refuse(
          path,
          `Cannot pull ${quote(path)}: a ${what} of that name is in the way.${comparison.advice(adviceOn(obstacle))}`,
        )
      }
    } else if (!isFolderKey(key)) {
      const unread = comparison.unread.get(key)
      if (unread !== undefined) report.fail(key, `Cannot pull ${quote(key)}: ${unread.failure}`, unread.kind)
      else if (edited.has(key) ? force : !comparison.knows(key)) writes.push(...(isInUse(key) ? [] : [key]))
      else if (!comparison.knows(key)) {
        report.conflicts.push({ path: key })
        refuse(
          key,
          `${quote(comparison.diskPath(key))} has changed both here and in the volume, and is left as it is.` +
            comparison.advice('Push and then pull to keep both versions, or pull with --force to give up yours.'),
        )
      }
    }
  }
  return { removals, writes }
}

/** What has been deleted here, and has not changed in the volume. A folder is made again if something new is in it. */
function deletionsToKeep(comparison: Comparison): Set<string> {
  const { local, remote, synced } = comparison
  const wasSeen = (key: string): boolean => (isFolderKey(key) ? synced.entries.has(key) : comparison.knows(key))
  return removable(remote.keys(), (key) => !local.entries.has(key) && wasSeen(key))
}
