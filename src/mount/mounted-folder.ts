import { FileCalls } from './file-calls.ts'
import { Channel } from './fuse/channel.ts'
import { operationsOf, type Operations } from './fuse/operations.ts'
import type { Syscalls } from './fuse/syscalls.ts'
import { InodeTree } from './inode-tree.ts'
import { SharedLock } from './locks.ts'
import { NameCalls } from './name-calls.ts'
import type { Outbox } from './outbox.ts'
import { ReadCache } from './read-cache.ts'
import { Sender } from './sender.ts'
import type { VolumeClient } from './volume-client.ts'
import type { Warn } from './warnings.ts'

export interface MountPlan {
  syscalls: Syscalls
  remote: VolumeClient
  outbox: Outbox
  dir: string
  writable: boolean
  createdAtMs: number
  warn: Warn
}

/** A volume that is mounted on a folder. Making one mounts it. */
export class MountedFolder {
  /** Resolves when the folder has been unmounted. */
  readonly unmounted: Promise<void>
  private readonly remote: VolumeClient
  private readonly sender: Sender
  private readonly channel: Channel
  private isClosing = false

  constructor({ syscalls, remote, outbox, dir, writable, createdAtMs, warn }: MountPlan) {
    const [tree, lock] = [new InodeTree(createdAtMs), new SharedLock()]
    const sender = new Sender(remote, outbox, lock, warn)
    const names = new NameCalls(tree, remote, sender, lock)
    const files = new FileCalls(tree, names, sender, outbox, new ReadCache(remote))
    const operations = operationsOf({ tree, names, files, outboxDir: outbox.folder.fdPath, warn })
    const fd = syscalls.mount(dir, ['fsname=ringstore', 'subtype=ringstore', writable ? 'rw' : 'ro'])
    this.remote = remote
    this.sender = sender
    this.channel = new Channel(syscalls, fd, operations.handlers, warn)
    this.unmounted = this.untilUnmounted(operations)
  }

  /** The paths of the files that have changes which the volume lacks, whether they are open or closed. */
  get unsent(): string[] {
    return this.sender.unsent.map(({ path }) => path)
  }

  /** Stops serving, and leaves what is unsent in the outbox. */
  async close(): Promise<void> {
    this.isClosing = true
    await this.channel.close().catch(() => {})
    this.remote.close()
    await this.channel.untilIdle()
    await this.sender.stop()
  }

  private async untilUnmounted(operations: Operations): Promise<void> {
    await this.channel.ended
    await this.channel.untilIdle()
    if (!this.isClosing) await operations.releaseClosed()
  }
}
