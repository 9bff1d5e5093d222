import type { Clock } from '../time/clock.ts'

/**
 * Keeps one step of an exchange from being tried too often. Every change in the ring starts an exchange, and a step that
 * fails may itself have made such a change.
 */
export class Backoff {
  private failed: { error: unknown; until: number; waitMs: number } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly waits: { firstMs: number; longestMs: number },
    /** Which failures are worth a wait. */
    private readonly counts: (error: unknown) => boolean = () => true,
  ) {}

  /** Runs the step, or fails as it last did if it is too soon for another try. */
  async run(step: () => Promise<void>): Promise<void> {
    const { clock, waits, failed } = this
    if (failed !== undefined && clock.now() < failed.until) throw failed.error
    try {
      await step()
      this.failed = undefined
    } catch (error) {
      const waitMs = failed === undefined ? waits.firstMs : Math.min(2 * failed.waitMs, waits.longestMs)
      if (this.counts(error)) this.failed = { error, until: clock.now() + waitMs, waitMs }
      throw error
    }
  }

  /** Lets the next try go ahead at once. */
  skipWait(): void {
    if (this.failed !== undefined) this.failed.until = -Infinity
  }
}
