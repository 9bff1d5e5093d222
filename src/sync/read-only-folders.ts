import { attempt } from './attempt.ts'
import type { Comparison } from './comparison.ts'
import { parentOf } from './entries.ts'
import type { SyncedEntry } from './sync-state.ts'

const OWNER_WRITES = 0o200

/** Makes folders writable for as long as a pull needs to change what is in them. */
export class ReadOnlyFolders {
  private readonly opened = new Map<string, SyncedEntry | undefined>()

  constructor(
    private readonly comparison: Comparison,
    private readonly force: boolean,
  ) {}

  /** Opens the folders that these keys are in. One that the user has made read-only here, and not pushed so, stays shut. */
  async openFor(keys: Iterable<string>): Promise<void> {
    const { comparison } = this
    const { local, edited, synced } = comparison
    const openBefore = this.opened.size
    for (const key of new Set(Array.from(keys, parentOf))) {
      const folder = local.entries.get(key)
      if (folder === undefined || (folder.mode & OWNER_WRITES) !== 0 || this.opened.has(key)) continue
      if (edited.has(key) && !this.force) continue
      const mode = folder.mode | OWNER_WRITES
      if (!attempt(comparison, key, () => this.setMode(key, mode))) continue
      this.opened.set(key, synced.entries.get(key))
      // After a kill, the next pull shuts it, and no push takes this mode for the user's.
      comparison.recordUnfinished(key, { ...folder, mode })
    }
    if (this.opened.size > openBefore) await comparison.save()
  }

  shutAll(): void {
    const { comparison } = this
    for (const [key, before] of this.opened) {
      const folder = comparison.local.entries.get(key)
      if (folder === undefined || !attempt(comparison, key, () => this.setMode(key, folder.mode))) continue
      comparison.restore(key, before)
    }
  }

  /** Setting a mode would follow a link that has taken the folder's place since the scan. */
  private setMode(key: string, mode: number): void {
    const [{ fs }, path] = [this.comparison.parts, this.comparison.diskPath(key)]
    if (fs.stat(path)?.type !== 'folder') throw new Error('it is no longer a folder.')
    fs.setMode(path, mode)
  }
}
