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
import type { ReachParts } from './reach.ts'

/** An address without its IP address or name: the port, and what is spoken there. */
function tailOf(address: Multiaddr): string {
  const parts = address.getComponents().filter(({ name }) => ['tcp', 'tls', 'ws', 'wss'].includes(name))
  return multiaddr(parts).toString()
}

/** Dials a member at its own IP address, or at those in its signed record, and so never at a stranger's choice. */
export function serveDialBacks({ components, rpc, memberOf, signal }: ReachParts): void {
  const callers = new Set<Host>()
  rpc.handle(DIAL_BACK, async (request, { host }) => {
    const connection = rpc.paths.direct(host)
    if (connection === undefined) throw new UnreachableError('has no direct connection to this node')
    if (callers.has(host) || callers.size >= DIAL_BACKS_AT_ONCE)
      throw new QuotaExceededError('is dialling back already')
    const observed = multiaddr(connection.remoteAddr.getComponents().slice(0, 1))
    const tails = new Set(decodeAddresses(request.addresses).map(tailOf))
    // A caller never asks over loopback, so that is the address of a reverse proxy.
    const candidates =
      tails.size > 0
        ? (isLoopback(connection.remoteAddr) ? [] : [...tails]).map((tail) =>
            multiaddr(`${observed.toString()}${tail}/p2p/${host}`),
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

interface Verdict {
  /** Where the witness reached this node. It is absent until one has tried. */
  reached?: Multiaddr[]
  observed?: string
  dueAt: number
}

/** Members on one network see this node alike. A neighbour on the LAN says nothing of what the internet sees. */
function networkOf({ remoteAddr }: Connection): string {
  const machine = machineOf(remoteAddr)
  return machine.includes(':') ? machine.split(':', 3).join() : machine.split('.', 2).join()
}

/** Learns whether this node can be dialled, by asking one member on each of a few networks to try. */
export class Witnesses {
  private verdicts = new Map<string, Verdict>()
  private asked = ''

  constructor(
    private readonly parts: ReachParts,
    private readonly onVerdict: () => void,
  ) {}

  /** Whether every witness got through. It is undefined until one has tried. */
  get dialable(): boolean | undefined {
    const results = [...this.verdicts.values()].flatMap(({ reached }) => (reached ? [reached.length > 0] : []))
    return results.length === 0 ? undefined : results.every(Boolean)
  }

  /** Where they got through. On a cloud machine, that is an address on none of its interfaces. */
  get confirmed(): Multiaddr[] {
    return [...this.verdicts.values()].flatMap(({ reached }) => reached ?? [])
  }

  /** This node's IP address as others see it, by a witness that failed if there is one. */
  get observed(): string | undefined {
    const verdicts = [...this.verdicts.values()].filter(({ observed }) => observed !== undefined)
    return (verdicts.find(({ reached }) => reached?.length === 0) ?? verdicts[0])?.observed
  }

  check(connected: { member: Member; connection: Connection }[], own: Multiaddr[]): void {
    // A verdict stands until the next, or a new VPN address would cost a hidden member its relays.
    if (own.join() !== this.asked) for (const verdict of this.verdicts.values()) verdict.dueAt = 0
    this.asked = own.join()
    const present = new Map<string, Member>()
    for (const { member, connection } of sample(clock, connected, connected.length)) {
      const { remoteAddr } = connection
      if (pathOf(remoteAddr) === 'direct' && !isLoopback(remoteAddr)) present.set(networkOf(connection), member)
    }
    for (const [network, { dueAt }] of this.verdicts) {
      if (present.size > 0 && !present.has(network) && dueAt <= clock.now()) this.verdicts.delete(network)
    }
    for (const [network, member] of present) {
      const verdict = this.verdicts.get(network) ?? (this.verdicts.size < DIAL_BACK_NETWORKS ? { dueAt: 0 } : undefined)
      if (verdict === undefined || verdict.dueAt > clock.now()) continue
      this.verdicts.set(network, verdict)
      void this.ask(member, verdict, own)
    }
  }

  private async ask(witness: Member, verdict: Verdict, own: Multiaddr[]): Promise<void> {
    const { rpc, components } = this.parts
    const announced = components.addressManager.getAnnounceAddrs().length > 0
    const listening = [...new Map(own.map((address) => [tailOf(address), address])).values()]
    verdict.dueAt = Infinity
    try {
      const addresses = announced ? [] : listening.slice(0, DIAL_BACK_ADDRESSES).map(({ bytes }) => bytes)
      const { observed, tried, reached } = await rpc.call(witness, DIAL_BACK, { addresses })
      if (tried === 0) throw new UnreachableError('can dial none of the addresses')
      verdict.observed = machineOf(multiaddr(observed)).replace(/[^\w.:-]/g, '')
      verdict.reached = decodeAddresses(reached.slice(0, DIAL_BACK_ADDRESSES))
      verdict.dueAt = clock.now() + RECHECK_MS
      this.onVerdict()
    } catch {
      // Another member of that network is picked next time.
      verdict.dueAt = clock.now() + DIAL_BACK_MS
    }
  }
}
