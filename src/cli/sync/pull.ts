import { mkdirSync, rmSync } from 'node:fs'
import { quote } from '../../files/path.ts'
import type { ReadItem } from '../../http/routes/volume-transfers.ts'
import { explained, hasCode, systemReason } from '../failure.ts'
import { counted, note } from '../output.ts'
import { withProgress } from '../progress.ts'
import { obstacleTo, removable, type Comparison, type Remote, type SyncFlags } from './comparison.ts'
import { FolderWriter } from './folder-writer.ts'
import { foldersAbove, isFolderKey, pathOf } from './folder.ts'

export async function pull(comparison: Comparison, flags: SyncFlags): Promise<void> {
  const { local, remote, seen, report } = comparison
  for (const [path, message] of comparison.unfit) report.fail(path, message)
  const removals = flags.delete === true ? chooseRemovals(comparison, flags) : new Set<string>()
  const writes = chooseWrites(comparison, removals, flags)
  if (flags.dryRun === true) {
    for (const path of removals) report.changes.push({ action: 'delete', path })
    report.deleted = removals.size
    for (const path of writes) {
      report.changes.push({ action: local.entries.has(path) ? 'replace' : 'add', path })
      if (!isFolderKey(path)) report.files++
      report.bytes += remote.get(path)!.size
    }
    return
  }

  mkdirSync(comparison.root, { recursive: true })
  for (const partial of local.partials) rmSync(partial, { force: true })
  const writer = new FolderWriter(comparison.root, local.entries)
  try {
    for (const key of [...removals].reverse()) {
      if (!attempt(comparison, key, () => writer.remove(key))) continue
      seen.set(key, undefined)
      report.deleted++
    }
    for (const key of writes.filter(isFolderKey)) attempt(comparison, key, () => writer.makeFolder(key))
    await fetchFiles(
      comparison,
      writer,
      writes.filter((key) => !isFolderKey(key)),
    )
  } finally {
    writer.abandon()
  }

  // Writing in a folder moves its time, and its mode may forbid writing, so folders come last, from the bottom up.
  const disturbed = new Set<string>()
  for (const keys of [writes, removals])
    for (const key of keys) for (const above of foldersAbove(key)) disturbed.add(above)
  for (const key of writes) if (isFolderKey(key)) disturbed.add(key)
  for (const key of [...remote.keys()].filter(isFolderKey).reverse()) {
    if (!local.entries.has(key) || (comparison.edited.has(key) && flags.force !== true)) continue
    if (comparison.knows(key) && !disturbed.has(key) && !comparison.edited.has(key)) continue
    const folder = remote.get(key)!
    attempt(comparison, key, () => comparison.record(key, writer.finishFolder(key, folder), folder.version))
  }
}

function chooseRemovals(comparison: Comparison, { force = false }: SyncFlags): Set<string> {
  const { local, remote, edited } = comparison
  let kept = 0
  const removals = removable([...local.entries.keys(), ...local.faults.keys()], (key) => {
    if (remote.has(key) || local.faults.has(key)) return false
    if (force || !edited.has(key)) return true
    if (!isFolderKey(key)) kept++
    return false
  })
  if (kept > 0)
    note(`Kept ${counted(kept, 'file')} with changes that have not been pushed. --force would delete such files too.`)
  return removals
}

function chooseWrites(comparison: Comparison, removals: Set<string>, { force = false }: SyncFlags): string[] {
  const { local, remote, edited, report } = comparison
  const writes: string[] = []
  const refused = new Set<string>()
  const refuse = (path: string, message: string): void => {
    if (!refused.has(path)) report.fail(path, message)
    refused.add(path)
  }
  for (const key of remote.keys()) {
    const fault = comparison.faultAt(key)
    if (fault !== undefined) {
      refuse(fault, `Cannot pull ${quote(fault)}: what is there cannot be compared. ${local.faults.get(fault)}`)
    } else if (!local.entries.has(key)) {
      const obstacle = obstacleTo(key, (other) => local.entries.has(other) && !removals.has(other))
      if (obstacle === undefined) writes.push(key)
      else {
        const [path, what] = [pathOf(obstacle), isFolderKey(obstacle) ? 'folder' : 'file or link']
        refuse(path, `Cannot pull ${quote(path)}: a ${what} of that name is in the way. Move it, or use --delete.`)
      }
    } else if (!isFolderKey(key)) {
      if (edited.has(key) ? force : !comparison.knows(key)) writes.push(key)
      else if (!comparison.knows(key)) {
        report.conflicts.push({ path: key })
        refuse(
          key,
          `${quote(comparison.diskPath(key))} has changed both here and in the volume, and is left as it is. ` +
            'Push and then pull to keep both versions, or pull with --force to give up yours.',
        )
      }
    }
  }
  return writes
}

async function fetchFiles(comparison: Comparison, writer: FolderWriter, keys: string[]): Promise<void> {
  const { context, volume, remote, report } = comparison
  if (keys.length === 0) return
  const total = keys.reduce((sum, key) => sum + remote.get(key)!.size, 0)
  let [index, done, failed] = [0, 0, false]
  let entry: Remote | undefined

  function take(key: string, item: ReadItem): void {
    if (item instanceof Uint8Array) return writer.append(item)
    if (item.type === 'folder') throw new Error('it has just become a folder in the volume.')
    if (item.type !== 'end') return writer.begin(key, (entry = item))
    if (item.failure !== undefined) throw new Error(item.failure)
    const { local, hash } = writer.finish()
    comparison.record(key, local, entry!.version, hash)
    report.files++
    report.bytes += entry!.size
  }

  function* body(): Generator<{ path: string }> {
    for (const path of keys) yield { path }
  }

  await withProgress({ label: 'Pulling' }, (onProgress) =>
    context.call('volumeRead', {
      params: { volume },
      body: body(),
      onItem(item) {
        const key = keys[index]!
        failed ||= !attempt(comparison, key, () => take(key, item))
        if (item instanceof Uint8Array) return onProgress({ done: (done += item.length), total })
        if (item.type !== 'end') return
        writer.abandon()
        failed = false
        index++
      },
    }),
  )
}

/** A failure is that of one path, unless it would be every path's. */
function attempt(comparison: Comparison, key: string, work: () => void): boolean {
  try {
    work()
    return true
  } catch (error) {
    const doing = `Cannot write ${quote(comparison.diskPath(key))}`
    if (hasCode(error, 'ENOSPC', 'EDQUOT', 'EROFS')) throw explained(error, doing)
    comparison.report.fail(pathOf(key), `${doing}: ${systemReason(error).replace(/\.$/, '')}.`)
    return false
  }
}
