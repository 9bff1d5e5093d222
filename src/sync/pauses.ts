import type { SyncParts } from './api.ts'
import { TURN_MS } from './limits.ts'

/** Calls to the disk do not wait, so a long run of them has to stop now and then for a signal to be noticed. */
export class Pauses {
  private takenAt: number

  constructor(private readonly parts: Pick<SyncParts, 'clock' | 'signal'>) {
    this.takenAt = parts.clock.now()
  }

  get isDue(): boolean {
    return this.parts.clock.now() - this.takenAt >= TURN_MS
  }

  async giveWay(): Promise<void> {
    const { clock, signal } = this.parts
    await new Promise<void>((resolve) => clock.after(0, resolve))
    signal.throwIfAborted()
    this.takenAt = clock.now()
  }
}
