// Signatures expire by the ring's time, so a gateway whose own clock is wrong neither refuses good requests nor honours
// URLs that have ended.

import type { Ringstore } from '../../index.ts'
import { SECOND_MS } from '../../limits.ts'
import { S3 } from '../limits.ts'
import { S3Error } from './errors.ts'

/** Gives the ring's time. A status is too much work for every request, so one serves for a second. */
export function cachedRingTime(node: () => Ringstore): () => Promise<number> {
  let last = { atMs: -Infinity, ringMs: 0 }
  return async () => {
    if (performance.now() - last.atMs > SECOND_MS) {
      const { clockOffsetMs } = await node().status()
      last = { atMs: performance.now(), ringMs: Date.now() - clockOffsetMs }
    }
    return Math.floor(last.ringMs + performance.now() - last.atMs)
  }
}

/** A client on the gateway's own machine shares its clock, so that time will do too. Only a URL has a lifetime. */
export function checkSigningTime(signedAtMs: number, nowMs: number, lifetimeMs?: number): void {
  if (Number.isNaN(signedAtMs)) throw new S3Error('AccessDenied', 'The request needs a valid X-Amz-Date or Date.')
  if (lifetimeMs !== undefined) checkNotExpired(signedAtMs + lifetimeMs, nowMs)
  const isRecent = (byMs: number): boolean =>
    signedAtMs <= byMs + S3.clockSkewMs && byMs <= signedAtMs + (lifetimeMs ?? S3.clockSkewMs)
  if (isRecent(nowMs) || isRecent(Date.now())) return
  throw new S3Error(
    'RequestTimeTooSkewed',
    `The request's time, ${shown(signedAtMs)}, is over ${S3.clockSkewMs / 60_000} minutes from the ring's, ${shown(nowMs)}.`,
  )
}

/** Clients match the first words. */
export function checkNotExpired(endMs: number, nowMs: number): void {
  if (endMs < nowMs)
    throw new S3Error('AccessDenied', `Request has expired at ${shown(endMs)}. The ring's time is ${shown(nowMs)}.`)
}

function shown(ms: number): string {
  return new Date(ms).toISOString()
}
