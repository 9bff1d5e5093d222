import { constants } from 'node:fs'
import type { Attributes } from '../gateways/mount/protocol.ts'
import { ErrnoError } from './errno-error.ts'
import type { InodeTree } from './inode-tree.ts'
import type { Inode } from './inode.ts'
import { PIECES } from './limits.ts'
import { present, type NameCalls } from './name-calls.ts'
import type { Outbox } from './outbox.ts'
import type { ReadCache } from './read-cache.ts'
import type { Sender } from './sender.ts'
import { UnsentFile } from './unsent-file.ts'

export interface OpenHandle {
  inode: Inode
  writes: boolean
}

type Changes = Attributes & { size?: number | undefined }

/** The calls on the content of files. A changed file is sent when its last writer closes it, or at `fsync`. */
export class FileCalls {
  /** The process whose open has just failed with ESTALE, by each inode on which the kernel may repeat it. */
  private readonly retriedBy = new WeakMap<Inode, number>()

  constructor(
    private readonly tree: InodeTree,
    private readonly names: NameCalls,
    private readonly sender: Sender,
    private readonly outbox: Outbox,
    private readonly cache: ReadCache,
  ) {}

  async create(parent: Inode, name: string, mode: number): Promise<OpenHandle> {
    await this.sender.makeRoom()
    present(parent)
    const draft = new UnsentFile(this.outbox, mode, Date.now(), null)
    const inode = this.tree.add(parent, name, 'file')
    inode.draft = draft
    inode.handles = inode.writers = 1
    this.sender.drafted.add(inode)
    return { inode, writes: true }
  }

  async open(inode: Inode, flags: number, pid: number): Promise<OpenHandle> {
    const writes = (flags & (constants.O_WRONLY | constants.O_RDWR)) !== 0
    const empties = (flags & constants.O_TRUNC) !== 0
    if (writes) await this.sender.makeRoom()
    await this.requireCurrent(inode, pid, !empties)
    // A removed file can still be opened through a descriptor that a program has of it.
    if (inode.gone !== undefined && (inode.handles === 0 || (writes && inode.gone === 'outdated')))
      throw new ErrnoError('ESTALE')
    const file = { inode, writes }
    inode.handles++
    if (writes) inode.writers++
    try {
      if (empties) await this.amend(inode, { size: 0 })
      // Reading an empty file takes no further call.
      else if (inode.facts.size === 0) inode.lastSeenVersion = inode.stored?.version
      return file
    } catch (error) {
      await this.release(file)
      throw error
    }
  }

  async read({ inode }: OpenHandle, offset: number, length: number): Promise<Buffer> {
    const drafted = await inode.queue.run(() => inode.draft?.read(offset, length))
    if (drafted !== undefined) return drafted
    inode.lastSeenVersion = inode.stored!.version
    return this.cache.read({ ...inode.stored!, path: inode.path }, offset, length)
  }

  write({ inode }: OpenHandle, offset: number, bytes: Uint8Array): Promise<number> {
    return inode.queue.run(async () => (await this.draftOf(inode)).write(offset, bytes))
  }

  /** Sets the size, mode or time of anything. */
  amend(inode: Inode, changes: Changes): Promise<void> {
    return inode.queue.run(() => {
      const isOnlyHere = inode.draft !== undefined && (inode.draft.isUnsent || inode.gone === 'removed')
      return changes.size !== undefined || isOnlyHere
        ? this.amendDraft(inode, changes)
        : this.amendStored(inode, changes)
    })
  }

  /** Returns once the ring has the file as it is now. */
  async sync({ inode }: OpenHandle): Promise<void> {
    await inode.queue.run(() => this.finish(inode))
    await this.sender.store(inode)
  }

  async release({ inode, writes }: OpenHandle): Promise<void> {
    await inode.queue.run(() => {
      inode.handles--
      if (writes) inode.writers--
      if (inode.writers === 0) this.finish(inode)
    })
    this.sender.dropIfDone(inode)
  }

  private async amendDraft(inode: Inode, { size, mode, mtimeMs }: Changes): Promise<void> {
    if (inode.gone === 'outdated') throw new ErrnoError('ESTALE')
    // Counting as a writer keeps another's version from taking the file's place while its content is fetched.
    inode.writers++
    try {
      const draft = await this.draftOf(inode, size)
      if (size !== undefined) await draft.truncate(size)
      draft.mode = mode ?? draft.mode
      draft.mtimeMs = mtimeMs ?? draft.mtimeMs
      draft.isChanged = true
    } finally {
      inode.writers--
    }
    if (inode.writers === 0) this.finish(inode)
  }

  private async amendStored(inode: Inode, changes: Attributes): Promise<void> {
    await this.names.amend(inode, changes)
    // A file that is still open keeps the draft that it was stored from.
    const { draft, stored } = inode
    if (draft === undefined) return
    draft.replaces = stored!.version
    draft.mode = stored!.mode
    draft.mtimeMs = stored!.mtimeMs
  }

  private finish(inode: Inode): void {
    if (inode.draft?.isChanged !== true || inode.gone !== undefined) return
    inode.draft.takeSnapshot()
    this.sender.later(inode)
  }

  /**
   * Fails with ESTALE if another writer has replaced or removed the file. The kernel then looks up the path again, and
   * repeats the open, but only once. So that second try is not checked, or a busy writer could fail it too.
   */
  private async requireCurrent(inode: Inode, pid: number, toRead: boolean): Promise<void> {
    if (this.retriedBy.get(inode) === pid) return void this.retriedBy.delete(inode)
    if (inode.isBusy || inode.gone === 'removed') return
    const current = await this.names.recheck(inode, toRead)
    if (current === inode) return
    if (current !== undefined) this.retriedBy.set(current, pid)
    // A path in /proc/PID/fd leads to the same inode again.
    this.retriedBy.set(inode, pid)
    throw new ErrnoError('ESTALE')
  }

  /** Begins a draft, if need be, with the first `keptBytes` of the stored content. */
  private async draftOf(inode: Inode, keptBytes = Infinity): Promise<UnsentFile> {
    if (inode.draft !== undefined) return inode.draft
    const stored = inode.stored!
    const size = Math.min(stored.size, keptBytes)
    // A change in place builds on the stored version, even if no program has read that.
    const draft = new UnsentFile(
      this.outbox,
      stored.mode,
      stored.mtimeMs,
      keptBytes > 0 ? stored.version : inode.replaceable,
    )
    try {
      while (draft.size < size) {
        const length = Math.min(PIECES.bytes, size - draft.size)
        await draft.write(draft.size, await this.cache.read({ ...stored, path: inode.path }, draft.size, length))
      }
    } catch (error) {
      draft.close()
      throw error
    }
    this.sender.drafted.add(inode)
    inode.draft = draft
    return draft
  }
}
