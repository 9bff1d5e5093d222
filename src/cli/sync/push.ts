import { lstatSync } from 'node:fs'
import { quote } from '../../files/path.ts'
import type { WriteHeader, WriteOutcome } from '../../http/routes/volume-transfers.ts'
import { warnIfDegraded } from '../degraded.ts'
import { describeFailure } from '../failure.ts'
import { counted, note } from '../output.ts'
import { withProgress } from '../progress.ts'
import { contentOf } from '../read-tree.ts'
import { obstacleTo, removable, type Comparison, type SyncFlags } from './comparison.ts'
import { digestOf, hashOfLink, isFolderKey, newHash, pathOf, sameStamp, stampOf } from './folder.ts'

export async function push(comparison: Comparison, flags: SyncFlags): Promise<void> {
  const { context, volume, local, remote, report } = comparison
  for (const [path, message] of local.faults) report.fail(path, message)
  const removals = flags.delete === true ? chooseRemovals(comparison) : new Set<string>()
  const writes = chooseWrites(comparison, removals)
  if (flags.dryRun === true) {
    for (const path of removals) report.changes.push({ action: 'delete', path })
    report.deleted = removals.size
    for (const path of writes) {
      if (isFolderKey(path) && remote.has(path)) continue
      const action = !remote.has(path) ? 'add' : comparison.knows(path) ? 'replace' : 'conflict'
      report.changes.push({ action, path })
      if (action === 'conflict') report.conflicts.push({ path })
      count(comparison, path)
    }
    return
  }
  const keys = [...removals, ...writes]
  if (keys.length === 0) return

  const total = writes.reduce((sum, key) => sum + sizeOf(comparison, key), 0)
  /** Of what has been sent and is not yet committed. */
  const hashes = new Map<string, string>()
  let answered = 0
  const receipt = await withProgress({ label: 'Pushing' }, (onProgress) => {
    function* body(): Generator<WriteHeader | Uint8Array> {
      let done = 0
      for (const key of keys) {
        for (const part of partsOf(comparison, key, hashes)) {
          yield part
          if (part instanceof Uint8Array) onProgress({ done: (done += part.length), total })
        }
      }
    }
    const onItem = (outcome: WriteOutcome): void => {
      const key = keys[answered++]!
      settle(comparison, key, outcome, hashes.get(key))
      hashes.delete(key)
    }
    return context.call('volumeWrite', { params: { volume }, body: body(), onItem })
  })
  if (receipt !== null) await warnIfDegraded(context, receipt)
}

function chooseRemovals(comparison: Comparison): Set<string> {
  const { local, remote, seen } = comparison
  let unseen = 0
  const removals = removable(remote.keys(), (key) => {
    if (local.entries.has(key) || comparison.faultAt(key) !== undefined) return false
    if (isFolderKey(key)) return seen.entries.has(key)
    if (!comparison.knows(key)) unseen++
    return comparison.knows(key)
  })
  if (unseen > 0) note(`Kept ${counted(unseen, 'file')} in the volume that this folder has not seen. Pull first.`)
  return removals
}

function chooseWrites(comparison: Comparison, removals: Set<string>): string[] {
  const { local, remote, seen, edited, report } = comparison
  const writes: string[] = []
  let gone = 0
  for (const [key, { mtimeMs }] of local.entries) {
    const touched = mtimeMs !== seen.entries.get(key)?.mtimeMs && (!remote.has(key) || comparison.knows(key))
    if (!edited.has(key) && !touched) {
      if (!remote.has(key) && !isFolderKey(key)) gone++
      continue
    }
    const obstacle = obstacleTo(key, (other) => remote.has(other) && !removals.has(other))
    if (obstacle === undefined) writes.push(key)
    else if (pathOf(obstacle) === pathOf(key) || !report.failed.some(({ path }) => path === pathOf(obstacle))) {
      const what = isFolderKey(obstacle) ? 'folder' : 'file'
      report.fail(
        pathOf(obstacle),
        `Cannot push ${quote(pathOf(obstacle))}: the volume has a ${what} of that name. Rename it, or use --delete.`,
      )
    }
  }
  if (gone > 0) {
    note(
      `Did not send ${counted(gone, 'unchanged file')} that the volume no longer has. ` +
        'Touch one to send it again, or remove them here with "pull --delete".',
    )
  }
  // In the order of the volume's rows, each commit rewrites few of its chunks.
  return writes.sort()
}

function* partsOf(
  comparison: Comparison,
  key: string,
  hashes: Map<string, string>,
): Generator<WriteHeader | Uint8Array> {
  const path = pathOf(key)
  const replaces = comparison.seen.entries.get(key)?.version ?? null
  const local = comparison.local.entries.get(key)
  if (local === undefined)
    return yield isFolderKey(key) ? { type: 'removeFolder', path } : { type: 'remove', path, replaces }
  const { mode, mtimeMs, target } = local
  if (isFolderKey(key)) return yield { type: 'folder', path, mode, mtimeMs }
  if (target !== undefined) {
    hashes.set(key, hashOfLink(target))
    return yield { type: 'symlink', path, mode, mtimeMs, replaces, target }
  }

  const diskPath = comparison.diskPath(key)
  let reason: string | undefined
  try {
    // It may have changed since the scan, which does no harm.
    Object.assign(local, stampOf(lstatSync(diskPath)))
  } catch {
    // Opening it fails too, and gives the cause.
  }
  yield { type: 'file', path, mode: local.mode, mtimeMs: local.mtimeMs, replaces }
  const hash = newHash()
  const changed = (): void => void (reason = `${quote(diskPath)} changed while it was being read. Push again.`)
  try {
    for (const piece of contentOf(diskPath, changed)) {
      hash.update(piece)
      yield piece
    }
    if (!sameStamp(local, stampOf(lstatSync(diskPath)))) changed()
  } catch (error) {
    reason = describeFailure(error)
  }
  if (reason === undefined) hashes.set(key, digestOf(hash))
  else yield { type: 'discard', reason }
}

function settle(comparison: Comparison, key: string, outcome: WriteOutcome, hash: string | undefined): void {
  const { report, local, seen } = comparison
  const { path } = outcome
  if (outcome.status === 'refused') return report.fail(path, outcome.reason)
  if (outcome.status === 'kept') return note(`Kept ${quote(path)} in the volume: someone has just changed it.`)
  if (outcome.status === 'removed') {
    report.deleted++
    return seen.set(key, undefined)
  }
  count(comparison, key)
  comparison.record(key, local.entries.get(key)!, outcome.status === 'written' ? outcome.version : '', hash)
  if (outcome.status !== 'conflict') return
  report.conflicts.push({ path, copy: outcome.copy })
  note(
    `warning: The volume has a version of ${quote(path)} that this folder has not seen, ` +
      `so yours is stored as ${quote(outcome.copy)}. Pull to get both.`,
  )
}

function count(comparison: Comparison, key: string): void {
  if (!isFolderKey(key)) comparison.report.files++
  comparison.report.bytes += sizeOf(comparison, key)
}

function sizeOf({ local }: Comparison, key: string): number {
  const { size, target } = local.entries.get(key)!
  return isFolderKey(key) || target !== undefined ? 0 : size
}
