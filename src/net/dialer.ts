import type { Connection } from '@libp2p/interface'
import type { ConnectionManager } from '@libp2p/interface-internal'
import { isLoopback } from '@libp2p/utils'
import type { Multiaddr } from '@multiformats/multiaddr'
import { TCP } from '@multiformats/multiaddr-matcher'
import { messageOf } from '../errors.ts'
import { HEAD_START_MS, SECOND_MS } from '../limits.ts'
import { Bell, sleep } from '../time/bell.ts'
import { jitter, systemClock } from '../time/clock.ts'
import { UnreachableError } from './rpc.ts'

const MAX_REDIALS = 4
/** Matched against the message, because libp2p drops the code of an error in the handshake. */
const HUNG_UP = /ECONNRESET|EPIPE|unexpected EOF|stream has been reset/i

export type Attempt = (signal: AbortSignal) => Promise<Connection>

/** Loopback goes first, as a wrong loopback address fails at once. Plain TCP is faster than WebSockets. */
function rank(address: Multiaddr): number {
  return (isLoopback(address) ? 0 : 2) + (TCP.exactMatch(address) ? 0 : 1)
}

/** Opens a new connection at whichever address answers first. libp2p would wait out each dead address in turn. */
export function dialAny(
  manager: Pick<ConnectionManager, 'openConnection'>,
  addresses: Multiaddr[],
  signal: AbortSignal,
): Promise<Connection> {
  const ranked = addresses.toSorted((a, b) => rank(a) - rank(b))
  const attempts = ranked.map(
    (address): Attempt =>
      (signal) =>
        dialWithRetries(manager, address, signal),
  )
  // A remote host's loopback address leads to this machine, so the error to report is that of another address.
  const reported = attempts[ranked.findIndex((address) => !isLoopback(address))]
  return firstOf(attempts, HEAD_START_MS, signal, reported)
}

/** A libp2p node with the stock limits hangs up on the sixth connection from one address in a second. */
async function dialWithRetries(
  manager: Pick<ConnectionManager, 'openConnection'>,
  address: Multiaddr,
  signal: AbortSignal,
): Promise<Connection> {
  for (let redials = 0; ; redials++) {
    try {
      return await manager.openConnection(address, { force: true, signal })
    } catch (error) {
      if (redials === MAX_REDIALS || !HUNG_UP.test(messageOf(error))) throw error
      await sleep(systemClock, jitter(systemClock, SECOND_MS), signal)
    }
  }
}

/**
 * Starts each attempt when the one before has failed or had its head start, and keeps the first connection made.
 * If all fail, it throws the error of the attempt `reported`, or else the first error.
 */
export async function firstOf(
  ways: Attempt[],
  headStartMs: number,
  signal: AbortSignal,
  reported?: Attempt,
): Promise<Connection> {
  const untried = [...ways]
  const attempts = new Set<AbortController>()
  const failures: unknown[] = []
  const bell = new Bell(systemClock)
  let winner: Connection | undefined

  async function attempt(way: Attempt): Promise<void> {
    const controller = new AbortController()
    attempts.add(controller)
    try {
      const connection = await way(controller.signal)
      if (winner === undefined) winner = connection
      else connection.abort(new Error('Another address answered first'))
    } catch (error) {
      if (way === reported) failures.unshift(error)
      else failures.push(error)
    }
    attempts.delete(controller)
    bell.ring()
  }

  try {
    while (winner === undefined && untried.length + attempts.size > 0) {
      const next = untried.shift()
      if (next !== undefined) void attempt(next)
      await bell.wait(untried.length > 0 ? headStartMs : Infinity, signal)
    }
  } catch {
    throw new UnreachableError('did not answer')
  } finally {
    for (const controller of attempts) controller.abort()
  }
  if (winner !== undefined) return winner
  const [failure = 'it has no address that this node can dial'] = failures
  throw failure instanceof UnreachableError
    ? failure
    : new UnreachableError(`could not be reached (${messageOf(failure)})`)
}
