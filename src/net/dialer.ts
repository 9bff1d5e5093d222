import type { Connection } from '@libp2p/interface'
import type { ConnectionManager } from '@libp2p/interface-internal'
import { isLoopback } from '@libp2p/utils'
import type { Multiaddr } from '@multiformats/multiaddr'
import { TCP } from '@multiformats/multiaddr-matcher'
import { messageOf } from '../errors.ts'
import { Bell } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import { UnreachableError } from './rpc.ts'

/** How long an address has to itself before the next is tried beside it. */
const HEAD_START_MS = 300

/** Loopback fails at once when it is wrong, and plain TCP is the fastest transport. */
function rank(address: Multiaddr): number {
  return (isLoopback(address) ? 0 : 2) + (TCP.exactMatch(address) ? 0 : 1)
}

/** Opens a new connection at whichever address answers first. libp2p would wait out each dead address in turn. */
export async function dialAny(
  manager: Pick<ConnectionManager, 'openConnection'>,
  addresses: Multiaddr[],
  signal: AbortSignal,
): Promise<Connection> {
  const untried = addresses.toSorted((a, b) => rank(a) - rank(b))
  const attempts = new Set<AbortController>()
  const reasons = new Set<string>()
  const bell = new Bell(systemClock)
  let winner: Connection | undefined

  async function attempt(address: Multiaddr): Promise<void> {
    const controller = new AbortController()
    attempts.add(controller)
    try {
      const connection = await manager.openConnection(address, { force: true, signal: controller.signal })
      if (winner === undefined) winner = connection
      else connection.abort(new Error('Another address answered first'))
    } catch (error) {
      reasons.add(messageOf(error))
    }
    attempts.delete(controller)
    bell.ring()
  }

  try {
    while (winner === undefined && untried.length + attempts.size > 0) {
      const next = untried.shift()
      if (next !== undefined) void attempt(next)
      await bell.wait(untried.length > 0 ? HEAD_START_MS : Infinity, signal)
    }
  } catch {
    throw new UnreachableError('did not answer')
  } finally {
    for (const controller of attempts) controller.abort()
  }
  if (winner !== undefined) return winner
  throw new UnreachableError(`could not be reached (${[...reasons][0] ?? 'it has no address'})`)
}
