import { foldersAbove, pathOf } from './entries.ts'

/**
 * The part of a folder that a comparison looks at. A path stands for its own entry, and a deep one for all that is under
 * it too. The folders above each path are always in.
 */
export class Focus {
  /** Whether each path is deep. */
  private readonly paths = new Map<string, boolean>()

  constructor(public whole = false) {}

  get isEmpty(): boolean {
    return !this.whole && this.paths.size === 0
  }

  add(path: string, deep = false): void {
    if (this.whole || this.paths.get(path) === true) return
    this.paths.set(path, deep)
    for (const folder of foldersAbove(path)) if (!this.paths.has(pathOf(folder))) this.paths.set(pathOf(folder), false)
  }

  has(key: string): boolean {
    return this.whole || this.paths.has(pathOf(key)) || this.isUnderDeep(key)
  }

  /** The paths that no deep one covers, each after those above it. */
  roots(): [path: string, deep: boolean][] {
    return [...this.paths].filter(([path]) => !this.isUnderDeep(path)).sort(([a], [b]) => (a < b ? -1 : 1))
  }

  /** The part of a map whose keys are in the focus. With no deep path, that takes no look at the other keys. */
  pick<Value>(all: Map<string, Value>): Map<string, Value> {
    const isShallow = ![...this.paths.values()].includes(true)
    const keys = isShallow ? [...this.paths.keys()].flatMap((path) => [path, `${path}/`]) : all.keys()
    const picked = new Map<string, Value>()
    for (const key of keys) if (all.has(key) && this.has(key)) picked.set(key, all.get(key)!)
    return picked
  }

  private isUnderDeep(key: string): boolean {
    for (const folder of foldersAbove(key)) if (this.paths.get(pathOf(folder)) === true) return true
    return false
  }
}
