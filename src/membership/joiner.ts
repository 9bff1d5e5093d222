import type { PeerInfo } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import { parseInvite } from '../access/invite.ts'
import { Keyring } from '../access/keyring.ts'
import type { Chord } from '../chord/chord.ts'
import { isLive } from '../chord/sighting.ts'
import { messageOf, NotAuthorizedError } from '../errors.ts'
import { SECOND_MS, STABILIZE_MS } from '../limits.ts'
import { decodeAddresses, parseAddress } from '../net/addresses.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { whyUndialable } from '../net/dialable.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import type { Member } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import { Routine, type Surroundings } from '../time/routine.ts'
import { greet, hasToApply } from './greeting.ts'
import { MemberFinder } from './member-finder.ts'
import type { NodeAccess } from './node-access.ts'

const SLOWEST_RETRY_MS = 10 * SECOND_MS
/** How many of the peers that libp2p knew before this service started are tried. */
const EARLIER_PEERS = 32

export interface JoinerParts extends Surroundings {
  components: Pick<RingstoreComponents, 'events' | 'peerStore' | 'transportManager'>
  keyring: Keyring
  rpc: Libp2pRpc
  chord: Chord
  access: NodeAccess
  /** Aborts when the node stops. */
  signal: AbortSignal
  say: (message: string) => void
}

/** Finds a way into the ring: at a node's first start, and again whenever it has lost touch with every member. */
export class Joiner {
  /** Why the node has not joined yet. */
  obstacle: unknown
  /** Looks for the rest of the ring while this node is alone or cut off. */
  readonly routine: Routine
  /** The addresses from the invites and the options. */
  private readonly given: Multiaddr[]
  private readonly finder: MemberFinder
  private readonly discovery = new Bell(systemClock)

  constructor(
    private readonly parts: JoinerParts,
    { invite, bootstrap = [] }: { invite?: string | undefined; bootstrap?: readonly string[] | undefined },
  ) {
    const { keyring } = parts
    const invites = [keyring.invite, ...(invite === undefined ? [] : [parseInvite(invite)])]
    const addresses = [...bootstrap.map(parseAddress), ...invites.flatMap((each) => decodeAddresses(each.addresses))]
    this.given = [...new Map(addresses.map((address) => [address.toString(), address])).values()]
    // A member that has fallen off the roster applies again with the invite that it was last given.
    this.finder = new MemberFinder(this.given, async (addresses) =>
      greet(parts, addresses, await Keyring.fromInvite(invites.at(-1)!)),
    )
    this.routine = new Routine(parts, { everyMs: STABILIZE_MS, gatherMs: SECOND_MS, run: () => this.seekOthers() })
    this.followDiscovery()
  }

  /**
   * Finds a member, and calls `enter` to join through it. It keeps trying, and gives up in two cases only: the ring
   * refuses this node, or no given address can be dialled and libp2p will find no others (`discovers` is false).
   */
  async join(discovers: boolean, enter: (member: Member) => Promise<void>): Promise<void> {
    const { components, signal, say } = this.parts
    for (let retryMs = SECOND_MS / 4; ; retryMs = Math.min(2 * retryMs, SLOWEST_RETRY_MS)) {
      try {
        return await enter(await this.finder.find(() => true))
      } catch (failure) {
        signal.throwIfAborted()
        if (failure instanceof NotAuthorizedError) throw failure
        const undialable = whyUndialable(this.given, components.transportManager)
        if (undialable !== undefined && !discovers) throw undialable
        const error = undialable ?? failure
        if (messageOf(error) !== messageOf(this.obstacle)) say(`${messageOf(error)} Still trying.`)
        this.obstacle = error
      }
      await this.discovery.wait(retryMs, signal)
    }
  }

  /** When the saved members have all moved, or this node is alone, the addresses that it was given are the way back. */
  private async seekOthers(): Promise<'again' | void> {
    const { chord } = this.parts
    const { table, memberRecords } = chord.view
    const isKnown = (host: string): boolean =>
      host === memberRecords.host || (table.get(host) !== undefined && isLive(table.get(host)!))
    const applies = hasToApply(this.parts)
    if (!applies && !chord.cutOff && table.hosts().some((row) => row.member.host !== memberRecords.host && isLive(row)))
      return
    let member: Member
    try {
      member = await this.finder.find(({ host }) => applies || !isKnown(host))
    } catch (error) {
      return table.size > 1 && !(error instanceof NotAuthorizedError) ? 'again' : undefined
    }
    await chord.merge(member)
    return 'again'
  }

  private followDiscovery(): void {
    const { components, rpc, signal, onError } = this.parts
    const { events, peerStore } = components
    const discover = (peer: PeerInfo): void => {
      this.finder.discover(peer)
      this.discovery.ring()
      this.routine.wake()
    }
    const onDiscovery = ({ detail }: CustomEvent<PeerInfo>): void => discover(detail)
    events.addEventListener('peer:discovery', onDiscovery)
    signal.addEventListener('abort', () => events.removeEventListener('peer:discovery', onDiscovery))

    // libp2p may have found peers before this service started. They are tried too, except those that have listed their
    // protocols and lack ours.
    const protocol = rpc.protocol('chord')
    peerStore
      .all({
        filters: [({ protocols }) => protocols.length === 0 || protocols.includes(protocol)],
        limit: EARLIER_PEERS,
      })
      .then((peers) => {
        for (const { id, addresses } of peers) discover({ id, multiaddrs: addresses.map(({ multiaddr }) => multiaddr) })
      })
      .catch(onError)
  }
}
