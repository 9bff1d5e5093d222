import { jitter, type Cancel, type Clock } from './clock.ts'

export interface RoutineOptions {
  /** The mean time between runs when nothing wakes it. It may be `Infinity`. */
  everyMs: number
  /** How long a wake waits, so that a burst of them causes one run. */
  gatherMs: number
  /** Does one round. If it throws or returns `'again'`, the next comes soon, and then ever more slowly. */
  run(): Promise<'again' | void> | 'again' | void
}

export interface Surroundings {
  clock: Clock
  /** Hears of errors that no caller is waiting for. */
  onError: (error: unknown) => void
}

const FIRST_RETRY_MS = 200
const SLOWEST_RETRY_MS = 30_000

/** The one shape of background work: it runs now and then, sooner when woken, and never twice at once. */
export class Routine {
  private state: 'stopped' | 'waiting' | 'running' = 'stopped'
  /** The soonest that a wake during this run asked for. */
  private wokenInMs = Infinity
  private retryMs = FIRST_RETRY_MS
  private dueAt = Infinity
  private cancel: Cancel | undefined

  constructor(
    private readonly surroundings: Surroundings,
    private readonly options: RoutineOptions,
  ) {}

  start(delayMs = 0): void {
    this.state = 'waiting'
    this.runIn(delayMs)
  }

  wake(delayMs = this.options.gatherMs): void {
    if (this.state === 'waiting') this.runIn(delayMs)
    else this.wokenInMs = Math.min(this.wokenInMs, delayMs)
  }

  stop(): void {
    this.state = 'stopped'
    this.dueAt = Infinity
    this.cancel?.()
  }

  private runIn(delayMs: number): void {
    const { clock } = this.surroundings
    if (clock.now() + delayMs >= this.dueAt) return
    this.cancel?.()
    this.dueAt = clock.now() + delayMs
    this.cancel = clock.after(delayMs, () => void this.runOnce())
  }

  private async runOnce(): Promise<void> {
    this.state = 'running'
    this.wokenInMs = Infinity
    this.dueAt = Infinity
    let again = true
    try {
      again = (await this.options.run()) === 'again'
    } catch (error) {
      if (this.state === 'running') this.surroundings.onError(error)
    }
    if (this.state !== 'running') return
    const { everyMs } = this.options
    const quietMs = jitter(this.surroundings.clock, again ? Math.min(this.retryMs, everyMs, SLOWEST_RETRY_MS) : everyMs)
    this.retryMs = again ? this.retryMs * 2 : FIRST_RETRY_MS
    this.start(Math.min(this.wokenInMs, quietMs))
  }
}
