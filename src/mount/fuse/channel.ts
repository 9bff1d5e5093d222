import { closeSync, readSync, writevSync } from 'node:fs'
import { constants } from 'node:os'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { codeOf, messageOf } from '../../errors.ts'
import { hasCode } from '../../system-errors.ts'
import { ErrnoError } from '../errno-error.ts'
import type { Warn } from '../warnings.ts'
import { outHeader, FuseRequest, REQUEST_BYTES, type FuseOperation } from './messages.ts'
import type { Syscalls } from './syscalls.ts'

/** How soon the channel notices that it is to close. */
const POLL_MS = 200
/** Requests that are taken before the node's answers get a turn. */
const BURST = 64
const NOTHING = Buffer.alloc(0)
/** The kernel expects no reply to these. */
const UNANSWERED: (FuseOperation | undefined)[] = ['forget', 'batchForget']
/** Codes that tell a program too little, so that the cause is printed too. */
const VAGUE = ['EIO', 'ENOSPC', 'EFBIG', 'EACCES']

export type Handlers = Record<FuseOperation, (request: FuseRequest) => Buffer | void | Promise<Buffer | void>>

/** Reads the kernel's requests for one mount, and writes the replies. The kernel bounds how many are under way. */
export class Channel {
  /** Resolves when the folder has been unmounted, or the channel closed. */
  readonly ended: Promise<void>
  private readonly underWay = new Set<Promise<void>>()
  private isOpen = true

  constructor(
    private readonly syscalls: Syscalls,
    private readonly fd: number,
    private readonly handlers: Handlers,
    private readonly warn: Warn,
  ) {
    this.ended = this.listen().finally(() => {
      this.isOpen = false
      closeSync(fd)
    })
  }

  /** Programs that still use the folder get errors from now on. */
  async close(): Promise<void> {
    this.isOpen = false
    await this.ended
  }

  async untilIdle(): Promise<void> {
    await Promise.all(this.underWay)
  }

  private async listen(): Promise<void> {
    const bytes = Buffer.allocUnsafe(REQUEST_BYTES)
    for (let count = 1; this.isOpen; count++) {
      try {
        const served = this.serve(new FuseRequest(bytes.subarray(0, readSync(this.fd, bytes))))
        this.underWay.add(served)
        void served.then(() => this.underWay.delete(served))
        await (count % BURST === 0 ? nextTurn() : undefined)
      } catch (error) {
        if (hasCode(error, 'ENODEV', 'ECONNABORTED')) return
        // ENOENT is a request that was interrupted as it was read.
        if (!hasCode(error, 'EAGAIN', 'EINTR', 'ENOENT')) throw error
        await this.syscalls.untilReadable(this.fd, POLL_MS)
      }
    }
  }

  private async serve(request: FuseRequest): Promise<void> {
    const { operation } = request
    try {
      // At ENOSYS the kernel stops asking, and does without: it keeps locks by itself, and has no extended attributes.
      if (operation === undefined) throw new ErrnoError('ENOSYS')
      const body = await this.handlers[operation](request)
      if (!UNANSWERED.includes(operation)) this.reply(request, 0, body ?? NOTHING)
    } catch (error) {
      this.reply(request, errnoOf(error, this.warn), NOTHING)
    }
  }

  private reply({ unique }: FuseRequest, errno: number, body: Buffer): void {
    try {
      if (this.isOpen) writevSync(this.fd, [outHeader(unique, errno, body), body])
    } catch (error) {
      // The program has been killed, or the folder unmounted.
      if (!hasCode(error, 'ENOENT', 'ENODEV')) this.warn(`The kernel refused a reply: ${messageOf(error)}`)
    }
  }
}

/** Only a refusal is passed on as it is. An ENOENT from the outbox, say, must not make a file seem absent. */
function errnoOf(error: unknown, warn: Warn): number {
  const isMeant = error instanceof ErrnoError || hasCode(error, 'ENOSPC', 'EDQUOT', 'EFBIG', 'ENAMETOOLONG')
  const code = isMeant ? codeOf(error)! : 'EIO'
  if (VAGUE.includes(code)) warn(messageOf(error))
  return (constants.errno as Record<string, number>)[code] ?? constants.errno.EIO
}
