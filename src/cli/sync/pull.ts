import { rmSync } from 'node:fs'
import { quote } from '../../files/path.ts'
import type { ReadItem } from '../../http/routes/volume-transfers.ts'
import { explained, hasCode, systemReason } from '../failure.ts'
import { withProgress } from '../progress.ts'
import type { Comparison, Remote, SyncFlags } from './comparison.ts'
import { FolderWriter } from './folder-writer.ts'
import { isFolderKey, pathOf } from './folder.ts'
import { modeToPull } from './modes.ts'
import { copiesToFetch, holdUncopied, planPull, type PullPlan } from './pull-plan.ts'
import { ReadOnlyFolders } from './read-only-folders.ts'

export async function pull(comparison: Comparison, flags: SyncFlags): Promise<void> {
  const { local, seen, report } = comparison
  const force = flags.force === true
  for (const [path, message] of comparison.unfit) report.fail(path, message)
  if (flags.dryRun === true) return preview(comparison, planPull(comparison, flags), force)

  for (const partial of local.partials) rmSync(partial, { force: true })
  const readOnly = new ReadOnlyFolders(comparison, force)
  const disturbed = new Set<string>()
  const writer = new FolderWriter(comparison.root, local.entries, (folder) => {
    readOnly.open(folder)
    disturbed.add(folder)
  })
  try {
    // A file whose push became a conflict copy gives way only once that copy is here.
    const copies = force ? [] : copiesToFetch(comparison)
    await write(comparison, writer, copies, force)
    const { removals, writes } = planPull(
      comparison,
      flags,
      new Set(force ? [] : [...copies, ...holdUncopied(comparison)]),
    )
    for (const key of [...removals].reverse()) {
      if (!attempt(comparison, key, () => writer.remove(key))) continue
      seen.set(key, undefined)
      report.deleted++
    }
    await write(comparison, writer, writes, force)
  } finally {
    writer.abandon()
    for (const key of readOnly.opened) attempt(comparison, key, () => readOnly.shut(key))
  }

  // Writing in a folder moves its time, and its mode may forbid writing, so folders come last, from the bottom up.
  for (const { key, mode } of adjustments(comparison, force, disturbed).reverse()) {
    const { version, mode: volumeMode, mtimeMs } = comparison.remote.get(key)!
    const agreed = { version, volumeMode, hash: seen.entries.get(key)?.hash ?? '' }
    attempt(comparison, key, () => comparison.record(key, writer.adjust(key, mode, mtimeMs), agreed))
  }
}

function preview(comparison: Comparison, { removals, writes }: PullPlan, force: boolean): void {
  const { local, remote, report } = comparison
  for (const path of removals) report.changes.push({ action: 'delete', path })
  report.deleted = removals.size
  for (const path of writes) {
    report.changes.push({ action: local.entries.has(path) ? 'replace' : 'add', path })
    if (!isFolderKey(path)) report.files++
    report.bytes += remote.get(path)!.size
  }
  for (const { key, mode } of adjustments(comparison, force, new Set()))
    if (mode !== local.entries.get(key)!.mode) report.changes.push({ action: 'mode', path: key })
}

/** The folders, and the files with the volume's content, that are to get its mode or time. */
function adjustments(comparison: Comparison, force: boolean, disturbed: Set<string>): { key: string; mode: number }[] {
  const found: { key: string; mode: number }[] = []
  for (const [key, remote] of comparison.remote) {
    const local = comparison.local.entries.get(key)
    if (local === undefined || local.target !== undefined) continue
    const [edited, known] = [comparison.edited.has(key), comparison.knows(key)]
    if (isFolderKey(key) ? edited && !force : edited || !known) continue
    const mode = modeToPull(comparison, key, remote, force)
    const wrongTime = disturbed.has(key) || (force && Math.abs(local.mtimeMs - remote.mtimeMs) >= 1)
    if (edited || !known || wrongTime || mode !== local.mode) found.push({ key, mode })
  }
  return found
}

async function write(comparison: Comparison, writer: FolderWriter, keys: string[], force: boolean): Promise<void> {
  for (const key of keys.filter(isFolderKey))
    if (attempt(comparison, key, () => writer.makeFolder(key)))
      comparison.recordUnfinished(key, comparison.local.entries.get(key)!)
  // If a kill lost these lines, the folders would keep their private modes as if the user had chosen those.
  comparison.seen.flush()
  await fetchFiles(
    comparison,
    writer,
    keys.filter((key) => !isFolderKey(key)),
    force,
  )
}

async function fetchFiles(comparison: Comparison, writer: FolderWriter, keys: string[], force: boolean): Promise<void> {
  const { context, volume, remote, report } = comparison
  if (keys.length === 0) return
  const total = keys.reduce((sum, key) => sum + remote.get(key)!.size, 0)
  let [index, done, failed] = [0, 0, false]
  let entry: Remote | undefined

  function take(key: string, item: ReadItem): void {
    if (item instanceof Uint8Array) return writer.append(item)
    if (item.type === 'folder') throw new Error('it has just become a folder in the volume.')
    if (item.type !== 'end') {
      entry = item
      return writer.begin(key, { ...item, mode: modeToPull(comparison, key, item, force) })
    }
    if (item.failure !== undefined) throw new Error(item.failure)
    const { local, hash } = writer.finish()
    comparison.record(key, local, { version: entry!.version, volumeMode: entry!.mode, hash })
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
