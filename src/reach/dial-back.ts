import type { Connection } from '@libp2p/interface'
import { isLoopback } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import { QuotaExceededError } from '../errors.ts'
import { DIAL_BACK_ADDRESSES, DIAL_BACK_MS, DIAL_BACK_NETWORKS, DIAL_BACKS_AT_ONCE, RECHECK_MS } from '../limits.ts'
import { decodeAddresses, encodeAddresses, machineOf, pathOf } from '../net/addresses.ts'
import { DIAL_BACK } from '../net/reach-methods.ts'
import { UnreachableError } from '../net/rpc.ts'
import type { Host, Member } from '../ring/member.ts'
import { sample, systemClock as clock } from '../time/clock.ts'
import type { ReachParts } from './parts.ts'

/** An address without its IP address or name: the port, and what is spoken there. */
function portAndProtocols(address: Multiaddr): string {
  const parts = address.getComponents().filter(({ name }) => ['tcp', 'tls', 'ws', 'wss'].includes(name))
  return multiaddr(parts).toString()
}

/**
 * Answers members that ask "can you dial me?". It dials only the IP address that the request came from, or the addresses
 * in the caller's signed record, so a request cannot name some other machine for it to dial.
 */
export function serveDialBacks({
  components,
  rpc,
  memberOf,
  signal,
}: Pick<ReachParts, 'components' | 'rpc' | 'memberOf' | 'signal'>): void {
  const callers = new Set<Host>()
  rpc.handle(DIAL_BACK, async (request, { host }) => {
    const connection = rpc.paths.direct(host)
    if (connection === undefined) throw new UnreachableError('has no direct connection to this node')
    if (callers.has(host) || callers.size >= DIAL_BACKS_AT_ONCE)
      throw new QuotaExceededError('is dialling back already')
    const observed = multiaddr(connection.remoteAddr.getComponents().slice(0, 1))
    const endings = new Set(decodeAddresses(request.addresses).map(portAndProtocols))
    // Members never ask over loopback. A request from there came through a reverse proxy, which hides the caller's IP.
    const candidates =
      endings.size > 0
        ? (isLoopback(connection.remoteAddr) ? [] : [...endings]).map((ending) =>
            multiaddr(`${observed.toString()}${ending}/p2p/${host}`),
          )
        : rpc.paths.directAddresses(memberOf(host) ?? { host, number: 0, addresses: [] })
    const addresses = candidates.filter((address) => rpc.paths.canDial(address)).slice(0, DIAL_BACK_ADDRESSES)

    callers.add(host)
    const options = { force: true, signal: AbortSignal.any([signal, AbortSignal.timeout(DIAL_BACK_MS)]) }
    const results = await Promise.allSettled(
      addresses.map(async (address) => {
        const probe = await components.connectionManager.openConnection(address, options)
        probe.close().catch((error: Error) => probe.abort(error))
      }),
    )
    callers.delete(host)
    const reached = addresses.filter((_, index) => results[index]!.status === 'fulfilled')
    return { observed: observed.bytes, tried: addresses.length, reached: encodeAddresses(reached, host) }
  })
}

/** The latest dial-back from one network. */
interface DialBackResult {
  /** The addresses at which this node was reached. It is absent until a member there has tried. */
  reached?: Multiaddr[]
  observed?: string
  dueAt: number
}

/**
 * The IPv4 /16 or IPv6 /48 of a connection's far end. Each network is asked separately, because a neighbour on the LAN
 * can dial a node that the internet cannot.
 */
function networkOf({ remoteAddr }: Connection): string {
  const machine = machineOf(remoteAddr)
  return machine.includes(':') ? machine.split(':', 3).join() : machine.split('.', 2).join()
}

/** Learns whether this node can be dialled, by asking one member on each of a few networks to try. */
export class DialBackChecks {
  private results = new Map<string, DialBackResult>()
  private checkedAddresses = ''

  constructor(
    private readonly parts: Pick<ReachParts, 'components' | 'rpc'>,
    private readonly onResult: () => void,
  ) {}

  /** Whether every member that tried got through. It is undefined until one has tried. */
  get dialable(): boolean | undefined {
    const successes = [...this.results.values()].flatMap(({ reached }) => (reached ? [reached.length > 0] : []))
    return successes.length === 0 ? undefined : successes.every(Boolean)
  }

  /** The addresses that members reached. On a cloud machine these include a public one that no interface has. */
  get confirmed(): Multiaddr[] {
    return [...this.results.values()].flatMap(({ reached }) => reached ?? [])
  }

  /** This node's IP address as others see it. A member that failed to dial it is outside its NAT, so is preferred. */
  get observed(): string | undefined {
    const results = [...this.results.values()].filter(({ observed }) => observed !== undefined)
    return (results.find(({ reached }) => reached?.length === 0) ?? results[0])?.observed
  }

  check(connected: { member: Member; connection: Connection }[], own: Multiaddr[]): void {
    // When the addresses change, ask again but keep the old results meanwhile. Otherwise a member behind a NAT would
    // drop its relays whenever, say, a VPN came up.
    if (own.join() !== this.checkedAddresses) for (const result of this.results.values()) result.dueAt = 0
    this.checkedAddresses = own.join()
    const present = new Map<string, Member>()
    for (const { member, connection } of sample(clock, connected, connected.length)) {
      const { remoteAddr } = connection
      if (pathOf(remoteAddr) === 'direct' && !isLoopback(remoteAddr)) present.set(networkOf(connection), member)
    }
    for (const [network, { dueAt }] of this.results) {
      if (present.size > 0 && !present.has(network) && dueAt <= clock.now()) this.results.delete(network)
    }
    for (const [network, member] of present) {
      const result = this.results.get(network) ?? (this.results.size < DIAL_BACK_NETWORKS ? { dueAt: 0 } : undefined)
      if (result === undefined || result.dueAt > clock.now()) continue
      this.results.set(network, result)
      void this.ask(member, result, own)
    }
  }

  private async ask(member: Member, result: DialBackResult, own: Multiaddr[]): Promise<void> {
    const { rpc, components } = this.parts
    const announced = components.addressManager.getAnnounceAddrs().length > 0
    const listening = [...new Map(own.map((address) => [portAndProtocols(address), address])).values()]
    result.dueAt = Infinity
    try {
      const addresses = announced ? [] : listening.slice(0, DIAL_BACK_ADDRESSES).map(({ bytes }) => bytes)
      const { observed, tried, reached } = await rpc.call(member, DIAL_BACK, { addresses })
      if (tried === 0) throw new UnreachableError('can dial none of the addresses')
      result.observed = machineOf(multiaddr(observed)).replace(/[^\w.:-]/g, '')
      result.reached = decodeAddresses(reached.slice(0, DIAL_BACK_ADDRESSES))
      result.dueAt = clock.now() + RECHECK_MS
      this.onResult()
    } catch {
      // Another member of that network is picked next time.
      result.dueAt = clock.now() + DIAL_BACK_MS
    }
  }
}
