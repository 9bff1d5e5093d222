import { closeSync, ftruncateSync, readSync, writeSync } from 'node:fs'
import { SerialQueue } from './locks.ts'
import type { ContentFile, Outbox } from './outbox.ts'

/** A file as it was when it was closed: the first `size` bytes of `content`, which nothing changes any more. */
export interface FileSnapshot {
  content: ContentFile
  size: number
  mode: number
  mtimeMs: number
}

/**
 * The content of a file that has been changed through the mount. Only snapshots of it are sent, so the volume never
 * gets a file that a program is half way through. Its calls must not overlap.
 */
export class UnsentFile {
  size = 0
  /** It has changed since its last snapshot. */
  isChanged = true
  /** The newest snapshot, until the outbox has a record of it. */
  waiting: FileSnapshot | undefined
  /** The snapshot that the outbox has a record of, until the volume has it. */
  recorded: FileSnapshot | undefined
  /** The last snapshot whose sending failed. The volume may have stored it all the same. */
  unconfirmed: FileSnapshot | undefined
  readonly recording = new SerialQueue()
  readonly sending = new SerialQueue()
  private content: ContentFile
  /** How much of the content belongs to snapshots too. Adding to its end leaves them whole, and needs no copy. */
  private sharedBytes = 0

  constructor(
    private readonly outbox: Outbox,
    public mode: number,
    public mtimeMs: number,
    /** The version in the volume that it is based on. */
    public replaces: string | null,
  ) {
    this.content = outbox.newContent()
  }

  get isUnsent(): boolean {
    return this.isChanged || this.waiting !== undefined || this.recorded !== undefined
  }

  read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.size - offset)))
    const count = this.withFile((fd) => readSync(fd, bytes, 0, bytes.length, offset))
    if (count < bytes.length) throw new Error(`${this.content.path} has been cut short.`)
    return bytes
  }

  /** Gives how many bytes were written, which is fewer than all if the disk fills. */
  async write(offset: number, bytes: Uint8Array): Promise<number> {
    await this.ownFrom(offset)
    const count = this.withFile((fd) => writeSync(fd, bytes, 0, bytes.length, offset))
    this.size = Math.max(this.size, offset + count)
    this.mtimeMs = Date.now()
    this.isChanged = true
    return count
  }

  async truncate(size: number): Promise<void> {
    await this.ownFrom(size, size > 0)
    this.withFile((fd) => ftruncateSync(fd, size))
    this.size = size
    this.mtimeMs = Date.now()
    this.isChanged = true
  }

  takeSnapshot(): void {
    if (!this.isChanged) return
    const { size, mode, mtimeMs } = this
    this.waiting?.content.release()
    this.waiting = { content: this.content.retain(), size, mode, mtimeMs }
    this.sharedBytes = size
    this.isChanged = false
  }

  close(): void {
    this.waiting?.content.release()
    this.content.release()
    this.waiting = undefined
    this.isChanged = false
  }

  /** Makes it safe to change the bytes from an offset on. */
  private async ownFrom(offset: number, keepsBytes = true): Promise<void> {
    if (offset >= this.sharedBytes) return
    if (this.content.isShared) {
      const copy = this.outbox.newContent()
      try {
        if (keepsBytes) await this.content.copyTo(copy)
      } catch (error) {
        copy.release()
        throw error
      }
      this.content.release()
      this.content = copy
    }
    this.sharedBytes = 0
  }

  /** These calls only reach the page cache, and so cost less than a trip to the thread pool. */
  private withFile<T>(use: (fd: number) => T): T {
    const fd = this.content.open()
    try {
      return use(fd)
    } finally {
      closeSync(fd)
    }
  }
}
