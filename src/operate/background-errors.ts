import { messageOf } from '../errors.ts'
import { MINUTE_MS } from '../limits.ts'
import type { Clock } from '../time/clock.ts'

/**
 * A fault that recurs every second must not fill the log. In one period, each message is logged only once, and at most
 * `lines` are logged in all.
 */
const LOG_LIMIT = { periodMs: 10 * MINUTE_MS, lines: 10 }
const MAX_MESSAGE_LENGTH = 300

/**
 * Calls fail in these ways whenever a host is down, busy or full, or an invite has been revoked. The work is tried again,
 * and the health reports name the cause, so logging each would only bury the errors that nothing else shows.
 */
const ORDINARY = new Set([
  'UnreachableError',
  'UnavailableError',
  'BusyError',
  'BehindError',
  'QuotaExceededError',
  'NotAuthorizedError',
  'AbortError',
])

/** Counts and logs the errors that no caller is waiting for. */
export class BackgroundErrors {
  count = 0
  last: string | undefined
  private period = { endsAt: -Infinity, logged: new Set<string>(), heldBack: 0 }

  constructor(
    private readonly clock: Clock,
    private readonly say: (message: string) => void,
  ) {}

  note(error: unknown): void {
    if (error instanceof Error && ORDINARY.has(error.name)) return
    const message = messageOf(error).replaceAll(/\s+/g, ' ').slice(0, MAX_MESSAGE_LENGTH)
    this.count++
    this.last = message
    if (this.clock.now() >= this.period.endsAt)
      this.period = { ...this.period, endsAt: this.clock.now() + LOG_LIMIT.periodMs, logged: new Set() }
    const { period } = this
    if (period.logged.has(message) || period.logged.size >= LOG_LIMIT.lines) {
      period.heldBack++
      return
    }
    const others = period.heldBack === 0 ? '' : ` (${period.heldBack} more since the last such line)`
    period.logged.add(message)
    period.heldBack = 0
    this.say(`Background work failed${others}: ${message}`)
  }
}
