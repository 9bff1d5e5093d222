import QuickLRU from 'quick-lru'
import type { Exchange } from '../web/exchange.ts'
import { HttpError } from '../web/http-error.ts'
import { isLoopback } from '../web/loopback.ts'
import { newSecret } from '../web/secrets.ts'
import { SESSIONS } from './limits.ts'
import { LoginCodes } from './login-codes.ts'

/**
 * Checks the dashboard's login. A tab trades a one-time login code for a session, and sends that with every call. A
 * cookie would also be sent to every other port of this machine, so the session travels in a header.
 */
export class Logins {
  private readonly codes: LoginCodes
  private readonly sessions = new QuickLRU<string, true>({
    maxSize: SESSIONS.count,
    maxAge: SESSIONS.idleMs,
  })

  constructor(token: string) {
    this.codes = new LoginCodes(token)
  }

  openSession(exchange: Exchange): string {
    if (!this.codes.take(bearerOf(exchange)))
      throw new HttpError(401, 'This link has been used, has expired, or is not for this node.')
    const session = newSecret()
    this.sessions.set(session, true)
    return session
  }

  requireSession(exchange: Exchange): void {
    if (this.sessions.get(bearerOf(exchange)) === undefined)
      throw new HttpError(401, 'This session has ended, as it does when the node restarts.')
    // Its idle time starts again.
    this.sessions.set(bearerOf(exchange), true)
  }
}

/**
 * Refuses requests from other sites. The browser may be at the far end of an ssh tunnel, so any loopback port will do.
 */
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
