import { X509Certificate } from 'node:crypto'
import { createSecureContext } from 'node:tls'
import type { Multiaddr } from '@multiformats/multiaddr'
import { WebSocketsSecure } from '@multiformats/multiaddr-matcher'
import { InvalidInputError, messageOf } from '../errors.ts'

/** A certificate chain and its private key, as PEM. */
export interface Certificate {
  cert: string
  key: string
}

/** Refuses a certificate that no browser would get to see or accept, and a secure listener without one. */
export function checkCertificate(tls: Certificate | undefined, listen: Multiaddr[] | undefined): void {
  const secure = listen?.find((address) => WebSocketsSecure.exactMatch(address))
  if (tls === undefined) {
    if (secure === undefined) return
    throw new InvalidInputError(
      `Listening on ${secure.toString()} takes a certificate. Give one with the option "tls", ` +
        'or listen on /ws behind a reverse proxy and give its address with the option "announce".',
    )
  }
  if (listen !== undefined && secure === undefined) {
    throw new InvalidInputError(
      'No listener uses the certificate. Add an address such as /ip4/0.0.0.0/tcp/4738/tls/ws to the option "listen".',
    )
  }
  let expiry: Date
  try {
    if (!tls.cert || !tls.key) throw new Error('one of the two is missing')
    createSecureContext({ cert: tls.cert, key: tls.key })
    expiry = new X509Certificate(tls.cert).validToDate
  } catch (error) {
    throw new InvalidInputError(
      `The certificate and key cannot be used (${messageOf(error)}). Give the certificate chain and its own private key, both as PEM.`,
    )
  }
  if (expiry.getTime() < Date.now()) {
    throw new InvalidInputError(`The certificate expired at ${expiry.toISOString()}. Renew it.`)
  }
}
