import { createHmac, randomBytes } from 'node:crypto'
import { secretsMatch } from '../web/secrets.ts'
import { MAX_USED_LOGIN_CODES } from './limits.ts'

/**
 * Makes the code in the link that "ringstore ui" prints. A URL ends up in a browser's history, so it must not hold the
 * control token. The code is only signed with the token, expires, and signs in one tab.
 */
export function newLoginCode(token: string, lifeMs: number): string {
  return signed(token, Date.now() + lifeMs, randomBytes(9).toString('base64url'))
}

/** Accepts each login code once. */
export class LoginCodes {
  private readonly token: string
  /** The codes that have been used, and when each expires. */
  private readonly used = new Map<string, number>()

  constructor(token: string) {
    this.token = token
  }

  take(code: string): boolean {
    const now = Date.now()
    for (const [used, expiresAtMs] of this.used) if (expiresAtMs <= now) this.used.delete(used)
    const [expiry = '', nonce = ''] = code.split('.')
    const expiresAtMs = parseInt(expiry, 36)
    const good = expiresAtMs > now && secretsMatch(code, signed(this.token, expiresAtMs, nonce))
    if (!good || this.used.has(code) || this.used.size >= MAX_USED_LOGIN_CODES) return false
    this.used.set(code, expiresAtMs)
    return true
  }
}

function signed(token: string, expiresAtMs: number, nonce: string): string {
  const terms = `${expiresAtMs.toString(36)}.${nonce}`
  const proof = createHmac('sha256', token).update(`dashboard ticket ${terms}`).digest()
  return `${terms}.${proof.subarray(0, 16).toString('hex')}`
}
