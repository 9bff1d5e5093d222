import type { Clock } from '../../time/clock.ts'
import type { Focus } from '../focus.ts'
import type { Report } from '../report.ts'
import { RETRY_MS } from './limits.ts'

interface Failure {
  message: string
  /** Hosts are away, so waiting may mend it. */
  passing: boolean
  tries: number
}

/** The paths that have not gone through. They are tried again, ever more slowly, and hold up no other. */
export class Failures {
  readonly byPath = new Map<string, Failure>()
  retryAt = Infinity
  private retryMs = RETRY_MS.first

  constructor(private readonly clock: Clock) {}

  /** Whether each has failed twice, and for a cause that the user has to mend. */
  get areLasting(): boolean {
    return [...this.byPath.values()].every(({ passing, tries }) => !passing && tries > 1)
  }

  /** Puts them in the focus if their time has come, and says whether it had. */
  takeInto(focus: Focus): boolean {
    if (this.clock.now() < this.retryAt) return false
    for (const path of this.byPath.keys()) focus.add(path, true)
    this.retryAt = Infinity
    this.retryMs = Math.min(2 * this.retryMs, RETRY_MS.slowest)
    return true
  }

  retrySoon(): void {
    this.retryMs = RETRY_MS.first
    if (this.byPath.size > 0) this.retryAt = this.clock.now()
  }

  /** Takes in the outcome of a round, and returns the messages that are new. One with no push mends nothing. */
  note(failed: Report['failed'], compared: Focus | undefined): string[] {
    const before = new Map(this.byPath)
    for (const path of before.keys()) if (compared?.has(path) === true) this.byPath.delete(path)
    // A push names the cause, where the pull after it can only say that it could not go on.
    for (const { path, message, kind } of failed.toReversed())
      this.byPath.set(path, { message, passing: kind === 'unavailable', tries: (before.get(path)?.tries ?? 0) + 1 })
    if ([...this.byPath.values()].some(({ tries }) => tries === 1)) this.retryMs = RETRY_MS.first
    this.retryAt = this.byPath.size === 0 ? Infinity : Math.min(this.retryAt, this.clock.now() + this.retryMs)
    // Most failures are races with the user, which the second try does not meet.
    return [...this.byPath].flatMap(([path, { message, tries }]) =>
      tries === 2 && before.get(path)?.tries === 1 ? message : [],
    )
  }
}
