import type { MountEntry } from '../gateways/mount/protocol.ts'
import { ErrnoError } from './errno-error.ts'
import { Inode, type StoredEntry } from './inode.ts'
import { REMEMBERED_FILES } from './limits.ts'

/** The inodes of a mount, by name and by number. It does no I/O. */
export class InodeTree {
  readonly root: Inode
  private readonly inKernel = new Map<number, Inode>()
  /** Those that the kernel does not have, oldest first. */
  private readonly idle = new Set<Inode>()

  constructor(createdAtMs: number) {
    this.root = new Inode('folder', undefined, '', { size: 0, mode: 0o755, mtimeMs: createdAtMs, version: '' })
    this.giveToKernel(this.root)
  }

  byId(id: number): Inode {
    const inode = this.inKernel.get(id)
    if (inode === undefined) throw new ErrnoError('ESTALE')
    return inode
  }

  /** Notes that the kernel is given it. */
  giveToKernel(inode: Inode): void {
    inode.lookups++
    this.inKernel.set(inode.id, inode)
    this.idle.delete(inode)
  }

  forget(id: number, lookups: number): void {
    const inode = this.inKernel.get(id)
    if (inode === undefined || (inode.lookups -= lookups) > 0) return
    this.inKernel.delete(id)
    if (inode.gone === undefined) this.markIdle(inode)
  }

  add(parent: Inode, name: string, type: Inode['type'], stored?: StoredEntry): Inode {
    const old = parent.children!.get(name)
    if (old !== undefined) this.remove(old, 'outdated')
    const inode = new Inode(type, parent, name, stored)
    inode.checkedAtMs = inode.changedAtMs = performance.now()
    parent.children!.set(name, inode)
    this.markIdle(inode)
    return inode
  }

  remove(inode: Inode, why: NonNullable<Inode['gone']>): void {
    for (const child of inode.children?.values() ?? []) this.remove(child, why)
    inode.parent?.children!.delete(inode.name)
    inode.name = inode.path
    inode.parent = undefined
    inode.gone = why
    this.idle.delete(inode)
  }

  move(inode: Inode, parent: Inode, name: string): void {
    inode.parent!.children!.delete(inode.name)
    inode.parent = parent
    inode.name = name
    parent.children!.set(name, inode)
  }

  /** Takes in what the volume has at a name, and gives what the mount shows there. */
  learn(parent: Inode, name: string, entry: MountEntry | null, askedAtMs: number): Inode | undefined {
    const known = parent.children!.get(name)
    if (parent.gone !== undefined) return undefined
    // A file may have been stored while the answer was on its way.
    if (known !== undefined && known.changedAtMs >= askedAtMs) return known
    if (entry !== null && known?.type === entry.type && isSame(known, entry)) {
      known.stored = storedIn(entry)
      known.checkedAtMs = askedAtMs
      return known
    }
    if (known?.isBusy === true) return known
    if (known !== undefined) this.remove(known, 'outdated')
    if (entry === null) return undefined
    const inode = this.add(parent, name, entry.type, storedIn(entry))
    inode.lastSeenVersion = known?.lastSeenVersion
    inode.movedUnread = known?.movedUnread
    inode.checkedAtMs = inode.changedAtMs = askedAtMs
    return inode
  }

  private markIdle(inode: Inode): void {
    this.idle.add(inode)
    for (const oldest of this.idle) {
      if (this.idle.size <= REMEMBERED_FILES) return
      this.idle.delete(oldest)
      if (!oldest.isBusy) this.remove(oldest, 'outdated')
    }
  }
}

export function storedIn({ size, mode, mtimeMs, target, version }: MountEntry): StoredEntry {
  return { size: target === undefined ? size : Buffer.byteLength(target), mode, mtimeMs, target, version }
}

/** A folder stays the same one when its mode or time changes. */
function isSame(known: Inode, entry: MountEntry): boolean {
  return entry.type === 'folder' || known.stored?.version === entry.version
}
