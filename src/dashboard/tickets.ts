import { createHmac, randomBytes } from 'node:crypto'
import { secretsMatch } from '../web/secrets.ts'
import { MAX_SPENT_TICKETS } from './limits.ts'

/** Lets one tab in. It follows from the control token and tells nothing of it, so it can be in a URL. */
export function newTicket(token: string, lifeMs: number): string {
  return signed(token, Date.now() + lifeMs, randomBytes(9).toString('base64url'))
}

/** Takes each ticket once. */
export class TicketBooth {
  private readonly token: string
  /** With when each expires. */
  private readonly spent = new Map<string, number>()

  constructor(token: string) {
    this.token = token
  }

  take(ticket: string): boolean {
    const now = Date.now()
    for (const [spent, expiresAtMs] of this.spent) if (expiresAtMs <= now) this.spent.delete(spent)
    const [expiry = '', nonce = ''] = ticket.split('.')
    const expiresAtMs = parseInt(expiry, 36)
    const good = expiresAtMs > now && secretsMatch(ticket, signed(this.token, expiresAtMs, nonce))
    if (!good || this.spent.has(ticket) || this.spent.size >= MAX_SPENT_TICKETS) return false
    this.spent.set(ticket, expiresAtMs)
    return true
  }
}

function signed(token: string, expiresAtMs: number, nonce: string): string {
  const terms = `${expiresAtMs.toString(36)}.${nonce}`
  const proof = createHmac('sha256', token).update(`dashboard ticket ${terms}`).digest()
  return `${terms}.${proof.subarray(0, 16).toString('hex')}`
}
