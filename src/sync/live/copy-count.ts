import { Routine } from '../../time/routine.ts'
import { LAST_SENT } from '../limits.ts'
import type { Report } from '../report.ts'
import type { LiveParts } from './api.ts'
import { MAX_RECOUNTED_BYTES, RETRY_MS } from './limits.ts'
import type { VolumeLink } from './volume-link.ts'

/** How many copies a folder's last changes have. A receipt says how many there were at first, and repair makes more. */
export class CopyCount {
  copies: number | undefined
  isShort = false
  private paths: string[] = []
  private pushes = 0
  private retryMs = RETRY_MS.first
  private readonly routine: Routine

  constructor(
    private readonly parts: LiveParts,
    private readonly link: VolumeLink,
    private readonly signal: AbortSignal,
  ) {
    // A count that fails leaves the last one standing, and is tried again.
    const surroundings = { clock: parts.clock, onError: () => undefined }
    this.routine = new Routine(surroundings, { everyMs: RETRY_MS.slowest, gatherMs: 0, run: () => this.count() })
    signal.addEventListener('abort', () => this.routine.stop())
  }

  start(): void {
    this.routine.start(RETRY_MS.first)
  }

  notePush({ receipt, lastSent, bytes }: Report): void {
    if (receipt === null) return
    this.pushes++
    // What was short of copies stays in the count until it has them.
    this.paths = [...new Set([...(this.isShort ? this.paths : []), ...lastSent])].slice(-4 * LAST_SENT)
    this.copies = Math.min(receipt.copies, this.isShort ? this.copies! : Infinity)
    this.isShort ||= receipt.degraded || receipt.copies < 2
    if (bytes > MAX_RECOUNTED_BYTES && !this.isShort) this.paths = []
    this.countSoon()
  }

  /** Call it when hosts may have come back. */
  countSoon(): void {
    this.retryMs = RETRY_MS.first
    this.routine.wake(this.retryMs)
  }

  private async count(): Promise<void> {
    const { parts, signal, pushes } = this
    const only = this.link.stale ? [] : this.paths
    const { minCopies } = await (await this.link.open(true)).check({ only, signal })
    const wanted = await parts.wantedCopies(signal)
    if (pushes !== this.pushes) return
    // While hosts are away, large files are not read again and again, so the count cannot rise.
    this.copies = this.link.stale ? Math.min(minCopies, this.copies ?? Infinity) : minCopies
    this.isShort = this.copies < wanted
    if (!this.isShort) return void (this.paths = [])
    this.routine.wake((this.retryMs = Math.min(2 * this.retryMs, RETRY_MS.slowest)))
  }
}
