import { chmodSync } from 'node:fs'
import type { Comparison } from './comparison.ts'
import type { Seen } from './seen.ts'

const OWNER_WRITES = 0o200

/** Makes folders writable for as long as a pull needs to change what is in them. */
export class ReadOnlyFolders {
  readonly #comparison: Comparison
  readonly #force: boolean
  readonly #opened = new Map<string, Seen | undefined>()

  constructor(comparison: Comparison, force: boolean) {
    this.#comparison = comparison
    this.#force = force
  }

  get opened(): string[] {
    return [...this.#opened.keys()]
  }

  /** A folder that the user has made read-only here, and not pushed so, stays shut. */
  open(key: string): void {
    const { local, edited, seen } = this.#comparison
    const folder = local.entries.get(key)
    if (folder === undefined || (folder.mode & OWNER_WRITES) !== 0 || this.#opened.has(key)) return
    if (edited.has(key) && !this.#force) return
    const [mode, before] = [folder.mode | OWNER_WRITES, seen.entries.get(key)]
    chmodSync(this.#comparison.diskPath(key), mode)
    this.#opened.set(key, before)
    // After a kill, the next pull shuts it, and no push takes this mode for the user's.
    this.#comparison.recordUnfinished(key, { ...folder, mode })
    seen.flush()
  }

  shut(key: string): void {
    const folder = this.#comparison.local.entries.get(key)
    if (folder === undefined) return
    chmodSync(this.#comparison.diskPath(key), folder.mode)
    this.#comparison.seen.set(key, this.#opened.get(key))
  }
}
