import { UnavailableError } from '../../errors.ts'
import { REPAIR_BUDGET_BYTES, SECOND_MS } from '../../limits.ts'
import { sleep } from '../../time/bell.ts'
import { Budget } from '../../time/budget.ts'
import type { Parts } from '../parts.ts'

/** Small entries count as this much, which bounds how many move at once. */
const LEAST_SHARE_BYTES = REPAIR_BUDGET_BYTES / 128
/** A host is busy for this long after a user's request. */
const BUSY_MS = 100
/** While the host is busy, each entry counts this many times against the budget. Repair slows, and never stops. */
const BUSY_WEIGHT = 8
/**
 * The longest wait for bandwidth. At the lowest bandwidth allowed, a whole `REPAIR_BUDGET_BYTES` takes half of this.
 */
const MAX_WAIT_MS = 70 * SECOND_MS

/**
 * Throttles repair and sync in one direction. It keeps them within the operator's bandwidth, and slows them while
 * users' requests are coming in.
 */
export class Throttle {
  movedBytes = 0
  private readonly budget = new Budget(REPAIR_BUDGET_BYTES)
  private readonly crowded = new Budget(REPAIR_BUDGET_BYTES)
  private busyUntil = -Infinity
  /** When the bytes allowed so far will have been paid for. */
  private paidAt = -Infinity

  constructor(
    private readonly parts: Pick<Parts, 'clock' | 'stopping'>,
    private readonly bytesPerSecond: number,
  ) {}

  /** How long bytes that were asked for now would have to wait. */
  get behindMs(): number {
    return Math.max(0, this.paidAt - this.parts.clock.now())
  }

  noteUser(): void {
    this.busyUntil = this.parts.clock.now() + BUSY_MS
  }

  /**
   * Runs the work for one entry when the budget allows. On a busy host it then keeps its slot for as long again, up to
   * `BUSY_MS`.
   */
  run<T>(sizeBytes: number, work: () => Promise<T>): Promise<T> {
    const { clock } = this.parts
    const busy = (): boolean => clock.now() < this.busyUntil
    return this.budget.run(Math.max(sizeBytes, LEAST_SHARE_BYTES), async () => {
      if (!busy()) return work()
      return this.crowded.run(BUSY_WEIGHT * Math.max(sizeBytes, LEAST_SHARE_BYTES), async () => {
        const startedAt = clock.now()
        const result = await work()
        if (busy()) await sleep(clock, Math.min(clock.now() - startedAt, BUSY_MS), this.parts.stopping)
        return result
      })
    })
  }

  /** Waits until so many more bytes may cross the network. It refuses a wait that would outlast the call. */
  async allow(bytes: number): Promise<void> {
    const { clock, stopping } = this.parts
    const now = clock.now()
    const waitMs = this.behindMs
    if (waitMs > MAX_WAIT_MS) throw new UnavailableError('Repair is waiting for bandwidth.')
    this.paidAt = Math.max(this.paidAt, now) + (bytes * SECOND_MS) / this.bytesPerSecond
    if (waitMs > 0) await sleep(clock, waitMs, stopping)
    this.movedBytes += bytes
  }
}
