import type { SyncParts } from './api.ts'
import { MAX_BLOCKING_MS } from './limits.ts'

/**
 * Calls to the disk are synchronous, so a long run of them blocks the event loop, and Ctrl-C would go unnoticed. Such a
 * loop asks `isDue` as it goes, and yields when that is true.
 */
export class Yielder {
  private yieldedAt: number

  constructor(private readonly parts: Pick<SyncParts, 'clock' | 'signal'>) {
    this.yieldedAt = parts.clock.now()
  }

  get isDue(): boolean {
    return this.parts.clock.now() - this.yieldedAt >= MAX_BLOCKING_MS
  }

  async yieldNow(): Promise<void> {
    const { clock, signal } = this.parts
    await new Promise<void>((resolve) => clock.after(0, resolve))
    signal.throwIfAborted()
    this.yieldedAt = clock.now()
  }
}
