import { compare } from 'uint8arrays/compare'
import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, NotAuthorizedError, NotFoundError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { counted } from '../words.ts'
import type { Progress, PushOptions, CheckpointReached, SyncParts, WriteHeader, WriteOutcome } from './api.ts'
import { Comparison, during } from './comparison.ts'
import { digestOf, failureTo, hashOfLink, isFolderKey, newHash, pathOf, sameStamp, stampAt } from './entries.ts'
import { modeToPush } from './modes.ts'
import { named, planPush, warningFor, type PushPlan } from './push-plan.ts'
import { type Report } from './report.ts'
import { noteUnanswered } from './unanswered.ts'
import { verifyIfDue, type Verified } from './verify.ts'

/** Sends the changes in the folder at `root`, a real path. A path that fails is in the report, and the rest go on. */
export async function push(parts: SyncParts, root: string, options: PushOptions = {}): Promise<Report> {
  if (!parts.volume.info.writable)
    throw new NotAuthorizedError('This volume was opened with a read token. Ask its owner for a write token.')
  if (parts.fs.stat(root) === undefined) throw new NotFoundError(`There is no folder ${quote(root)}.`)
  return Comparison.run(parts, root, options.dryRun === true, async (comparison) => {
    const { report, synced } = comparison
    const verified = await verifyIfDue(comparison, options)
    // Content that no host vouches for is sent again, whether or not it is known to be lost.
    const plan = planPush(comparison, options, new Set(verified && [...verified.missing, ...verified.unavailable]))
    noteLosses(comparison, plan, verified?.missing ?? [])
    if (options.dryRun === true) return preview(comparison, plan)

    const warning = warningFor(comparison, plan)
    if (warning !== undefined && options.confirm === undefined) throw new InvalidInputError(warning)
    if (warning !== undefined) await options.confirm?.(warning)
    if (comparison.damage !== undefined) await giveUpLostRows(comparison, plan, verified, options)
    if (options.delete === true) noteOwedDeletions(comparison)
    const failedBefore = report.failed.length
    await during(parts, 'pushing', (progress) => send(comparison, plan, progress))
    if (verified !== undefined && report.failed.length === failedBefore) synced.mark({ verified: verified.mark })
  })
}

function noteLosses(comparison: Comparison, { writes }: PushPlan, missing: string[]): void {
  const [sent, gone] = [new Set(writes), new Set(missing)]
  const again = writes.filter((key) => !isFolderKey(key) && (comparison.isLost(key) || gone.has(key))).length
  if (again > 0)
    comparison.report.note(`The volume lacks ${counted(again, 'file')} that it once had, and this folder has.`)
  const beyond = missing.filter((path) => !sent.has(path))
  if (beyond.length > 0) {
    comparison.report.note(
      `warning: The volume has lost the content of ${named(beyond)}, which this push cannot mend. Push a folder that has it.`,
    )
  }
}

/** A lost entry has no row to remove. It may come back, and a pull must not then undo a deletion that was pushed. */
function noteOwedDeletions(comparison: Comparison): void {
  const { local, remote, synced } = comparison
  for (const [key, entry] of synced.entries) {
    if (entry.lost === undefined || entry.deleted || local.entries.has(key) || remote.has(key)) continue
    if (comparison.faultAt(key) === undefined) synced.set(key, { ...entry, deleted: true })
  }
}

/**
 * Nothing can be written among lost rows until they are given up, and after that the volume no longer says that they
 * are missing. So only a push that has something to put there does it, or one that was asked to verify.
 */
async function giveUpLostRows(
  { parts, report, damage }: Comparison,
  { writes }: PushPlan,
  verified: Verified | undefined,
  options: PushOptions,
): Promise<void> {
  const isAmongLost = (key: string): boolean =>
    verified?.lostRanges.some(({ from, to }) => inOrder(from, key) && inOrder(key, to)) === true
  if (report.stale || (options.verify !== true && !writes.some(isAmongLost)))
    return report.note(`warning: ${damage} This push does not mend that.`)
  await parts.volume.acceptLoss()
  report.note(`warning: ${damage} This folder's files take their place. Push every other folder that had files there.`)
}

/** Rows are in the order of their keys' bytes. */
function inOrder(first: string, second: string): boolean {
  return compare(fromString(first), fromString(second)) <= 0
}

