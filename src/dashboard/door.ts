import { LRUCache } from 'lru-cache'
import type { Exchange } from '../web/exchange.ts'
import { HttpError } from '../web/failure.ts'
import { isLoopback } from '../web/loopback.ts'
import { newSecret } from '../web/secrets.ts'
import { SESSIONS } from './limits.ts'
import { TicketBooth } from './tickets.ts'

/** Who may use the dashboard. A session travels in a header, since a cookie would also go to every other local port. */
export class Door {
  private readonly booth: TicketBooth
  private readonly sessions = new LRUCache<string, true>({
    max: SESSIONS.count,
    ttl: SESSIONS.idleMs,
    updateAgeOnGet: true,
  })

  constructor(token: string) {
    this.booth = new TicketBooth(token)
  }

  openSession(exchange: Exchange): string {
    if (!this.booth.take(bearerOf(exchange)))
      throw new HttpError(401, 'This link has been used, has expired, or is not for this node.')
    const session = newSecret()
    this.sessions.set(session, true)
    return session
  }

  requireSession(exchange: Exchange): void {
    if (this.sessions.get(bearerOf(exchange)) === undefined)
      throw new HttpError(401, 'This session has ended, as it does when the node restarts.')
  }
}

/** Any loopback port will do, as the browser may be at the far end of a tunnel. */
export function requireOwnOrigin(exchange: Exchange): URL {
  const own = URL.parse(`http://${exchange.header('host') ?? ''}`)
  if (own === null || !isLoopback(own.hostname))
    throw new HttpError(403, 'The dashboard answers only to a loopback address.')
  if ((exchange.header('origin') ?? own.origin) !== own.origin)
    throw new HttpError(403, 'Other sites cannot use the dashboard.')
  return own
}

function bearerOf(exchange: Exchange): string {
  return /^Bearer (\S+)$/.exec(exchange.header('authorization') ?? '')?.[1] ?? ''
}
