// Lets the callers of one table go one at a time. Otherwise all would run on the same value, all but one would have to
// run again, and a caller on a slow link would never win. It decides nothing: a swap is judged by its stamp alone.

import { BusyError } from '../net/rpc.ts'
import { Bell } from '../time/bell.ts'
import type { Clock } from '../time/clock.ts'
import { MAX_TURN_MS, MAX_TURNS, TURN_LEASE_MS } from './limits.ts'

export class Turns {
  /** In order of arrival, each with the time at which its caller is taken to have gone. */
  private readonly tickets = new Map<string, { goneAt: number; beganAt?: number }>()
  private readonly changed: Bell

  constructor(private readonly clock: Clock) {
    this.changed = new Bell(clock)
  }

  /** Joins the queue or stays in it, and says whether the ticket's turn has come by that time. */
  async wait(ticket: string, leaseMs: number, until: number): Promise<boolean> {
    const { clock, tickets } = this
    if (!tickets.has(ticket)) {
      if (tickets.size >= MAX_TURNS) throw new BusyError(`${MAX_TURNS} nodes are waiting for a turn at this table.`)
      tickets.set(ticket, { goneAt: 0 })
    }
    this.keep(ticket, leaseMs, until)
    for (;;) {
      const first = this.first()
      if (first?.ticket === ticket) return this.keep(ticket, leaseMs)
      if (first === undefined || clock.now() >= until) return false
      await this.changed.wait(Math.min(until, first.endsAt) - clock.now())
    }
  }

  /** Renews a ticket's lease. Says whether it still has a place. */
  keep(ticket: string, leaseMs: number, from = this.clock.now()): boolean {
    const place = this.tickets.get(ticket)
    if (place !== undefined) place.goneAt = from + Math.min(Math.max(leaseMs, TURN_LEASE_MS.least), TURN_LEASE_MS.most)
    return place !== undefined
  }

  end(ticket: string): void {
    if (this.tickets.delete(ticket)) this.changed.ring()
  }

  private first(): { ticket: string; endsAt: number } | undefined {
    const now = this.clock.now()
    for (const [ticket, place] of this.tickets) {
      const endsAt = Math.min(place.goneAt, (place.beganAt ??= now) + MAX_TURN_MS)
      if (endsAt > now) return { ticket, endsAt }
      this.end(ticket)
    }
    return undefined
  }
}
