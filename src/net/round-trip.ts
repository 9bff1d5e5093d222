import type { Connection } from '@libp2p/interface'
import { SILENCE_MS } from '../limits.ts'

/** A protocol that nobody serves. Not every peer has ping, but every one refuses an unknown protocol in one round trip. */
const UNSERVED = '/ringstore/round-trip/1'
/** The first may queue behind identify, on a new connection. */
const SAMPLES = 2

/** The shortest of a few round trips to any libp2p peer. It fails if the peer is silent. */
export async function roundTripMs(connection: Connection, stopping: AbortSignal): Promise<number> {
  const signal = AbortSignal.any([stopping, AbortSignal.timeout(SILENCE_MS)])
  let least = Infinity
  for (let sample = 0; sample < SAMPLES; sample++) {
    const startedAt = performance.now()
    try {
      const stream = await connection.newStream(UNSERVED, { signal, runOnLimitedConnection: true })
      stream.abort(new Error('Only the round trip was wanted'))
    } catch (error) {
      if ((error as Error).name !== 'UnsupportedProtocolError') throw error
    }
    least = Math.min(least, performance.now() - startedAt)
  }
  return least
}
