import type { ConnectionManager } from '@libp2p/interface-internal'
import { peerIdFromString } from '@libp2p/peer-id'
import type { Multiaddr } from '@multiformats/multiaddr'
import QuickLRU from 'quick-lru'
import { originOf } from '../access/origin.ts'
import { DIAL_TIMEOUT_MS, MEMBER_CACHE_HOSTS, SECOND_MS } from '../limits.ts'
import { decodeAddresses, pathOf } from '../net/addresses.ts'
import { dialAny } from '../net/dialer.ts'
import type { Member } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'

const DIALS_AT_ONCE = 16
/**
 * How long to wait after a failed dial. Gossip repeats a record many times a second, and each repeat must not cause a
 * dial. The wait is short, so that a host that was down is soon admitted.
 */
const RETRY_MS = 15 * SECOND_MS

/**
 * In an open ring a host's positions follow from its IP address, so a false address would let it choose them. As in the
 * CFS paper, a joiner counts as a member only once this host has had a direct connection to it at that address.
 */
export function vetter(
  manager: ConnectionManager,
  stopping: AbortSignal,
): (member: Member) => boolean | Promise<boolean> {
  const tried = new QuickLRU<string, true>({ maxSize: MEMBER_CACHE_HOSTS, maxAge: RETRY_MS })
  const waiting = new Set<string>()
  const dials = new Budget(DIALS_AT_ONCE)

  async function meet(addresses: Multiaddr[]): Promise<boolean> {
    const connection = await dialAny(
      manager,
      addresses,
      AbortSignal.any([stopping, AbortSignal.timeout(DIAL_TIMEOUT_MS)]),
    )
    connection.close().catch((error: Error) => connection.abort(error))
    return true
  }

  return ({ host, origin, addresses }) => {
    const isThere = (address: Multiaddr): boolean =>
      pathOf(address) === 'direct' && originOf(address)?.address === origin
    if (manager.getConnections(peerIdFromString(host)).some(({ remoteAddr }) => isThere(remoteAddr))) return true
    const name = `${host} ${origin}`
    if (tried.has(name) || waiting.has(name) || waiting.size >= MEMBER_CACHE_HOSTS) return false
    waiting.add(name)
    return dials
      .run(1, async () => !stopping.aborted && meet(decodeAddresses(addresses, host).filter(isThere)))
      .catch(() => !tried.set(name, true))
      .finally(() => waiting.delete(name))
  }
}
