import { codeOf } from '../../errors.ts'
import type { FileSystem } from '../api.ts'
import { diskPathOf, parentOf, pathOf, statIfReachable } from '../entries.ts'

/** The errors of a folder that has gone or is closed to this user. With any other, the system has no watch to give. */
const NOT_THERE = new Set<string | undefined>(['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM'])

/** Watches a folder and those in it, as scans find them. */
export class FolderWatch {
  /** The system has refused a watch, so some changes go unreported. */
  isPartial = false
  private readonly folders = new Map<string, { identity: string; stop: (() => void) | undefined }>()
  /** By a folder's key, those of the folders in it that are watched, or have one under them that is. */
  private readonly inner = new Map<string, Set<string>>()

  /** `onChange` gets no path if any may have changed. */
  constructor(
    private readonly fs: FileSystem,
    private readonly root: string,
    private readonly onChange: (path: string | undefined) => void,
  ) {}

  /** Whether the folder that is at this key now is the one that has been watched there. */
  has(key: string): boolean {
    const watched = this.folders.get(key)
    return watched !== undefined && watched.identity === this.identityAt(key)
  }

  /** Says whether it is new to the watch. */
  add(key: string): boolean {
    const identity = this.identityAt(key)
    if (identity === undefined || identity === this.folders.get(key)?.identity) return false
    this.remove(key)
    try {
      const stop = key === '' || this.fs.watchesDeeply !== true ? this.start(key) : undefined
      this.folders.set(key, { identity, stop })
      for (let each = key; each !== ''; each = parentOf(each))
        this.inner.set(parentOf(each), (this.inner.get(parentOf(each)) ?? new Set<string>()).add(each))
      return true
    } catch (error) {
      this.isPartial ||= !NOT_THERE.has(codeOf(error))
      return false
    }
  }

  /** A watch follows its folder, and would go on reporting under the old name. So all those under it end too. */
  remove(key: string): void {
    for (const child of this.inner.get(key) ?? []) this.remove(child)
    this.folders.get(key)?.stop?.()
    this.folders.delete(key)
    this.inner.delete(key)
    this.inner.get(parentOf(key))?.delete(key)
  }

  /** After dropped events, any watch may be on a folder that has been moved away and back. */
  clear(): void {
    this.remove('')
    this.isPartial = false
  }

  private start(key: string): () => void {
    const path = diskPathOf(this.root, key)
    const ownName = path.slice(path.lastIndexOf('/') + 1)
    return this.fs.watch(path, (name) => {
      this.onChange(name === undefined ? undefined : key + name)
      // That the folder itself has been moved, removed or unmounted is told under its own name.
      if (name === ownName && key !== '') this.onChange(pathOf(key))
    })
  }

  private identityAt(key: string): string | undefined {
    const path = diskPathOf(this.root, key)
    try {
      return statIfReachable(this.fs, path)?.type === 'folder' ? this.fs.identityOf(path) : undefined
    } catch {
      return undefined
    }
  }
}
