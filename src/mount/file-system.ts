import { Files } from './files.ts'
import { Channel } from './fuse/channel.ts'
import { operationsOf, type Operations } from './fuse/operations.ts'
import type { System } from './fuse/system.ts'
import { SharedLock } from './locks.ts'
import { Names } from './names.ts'
import type { Outbox } from './outbox.ts'
import { Pieces } from './pieces.ts'
import type { Remote } from './remote.ts'
import { Sender } from './sender.ts'
import { Tree } from './tree.ts'
import type { Warn } from './warnings.ts'

export interface MountPlan {
  system: System
  remote: Remote
  outbox: Outbox
  dir: string
  writable: boolean
  createdAtMs: number
  warn: Warn
}

/** A volume that is mounted on a folder. Making one mounts it. */
export class FileSystem {
  /** Resolves when the folder has been unmounted. */
  readonly unmounted: Promise<void>
  private readonly remote: Remote
  private readonly sender: Sender
  private readonly channel: Channel
  private isClosing = false

  constructor({ system, remote, outbox, dir, writable, createdAtMs, warn }: MountPlan) {
    const [tree, lock] = [new Tree(createdAtMs), new SharedLock()]
    const sender = new Sender(remote, outbox, lock, warn)
    const names = new Names(tree, remote, sender, lock)
    const files = new Files(tree, names, sender, outbox, new Pieces(remote))
    const operations = operationsOf({ tree, names, files, outboxDir: outbox.folder.held, warn })
    const fd = system.mount(dir, ['fsname=ringstore', 'subtype=ringstore', writable ? 'rw' : 'ro'])
    this.remote = remote
    this.sender = sender
    this.channel = new Channel(system, fd, operations.handlers, warn)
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
