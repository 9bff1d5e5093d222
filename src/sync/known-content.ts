// Finds content that the other side has already, so that a push or a pull need not move it.

import type { VolumeVersion } from '../index.ts'
import type { Stamp } from './api.ts'
import type { Comparison } from './comparison.ts'
import { isFolderKey } from './entries.ts'
import { hashOfFile } from './file-hash.ts'
import { MAX_ROW_FILE_BYTES } from './limits.ts'
import type { SyncedEntry } from './sync-state.ts'
import type { Yielder } from './yielder.ts'

/** A file here that should have the content of a version. Until its `hash` has been checked, that is only likely. */
export interface Base extends VolumeVersion {
  hash: string
  /** As the scan saw it. */
  stamp: Stamp
}

/** A file to push, whose content the volume has at `from`. */
export interface Copy {
  from: VolumeVersion
  hash: string
}

/**
 * For the keys to push, the files in the volume that have the same content: a file that was renamed, copied or only
 * touched. `missing` has the paths whose content the ring may have lost, which has to be sent.
 */
export async function findCopies(
  comparison: Comparison,
  keys: string[],
  missing: Set<string>,
  yielder: Yielder,
): Promise<Map<string, Copy>> {
  const { local, remote, synced, edited, report } = comparison
  const copies = new Map<string, Copy>()
  const files = keys.filter((key) => isLargeFile(key, local.entries.get(key)!) && !missing.has(key))
  // Hosts that are away may have freed a version that an unproven state still lists.
  if (files.length === 0 || report.stale) return copies

  const wantedSizes = new Set(files.map((key) => local.entries.get(key)!.size))
  const bySize = new Map<number, Map<string, string>>()
  for (const [key, entry] of synced.entries) {
    if (!wantedSizes.has(entry.size) || !standsForVersion(key, entry) || !comparison.knows(key)) continue
    if (remote.get(key)!.target !== undefined || missing.has(key)) continue
    bySize.set(entry.size, (bySize.get(entry.size) ?? new Map<string, string>()).set(entry.hash, key))
  }
  for (const key of files) {
    const stamp = local.entries.get(key)!
    const byHash = bySize.get(stamp.size)
    const before = synced.entries.get(key)
    // A conflict copy that is sent again has been lost. A file that was edited in place is not read twice for nothing.
    if (byHash === undefined || before?.copy !== undefined) continue
    if (byHash.size === 1 && byHash.get(before?.hash ?? '') === key && edited.has(key) && before?.mode === stamp.mode)
      continue
    const hash = await hashOfFile(comparison.parts, comparison.diskPath(key), stamp, yielder)
    const path = hash === undefined ? undefined : byHash.get(hash)
    if (path !== undefined) copies.set(key, { from: { path, version: remote.get(path)!.version }, hash: hash! })
  }
  return copies
}

/**
 * For the keys to pull, the file here that is likeliest to share content with each: one with the very version, as after
 * a rename, or else the file that it replaces, or else one of the same size, as after a copy.
 */
export function findBases(comparison: Comparison, keys: string[]): Map<string, Base> {
  const { remote, synced } = comparison
  const files = keys.filter((key) => isLargeFile(key, remote.get(key)!))
  const wantedSizes = new Set(files.map((key) => remote.get(key)!.size))
  const [byVersion, bySize] = [new Map<string, Base>(), new Map<number, Base>()]
  for (const [key, { size }] of files.length === 0 ? [] : synced.entries) {
    const base = wantedSizes.has(size) ? baseAt(comparison, key) : undefined
    if (base === undefined) continue
    byVersion.set(base.version, base)
    bySize.set(size, base)
  }
  const bases = new Map<string, Base>()
  for (const key of files) {
    const { version, size } = remote.get(key)!
    const base = byVersion.get(version) ?? baseAt(comparison, key) ?? bySize.get(size)
    if (base !== undefined) bases.set(key, base)
  }
  return bases
}

/** The file at a key, if it has not been edited since it was synced. */
export function baseAt({ local, synced, edited }: Comparison, key: string): Base | undefined {
  const [here, seen] = [local.entries.get(key), synced.entries.get(key)]
  if (here === undefined || seen === undefined || here.target !== undefined || edited.has(key)) return undefined
  return standsForVersion(key, seen) ? { path: key, version: seen.version, hash: seen.hash, stamp: here } : undefined
}

/** Reads the whole file, to prove that it has its version's content, and has not changed since the scan. */
export async function isIntact(
  comparison: Comparison,
  { path, hash, stamp }: Base,
  yielder: Yielder,
): Promise<boolean> {
  return (await hashOfFile(comparison.parts, comparison.diskPath(path), stamp, yielder)) === hash
}

function standsForVersion(key: string, { version, hash, lost }: SyncedEntry): boolean {
  return !isFolderKey(key) && version !== '' && hash !== '' && lost === undefined
}

function isLargeFile(key: string, { size, target }: { size: number; target?: string | undefined }): boolean {
  return !isFolderKey(key) && target === undefined && size > MAX_ROW_FILE_BYTES
}
