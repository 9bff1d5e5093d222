import { lstatSync } from 'node:fs'
import { quote } from '../../files/path.ts'
import type { WriteHeader, WriteOutcome } from '../../http/routes/volume-transfers.ts'
import { warnIfDegraded } from '../degraded.ts'
import { describeFailure } from '../failure.ts'
import { note } from '../output.ts'
import { withProgress } from '../progress.ts'
import { contentOf } from '../read-tree.ts'
import type { Comparison, SyncFlags } from './comparison.ts'
import { digestOf, hashOfLink, isFolderKey, newHash, pathOf, sameStamp, stampOf } from './folder.ts'
import { modeToPush } from './modes.ts'
import { planPush, type PushPlan } from './push-plan.ts'

/** The start of a path, up to a name that often holds passwords or keys. */
const SECRET = /^(.*?\/)??\.(env(\.[^/]*)?|git|ssh|aws|netrc|npmrc)(?=\/|$)/s

export async function push(comparison: Comparison, flags: SyncFlags): Promise<void> {
  const { context, volume, local, report } = comparison
  for (const [path, message] of local.faults) report.fail(path, message)
  const plan = planPush(comparison, flags)
  if (comparison.isPublic) warnOfSecrets(plan.writes)
  if (flags.dryRun === true) return preview(comparison, plan)
  const { removals, writes, diverted } = plan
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
        for (const part of partsOf(comparison, key, diverted.get(key) ?? pathOf(key), hashes)) {
          yield part
          if (part instanceof Uint8Array) onProgress({ done: (done += part.length), total })
        }
      }
    }
    const onItem = (outcome: WriteOutcome): void => {
      const key = keys[answered++]!
      const copied = outcome.status === 'written' && diverted.has(key)
      settle(
        comparison,
        key,
        copied ? { path: pathOf(key), status: 'conflict', copy: outcome.path } : outcome,
        hashes.get(key),
      )
      hashes.delete(key)
    }
    return context.call('volumeWrite', { params: { volume }, body: body(), onItem })
  })
  if (receipt !== null) await warnIfDegraded(context, receipt)
}

function warnOfSecrets(keys: Iterable<string>): void {
  const [first, ...others] = new Set(Array.from(keys).flatMap((key) => SECRET.exec(key)?.[0] ?? []))
  if (first === undefined) return
  note(
    `warning: The volume is public, and ${quote(first)}${others.length > 0 ? ` and ${others.length} more like it` : ''} ` +
      'may hold secrets. Anyone can read what is pushed, and its snapshots. Push a folder that has only what is to be published.',
  )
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
    const conflicts = diverted.has(path) || (there !== undefined && !comparison.knows(path))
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
  const replaces = comparison.seen.entries.get(key)?.version ?? null
  const local = comparison.local.entries.get(key)
  if (local === undefined)
    return yield isFolderKey(key) ? { type: 'removeFolder', path } : { type: 'remove', path, replaces }
  const { mtimeMs, target } = local
  if (isFolderKey(key)) return yield { type: 'folder', path, mode: modeToPush(comparison, key), mtimeMs }
  if (target !== undefined) {
    hashes.set(key, hashOfLink(target))
    return yield { type: 'symlink', path, mode: local.mode, mtimeMs, replaces, target }
  }

  const diskPath = comparison.diskPath(key)
  let reason: string | undefined
  try {
    // It may have changed since the scan, which does no harm.
    Object.assign(local, stampOf(lstatSync(diskPath)))
  } catch {
    // Opening it fails too, and gives the cause.
  }
  yield { type: 'file', path, mode: modeToPush(comparison, key), mtimeMs: local.mtimeMs, replaces }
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

function settle(comparison: Comparison, key: string, outcome: WriteOutcome, hash = ''): void {
  const { report, local, seen } = comparison
  const path = pathOf(key)
  if (outcome.status === 'refused') return report.fail(path, outcome.reason)
  if (outcome.status === 'kept') return note(`Kept ${quote(path)} in the volume: someone has just changed it.`)
  if (outcome.status === 'removed') {
    report.deleted++
    return seen.set(key, undefined)
  }
  count(comparison, key)
  const version = outcome.status === 'written' ? outcome.version : ''
  const copy = outcome.status === 'conflict' && !isFolderKey(key) ? outcome.copy : undefined
  comparison.record(key, local.entries.get(key)!, { version, volumeMode: modeToPush(comparison, key), hash, copy })
  if (copy === undefined) return
  report.conflicts.push({ path, copy })
  note(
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