async function send(
  comparison: Comparison,
  { removals, writes, diverted }: PushPlan,
  progress: Progress,
): Promise<void> {
  const keys = [...removals, ...writes]
  if (keys.length === 0) return
  const total = writes.reduce((sum, key) => sum + sizeOf(comparison, key), 0)
  /** Of what has been sent and is not yet committed. */
  const hashes = new Map<string, string>()
  let answered = 0
  const { unanswered } = comparison.synced.marks
  let flushed = new Set<string>()

  async function* body(): AsyncGenerator<WriteHeader | Uint8Array> {
    let done = 0
    for (const key of keys) {
      for (const part of partsOf(comparison, key, diverted.get(key) ?? pathOf(key), hashes)) {
        yield part
        if (part instanceof Uint8Array) progress({ done: (done += part.length), total })
      }
    }
    // The last commit waits for the end of this stream, and a kill or a power cut would skip the `finally` below.
    const sent = new Set(hashes.keys())
    noteUnanswered(comparison, hashes)
    await comparison.save()
    flushed = sent
  }

  function onItem(item: WriteOutcome | CheckpointReached): Promise<void> | undefined {
    if ('checkpoint' in item) return comparison.reach(item.checkpoint)
    const key = keys[answered++]!
    const copied = item.status === 'written' && diverted.has(key)
    settle(
      comparison,
      key,
      copied ? { path: pathOf(key), status: 'conflict', copy: item.path } : item,
      hashes.get(key),
      flushed.has(key),
    )
    return void hashes.delete(key)
  }

  try {
    comparison.report.receipt = await comparison.parts.volume.write(body(), onItem)
  } finally {
    comparison.synced.mark({ unanswered })
    noteUnanswered(comparison, hashes)
  }
}

function preview(comparison: Comparison, { removals, writes, diverted }: PushPlan): void {
  const { remote, report } = comparison
  for (const path of removals) report.changes.push({ action: 'delete', path })
  report.deleted = removals.size
  for (const path of writes) {
    const there = remote.get(path)
    if (isFolderKey(path) && there !== undefined) {
      if (modeToPush(comparison, path) !== there.mode) report.changes.push({ action: 'mode', path })
      continue
    }
    const conflicts =
      diverted.has(path) || (there !== undefined && !comparison.knows(path) && !comparison.wentBack(path))
    report.changes.push({ action: conflicts ? 'conflict' : there === undefined ? 'add' : 'replace', path })
    if (conflicts && !isFolderKey(path)) report.conflicts.push({ path })
    count(comparison, path)
  }
}

function* partsOf(
  comparison: Comparison,
  key: string,
  path: string,
  hashes: Map<string, string>,
): Generator<WriteHeader | Uint8Array> {
  const { fs } = comparison.parts
  const replaces = (comparison.wentBack(key) ? comparison.remote : comparison.synced.entries).get(key)?.version ?? null
  const local = comparison.local.entries.get(key)
  if (local === undefined)
    return yield isFolderKey(key) ? { type: 'removeFolder', path } : { type: 'remove', path, replaces }
  const { mtimeMs, target } = local
  const resends = (comparison.onlyLacking.has(key) && comparison.synced.entries.get(key)?.version) || undefined
  if (isFolderKey(key)) return yield { type: 'folder', path, mode: modeToPush(comparison, key), mtimeMs, resends }
  if (target !== undefined) {
    hashes.set(key, hashOfLink(target))
    return yield { type: 'symlink', path, mode: local.mode, mtimeMs, replaces, resends, target }
  }

  const diskPath = comparison.diskPath(key)
  let reason: string | undefined
  const scanned = { ...local }
  try {
    // It may have changed since the scan, which does no harm.
    Object.assign(local, stampAt(fs, diskPath))
  } catch {
    // Opening it fails too, and gives the cause.
  }
  const header = { type: 'file', path, mode: modeToPush(comparison, key), mtimeMs: local.mtimeMs, replaces } as const
  // An edit since the scan is a new write, which no other folder may delete.
  yield sameStamp(scanned, local) ? { ...header, resends } : header
  const hash = newHash()
  try {
    for (const piece of fs.read(diskPath)) {
      hash.update(piece)
      yield piece
    }
    if (!sameStamp(local, stampAt(fs, diskPath)))
      reason = `${quote(diskPath)} changed while it was being read. Push again.`
  } catch (error) {
    reason = failureTo('read', diskPath, error).message
  }
  if (reason === undefined) hashes.set(key, digestOf(hash))
  else yield { type: 'discard', reason }
}

function settle(comparison: Comparison, key: string, outcome: WriteOutcome, hash = '', flushed = false): void {
  const { report, local } = comparison
  const path = pathOf(key)
  if (outcome.status === 'refused') return report.fail(path, outcome.reason)
  if (outcome.status === 'kept') return report.note(`Kept ${quote(path)} in the volume: someone has just changed it.`)
  if (outcome.status === 'removed') {
    report.deleted++
    return comparison.recordDeleted(key)
  }
  count(comparison, key)
  const version = outcome.status === 'written' ? outcome.version : ''
  const copy = outcome.status === 'conflict' && !isFolderKey(key) ? outcome.copy : undefined
  comparison.record(
    key,
    local.entries.get(key)!,
    { version, volumeMode: modeToPush(comparison, key), hash, copy },
    flushed,
  )
  if (copy === undefined) return
  report.conflicts.push({ path, copy })
  report.note(
    `warning: The volume has a version of ${quote(path)} that this folder has not seen, ` +
      `so yours is stored as ${quote(copy)}. Pull to get both.`,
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
