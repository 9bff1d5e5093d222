import { quote } from '../files/path.ts'
import type { SyncParts } from './api.ts'
import { attempt } from './attempt.ts'
import { Comparison } from './comparison.ts'
import { DamageMark } from './damage-mark.ts'
import { foldersAbove, isFolderKey, makeFolders, pathOf } from './entries.ts'
import { fetchFiles } from './fetch.ts'
import { FolderWriter } from './folder-writer.ts'
import { guardGitBranches } from './git-branches.ts'
import { ROOT_CHECK_MS } from './limits.ts'
import { modeToPull } from './modes.ts'
import { Moves } from './moves.ts'
import type { PullOptions } from './options.ts'
import { copiesToFetch, keepAhead, keepUncopied, planPull, type PullPlan } from './pull-plan.ts'
import { ReadOnlyFolders } from './read-only-folders.ts'
import type { Report } from './report.ts'

/** Brings a volume's changes into the folder at `root`, a real path. A path that fails is in the report, and the rest go on. */
export async function pull(parts: SyncParts, root: string, asked: PullOptions = {}): Promise<Report> {
  const dryRun = asked.dryRun === true
  if (!dryRun && asked.watching === undefined) await makeFolders(parts.fs, root, 0o777)
  return Comparison.run(parts, root, asked, async (comparison) => {
    const { report } = comparison
    report.damage = comparison.damage
    for (const [path, message] of comparison.listing.unfit) report.fail(path, message)
    const ahead = keepAhead(comparison)
    const options = safeOptions(comparison, asked)
    if (dryRun) return preview(comparison, planPull(comparison, options, new Set(ahead)), options.force === true)
    try {
      await change(comparison, options, ahead)
    } finally {
      if (report.has('lost')) await new DamageMark(parts, parts.volume.info.id).renew()
    }
  })
}

/** A volume that may lack something is no reason to delete a file, or to give one up. */
function safeOptions({ report, behind }: Comparison, asked: PullOptions): PullOptions {
  if (!report.stale && !behind && !report.has('lost')) return asked
  const why = report.stale ? "the volume's state may not be current" : 'the volume has lost data'
  if (asked.delete === true || asked.force === true)
    report.note(`warning: Nothing here is deleted, and no change is given up, as ${why}.`)
  return { ...asked, delete: false, force: false }
}

async function change(comparison: Comparison, options: PullOptions, ahead: string[]): Promise<void> {
  const { parts, local, synced, report } = comparison
  const force = options.force === true
  options.watching?.forgetOpenFiles()
  for (const partial of local.partials) if (parts.fs.stat(partial) !== undefined) parts.fs.removeFile(partial)
  const readOnly = new ReadOnlyFolders(comparison, force)
  const disturbed = new Set<string>()
  let rootCheckedAt = -Infinity
  const writer = new FolderWriter(parts, comparison.root, local.entries, {
    beforeChangeIn(folder) {
      if (parts.clock.now() >= rootCheckedAt + ROOT_CHECK_MS) {
        options.watching?.checkRoot()
        rootCheckedAt = parts.clock.now()
      }
      disturbed.add(folder)
    },
    isInUse: (key) => options.watching?.isOpenForWriting(key) === true,
  })
  const moves = new Moves(comparison, writer, readOnly, force)

  async function write(keys: string[]): Promise<void> {
    await readOnly.openFor(keys)
    for (const key of keys.filter(isFolderKey)) {
      if (!attempt(comparison, key, () => writer.makeFolder(key))) continue
      comparison.recordUnfinished(key, local.entries.get(key)!)
      options.watching?.watch(key, 'made')
    }
    // New folders are private until the pull ends. The state has to say so now, or after a kill a push would take those
    // modes for the user's choice.
    await comparison.save()
    const files = keys.filter((key) => !isFolderKey(key))
    await fetchFiles(comparison, writer, await moves.make(files), force)
  }

  const afterwards: (() => Promise<void>)[] = []
  try {
    // A file whose push became a conflict copy gives way only once that copy is here.
    const copies = force ? [] : copiesToFetch(comparison)
    if (options.twoWay === true) afterwards.push(guardGitBranches(comparison, copies))
    await write(copies)
    const plan = planPull(
      comparison,
      options,
      new Set([...ahead, ...copies, ...(force ? [] : keepUncopied(comparison))]),
    )
    // Removals wait for the files. If a file was renamed in the volume and its content is lost, the old one is the last copy.
    const { free, blocked } = splitWrites(plan)
    if (options.twoWay === true) afterwards.push(guardGitBranches(comparison, plan.writes))
    await moves.takeFrom(plan.removals, plan.writes)
    await write(free)
    if (plan.removals.size > 0 && (report.has('lost') || report.has('unavailable'))) {
      report.note('warning: Nothing here is deleted, as not all of the volume could be fetched.')
      // A folder that is watched tries these again together with the files that they wait for.
      for (const key of options.watching === undefined ? [] : plan.removals)
        report.fail(
          pathOf(key),
          `${quote(key)} is kept until the rest has been fetched.`,
          report.has('lost') ? 'lost' : 'unavailable',
        )
      for (const key of blocked)
        report.fail(pathOf(key), `Cannot pull ${quote(key)}: something would have to be deleted first.`)
    } else {
      await readOnly.openFor(plan.removals)
      await moves.setAside(blocked)
      for (const key of [...plan.removals].reverse()) {
        if (!attempt(comparison, key, () => writer.remove(key))) continue
        comparison.recordDeleted(key)
        report.deleted++
      }
      await write(blocked)
    }
  } finally {
    writer.cleanUp()
    readOnly.shutAll()
    for (const step of afterwards) await step()
  }

  // Mail readers and build tools go by a folder's time to see that something in it is new.
  if (options.twoWay === true) disturbed.clear()
  // Writing in a folder moves its time, and its mode may forbid writing, so folders come last, from the bottom up.
  for (const { key, mode } of adjustments(comparison, force, disturbed).reverse()) {
    const { version, mode: volumeMode, mtimeMs } = comparison.remote.get(key)!
    const agreed = { version, volumeMode, hash: synced.entries.get(key)?.hash ?? '' }
    attempt(comparison, key, () => comparison.record(key, writer.adjust(key, mode, mtimeMs), agreed))
  }
}

/** Sets apart the writes that need a name which a removal frees. Some file systems take `README` and `readme` for one. */
function splitWrites({ removals, writes }: PullPlan): { free: string[]; blocked: string[] } {
  if (removals.size === 0) return { free: writes, blocked: [] }
  const folded = (key: string): string => pathOf(key).normalize().toLowerCase()
  const freed = new Set(Array.from(removals, folded))
  const isBlocked = (key: string): boolean => [...foldersAbove(key), key].some((each) => freed.has(folded(each)))
  return { free: writes.filter((key) => !isBlocked(key)), blocked: writes.filter(isBlocked) }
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
    if (comparison.isLost(key)) continue
    if (isFolderKey(key) ? edited && !force : edited || !known) continue
    const mode = modeToPull(comparison, key, remote, force)
    const wrongTime = disturbed.has(key) || (force && Math.abs(local.mtimeMs - remote.mtimeMs) >= 1)
    if (edited || !known || wrongTime || mode !== local.mode) found.push({ key, mode })
  }
  return found
}
