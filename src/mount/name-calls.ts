import PQueue from 'p-queue'
import { conflictPath } from '../files/path.ts'
import type { Attributes, MountEntry } from '../gateways/mount/protocol.ts'
import { hasCode } from '../system-errors.ts'
import { ErrnoError } from './errno-error.ts'
import { storedIn, type InodeTree } from './inode-tree.ts'
import type { Inode, DirEntry } from './inode.ts'
import { FRESH_MS, SENDS_AT_ONCE } from './limits.ts'
import type { SharedLock } from './locks.ts'
import type { Sender } from './sender.ts'
import type { VolumeClient } from './volume-client.ts'

/**
 * The file system calls on names: lookup, list, mkdir, rename and so on. Each change is made in the volume before it
 * returns, so changes arrive in the order in which programs made them. The answer to a lookup that began before a
 * change could undo it in the inode tree. So lookups share a lock, and a change holds it alone.
 */
export class NameCalls {
  constructor(
    private readonly tree: InodeTree,
    private readonly remote: VolumeClient,
    private readonly sender: Sender,
    private readonly lock: SharedLock,
  ) {}

  /** That a name is absent is never remembered. */
  async lookup(parent: Inode, name: string): Promise<Inode | undefined> {
    const known = parent.children!.get(name)
    if (known !== undefined && (freshMsOf(known) > 0 || (known.type === 'file' && known.isBusy))) return known
    return this.lock.shared(() => this.ask(present(parent), name))
  }

  /** What the volume has at an inode's path now: the inode itself, a later one, or nothing. */
  recheck(inode: Inode, toRead: boolean): Promise<Inode | undefined> {
    return this.lock.shared(async () => inode.parent && this.ask(inode.parent, inode.name, toRead))
  }

  list(folder: Inode): Promise<DirEntry[]> {
    return this.lock.shared(async () => {
      const askedAtMs = performance.now()
      const entries = await this.remote.list(present(folder).path).catch((error: unknown) => {
        if (folder.isBusy && hasCode(error, 'ENOENT', 'ENOTDIR')) return []
        throw error
      })
      const found = new Map<string, MountEntry | null>([...folder.children!.keys()].map((name) => [name, null]))
      for (const entry of entries) found.set(entry.path.slice(entry.path.lastIndexOf('/') + 1), entry)
      return [...found].flatMap(([name, entry]) => {
        const inode = this.tree.learn(folder, name, entry, askedAtMs)
        return inode === undefined ? [] : [{ id: inode.id, name, type: inode.type }]
      })
    })
  }

  mkdir(parent: Inode, name: string, mode: number): Promise<Inode> {
    return this.make(parent, name, (path) => this.remote.call('mkdir', { path, mode }))
  }

  symlink(parent: Inode, name: string, target: string): Promise<Inode> {
    return this.make(parent, name, (path) => this.remote.call('symlink', { path, target }))
  }

  /** A version that the mount has not shown stays, as an edit beats a concurrent delete. */
  unlink(parent: Inode, name: string): Promise<void> {
    return this.lock.alone(async () => {
      const inode = childOf(parent, name)
      await this.sender.withdraw(inode, async () => {
        const { path, stored } = inode
        const savedOver = pathSavedOver(inode)
        if (savedOver !== undefined) await this.keepAsCopy(inode, savedOver)
        else if (stored !== undefined) await this.remote.call('unlink', { path, replaces: stored.version })
        this.tree.remove(inode, 'removed')
      })
    })
  }

  rmdir(parent: Inode, name: string): Promise<void> {
    return this.lock.alone(async () => {
      const folder = childOf(parent, name)
      if (folder.isBusy) throw new ErrnoError('ENOTEMPTY')
      await this.remote.call('rmdir', { path: folder.path })
      this.tree.remove(folder, 'removed')
    })
  }

  async rename(parent: Inode, name: string, newParent: Inode, newName: string): Promise<void> {
    const given = childOf(parent, name)
    // A file that takes another's place has to be in the volume by then, even if it is still open.
    await given.queue.run(() => given.draft?.takeSnapshot())
    if (given.draft !== undefined) this.sender.later(given)
    // This may take long, so most of it is done before all other calls have to wait.
    await this.sendWithin(given, (inode) => this.sender.store(inode))

    await this.lock.alone(async () => {
      const [source, target] = [childOf(parent, name), present(newParent).children!.get(newName)]
      if (target?.type === 'folder' && target.isBusy) throw new ErrnoError('ENOTEMPTY')
      await this.sendWithin(source, (inode) => this.sender.sendRecorded(inode))
      const move = async (): Promise<void> => {
        const replaces = target?.replaceable ?? null
        const lastSeenVersion = await this.outdatedReadOf(source)
        await this.remote.call('rename', { path: source.path, to: newParent.pathOf(newName), replaces })
        if (target !== undefined) this.tree.remove(target, 'removed')
        this.tree.move(source, newParent, newName)
        source.movedUnread = lastSeenVersion === undefined ? undefined : { parent, name, lastSeenVersion }
      }
      await (target === undefined ? move() : this.sender.withdraw(target, move))
    })
  }

