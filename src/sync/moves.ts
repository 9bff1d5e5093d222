// A file that was renamed in the volume is renamed here too, in place of being fetched under one name and removed under
// the other. If a crash undoes or loses the rename, the state has not been saved, and the next pull sorts it out.

import { attempt } from './attempt.ts'
import type { Comparison } from './comparison.ts'
import { foldersAbove, isFolderKey, sameStamp } from './entries.ts'
import type { FolderWriter, Staged } from './folder-writer.ts'
import { baseAt, isIntact, type Base } from './known-content.ts'
import { modeToPull } from './modes.ts'
import type { ReadOnlyFolders } from './read-only-folders.ts'
import { Yielder } from './yielder.ts'

export class Moves {
  /** The keys that the pull is to remove. A file that is moved is taken out. */
  private removals = new Set<string>()
  /** The unedited files among those, by version. */
  private readonly sources = new Map<string, Base[]>()
  /** The files that have left their old names, by their new keys. */
  private readonly waiting = new Map<string, Staged>()
  private readonly yielder: Yielder

  constructor(
    private readonly comparison: Comparison,
    private readonly writer: FolderWriter,
    private readonly readOnly: ReadOnlyFolders,
    private readonly force: boolean,
  ) {
    this.yielder = new Yielder(comparison.parts)
  }

  async takeFrom(removals: Set<string>, writes: string[]): Promise<void> {
    const { comparison, sources } = this
    this.removals = removals
    const wanted = new Set(removals.size === 0 ? [] : writes.map((key) => comparison.remote.get(key)!.version))
    for (const key of removals) {
      const base = baseAt(comparison, key)
      if (base === undefined || !wanted.has(base.version)) continue
      // A file that was touched here would bring a time that the volume never had.
      if (!sameStamp(base.stamp, comparison.synced.entries.get(key)!)) continue
      if (!sources.has(base.version)) sources.set(base.version, [])
      sources.get(base.version)!.push(base)
    }
    await this.readOnly.openFor([...sources.values()].flat().map(({ path }) => path))
  }

  /** Gives these keys the files that can be moved there, and returns the keys that are left to fetch. */
  async make(keys: string[]): Promise<string[]> {
    const { comparison, writer, waiting } = this
    if (this.sources.size === 0) return keys
    const left: string[] = []
    for (const key of keys) {
      if (!waiting.has(key)) await this.take(key, () => writer.checkPlace(key))
      const file = waiting.get(key)
      if (file === undefined) left.push(key)
      else attempt(comparison, key, () => this.place(file))
    }
    await comparison.save()
    return left
  }

  /** Keeps the files for keys that can be written only after the removals, as when `Photos` has become `photos`. */
  async setAside(keys: string[]): Promise<void> {
    for (const key of keys) if (!isFolderKey(key)) await this.take(key)
  }

  private async take(key: string, check?: () => void): Promise<void> {
    const { comparison, removals } = this
    const listed = comparison.remote.get(key)!
    const source = this.sources.get(listed.version)?.pop()
    if (source === undefined) return
    const remote = { ...listed, mode: modeToPull(comparison, key, listed, this.force) }
    if (remote.mode !== source.stamp.mode || !(await isIntact(comparison, source, this.yielder))) return
    const stays = (folder: string): boolean => comparison.local.entries.has(folder) && !removals.has(folder)
    const folder = [...foldersAbove(key)].findLast(stays) ?? ''
    try {
      check?.()
      this.waiting.set(key, this.writer.setAside(source.path, folder, { key, remote, hash: source.hash }))
    } catch {
      // It may be on another disk. It is fetched and removed as usual, and whatever is still wrong is reported then.
      return
    }
    removals.delete(source.path)
    comparison.recordDeleted(source.path)
    comparison.report.deleted++
  }

  private place(file: Staged): void {
    const { comparison } = this
    const { version, mode, size } = comparison.remote.get(file.key)!
    const { local, flushed } = this.writer.place(file)
    comparison.record(file.key, local, { version, volumeMode: mode, hash: file.hash }, flushed)
    comparison.report.files++
    comparison.report.bytes += size
  }
}
