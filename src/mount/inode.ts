import type { MountEntry } from '../gateways/mount/protocol.ts'
import { SerialQueue } from './locks.ts'
import type { UnsentFile } from './unsent-file.ts'

export type StoredEntry = Omit<MountEntry, 'path' | 'type'>
export type DirEntry = Pick<Inode, 'id' | 'name' | 'type'>

let lastId = 0

/**
 * A file, link or folder that the mount knows. Its content changes only through the mount: another writer's version of
 * its path gets an inode of its own. So an open file never mixes versions, and the kernel may cache all of it.
 */
export class Inode {
  /** The root is made first, as the kernel expects it to be 1. */
  readonly id = ++lastId
  readonly children: Map<string, Inode> | undefined
  /** Runs its reads and changes of content one at a time. */
  readonly queue = new SerialQueue()
  /** Its content on this machine, from the first change until that is stored and the file is closed. */
  draft: UnsentFile | undefined
  /** The version at its path that programs last read or wrote, which may be an earlier inode's. */
  lastSeenVersion: string | undefined
  /**
   * Set if it was renamed while it held a version that no program here had read: where it was, and which version
   * programs had read there. `pathSavedOver` uses this to keep an editor's save from discarding the unread version.
   */
  movedUnread: { parent: Inode; name: string; lastSeenVersion: string } | undefined
  /** Why it has lost its name: a program here removed it, or another writer removed or replaced it. */
  gone: 'removed' | 'outdated' | undefined
  /** When the volume last showed it, and when the mount last changed it there. Both are of `performance.now()`. */
  checkedAtMs = -Infinity
  changedAtMs = -Infinity
  /** How many times the kernel has been given it, less those that it has forgotten. */
  lookups = 0
  handles = 0
  writers = 0

  constructor(
    readonly type: MountEntry['type'],
    public parent: Inode | undefined,
    public name: string,
    /** What the volume has of it. A new file has nothing until it is sent. */
    public stored: StoredEntry | undefined,
  ) {
    this.children = type === 'folder' ? new Map() : undefined
  }

  /** One that is gone has its last path as its name, by which its version can still be found. */
  get path(): string {
    return this.parent === undefined ? this.name : this.parent.pathOf(this.name)
  }

  pathOf(name: string): string {
    const { path } = this
    return path === '' ? name : `${path}/${name}`
  }

  get facts(): Pick<StoredEntry, 'size' | 'mode' | 'mtimeMs'> {
    return this.draft ?? this.stored!
  }

  /** The version that a save may replace without keeping a conflict copy. */
  get replaceable(): string | null {
    return this.lastSeenVersion ?? this.stored?.version ?? null
  }

  /** It has changes that the volume lacks, or may get some. Until they are stored, it hides other writers' versions. */
  get isBusy(): boolean {
    if (this.writers > 0 || this.draft?.isUnsent === true) return true
    for (const child of this.children?.values() ?? []) if (child.isBusy) return true
    return false
  }

  isWithin(other: Inode): boolean {
    return this === other || this.parent?.isWithin(other) === true
  }
}