  /** Sets the mode or time of something that has no unsent changes. */
  amend(inode: Inode, { mode, mtimeMs }: Attributes): Promise<void> {
    return this.lock.alone(async () => {
      const stored = inode.stored!
      if (inode.gone === 'outdated') throw new ErrnoError('ESTALE')
      // The volume stores no mode or time for its root, nor for a removed file, so those change only in memory.
      if (inode.parent === undefined) {
        inode.stored = { ...stored, mode: mode ?? stored.mode, mtimeMs: mtimeMs ?? stored.mtimeMs }
        return
      }
      const entry = await this.remote.call('amend', { path: inode.path, version: stored.version, mode, mtimeMs })
      if (entry === null || entry.type !== inode.type) {
        inode.checkedAtMs = -Infinity
        throw new ErrnoError('ESTALE')
      }
      if (inode.lastSeenVersion === stored.version) inode.lastSeenVersion = entry.version
      inode.stored = storedIn(entry)
    })
  }

  /** The version of a file that programs last read or wrote, if the volume has another by now. */
  private async outdatedReadOf({ type, path, lastSeenVersion }: Inode): Promise<string | undefined> {
    if (type !== 'file' || lastSeenVersion === undefined) return undefined
    return (await this.remote.call('stat', { path }))?.version === lastSeenVersion ? undefined : lastSeenVersion
  }

  private async keepAsCopy({ path, stored }: Inode, original: string): Promise<void> {
    const to = conflictPath(original, Date.now(), stored!.version)
    await this.remote.call('rename', { path, to, replaces: null }).catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT')) throw error
    })
  }

  private async ask(parent: Inode, name: string, toRead = false): Promise<Inode | undefined> {
    const askedAtMs = performance.now()
    const path = parent.pathOf(name)
    const entry = await (toRead ? this.remote.statToRead(path) : this.remote.call('stat', { path }))
    return this.tree.learn(parent, name, entry, askedAtMs)
  }

  private make(parent: Inode, name: string, make: (path: string) => Promise<MountEntry>): Promise<Inode> {
    return this.lock.alone(async () => {
      const entry = await make(present(parent).pathOf(name))
      return this.tree.add(parent, name, entry.type, storedIn(entry))
    })
  }

  private async sendWithin(top: Inode, send: (inode: Inode) => Promise<void>): Promise<void> {
    const inodes = this.sender.unsent.filter((inode) => inode.isWithin(top))
    await new PQueue({ concurrency: SENDS_AT_ONCE }).addAll(inodes.map((inode) => () => send(inode)))
  }
}

/** For how much longer the inode may be shown without asking the volume. */
export function freshMsOf({ checkedAtMs }: Inode): number {
  return Math.max(0, checkedAtMs + FRESH_MS - performance.now())
}

/** Fails if the folder has lost its name. At ESTALE the kernel looks up the whole path again, and repeats the call. */
export function present(folder: Inode): Inode {
  if (folder.gone !== undefined) throw new ErrnoError(folder.gone === 'removed' ? 'ENOENT' : 'ESTALE')
  return folder
}

/**
 * An editor may save by renaming the file, writing a new one in its place, and removing the renamed one. If another
 * writer changed the file after the editor read it, that removal would discard a version that nobody here has read. In
 * that case this gives the saved file's path, and the caller keeps the version as a conflict copy of it.
 */
function pathSavedOver(inode: Inode): string | undefined {
  const { movedUnread: from, lastSeenVersion } = inode
  if (from === undefined || from.lastSeenVersion !== lastSeenVersion) return undefined
  const successor = from.parent.children!.get(from.name)
  return successor?.type === 'file' && successor !== inode ? successor.path : undefined
}

function childOf(parent: Inode, name: string): Inode {
  const child = present(parent).children!.get(name)
  if (child === undefined) throw new ErrnoError('ESTALE')
  return child
}
