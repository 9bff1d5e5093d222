// How a command and its node check each other.

import { createHmac } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { NotAuthorizedError } from '../errors.ts'
import { isLoopback } from '../web/loopback.ts'
import { secretsMatch } from '../web/secrets.ts'
import { CONTROL_FILE } from './access.ts'

/**
 * Shows that the server knows the token, without giving it away. It covers the two ends of the connection,
 * so that a stranger cannot get it from the real node and pass it on.
 */
export function proofOf(token: string, challenge: string, ends: Array<string | number | undefined>): string {
  return createHmac('sha256', token)
    .update(JSON.stringify([challenge, ...ends]))
    .digest('base64url')
}

/** A page cannot leave out `Origin` from a POST, nor choose `Host` when it has pointed its own name at loopback. */
export function refuseWebPages({ headers }: IncomingMessage): void {
  if (headers.origin !== undefined || !isLoopback(URL.parse(`http://${headers.host}`)?.hostname ?? '')) {
    throw new NotAuthorizedError('Web pages cannot use the control API, and it answers only to a loopback address.')
  }
}

export function requireToken({ headers }: IncomingMessage, token: string): void {
  if (!secretsMatch(headers.authorization, `Bearer ${token}`)) {
    throw new NotAuthorizedError(`The control API needs the token from ${CONTROL_FILE} in the node's data folder.`)
  }
}
