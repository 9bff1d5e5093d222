import type { AbortOptions, Provider as RoutedProvider } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import type { CID } from 'multiformats/cid'
import type { Keyring } from '../access/keyring.ts'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { MAX_ADDRESS_BYTES } from '../limits.ts'
import { decodeAddresses, encodeAddresses } from '../net/addresses.ts'
import type { RingstoreComponents } from '../net/components.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import { roundTripMs } from '../net/round-trip.ts'
import type { WithStore } from '../records/store.ts'
import type { Host, Member } from '../ring/member.ts'
import type { RingClock } from '../time/ring-clock.ts'
import type { AnnounceOptions, AnnounceReceipt, Provider } from './api.ts'
import { Board } from './board.ts'
import { Ranking } from './ranking.ts'
import { Renewer } from './renewer.ts'

interface ProviderNode {
  clock: RingClock
  keyring: Pick<Keyring, 'role'>
  rpc: Pick<Libp2pRpc, 'paths'>
  /** Aborts when the node stops. */
  signal: AbortSignal
  onError: (error: unknown) => void
  addresses(): Multiaddr[]
  memberOf(host: Host): Member | undefined
}

/** `providers`, and the calls of content routing, from one start of a node to the next stop. */
export class NodeProviders {
  private readonly host: string
  private readonly board: Board
  private readonly ranking: Ranking
  private renewer: Renewer | undefined

  constructor(
    components: RingstoreComponents,
    private readonly node: ProviderNode,
    private readonly shared: WithStore,
  ) {
    const { paths } = node.rpc
    this.host = components.peerId.toString()
    this.board = new Board(components)
    this.ranking = new Ranking(this.host, node.clock, {
      isConnected: (host) => paths.best(host) !== undefined,
      async roundTripMs({ peer, addresses }) {
        const host = peer.toString()
        // With its record, a member can be reached through the ring's relays too.
        const connection = await paths.connect(node.memberOf(host) ?? { host, number: 0, addresses })
        return roundTripMs(connection, node.signal)
      },
    })
  }

  async announce(cid: CID, options?: AnnounceOptions): Promise<AnnounceReceipt> {
    return this.withStore(options?.signal, (store) => this.board.announce(store, cid, this.addresses(), options))
  }

  async find(cid: CID, { signal }: CallOptions = {}): Promise<Provider[]> {
    const ranked = await this.withStore(signal, async (store) =>
      this.ranking.rank(await this.board.list(store, cid, signal), signal),
    )
    return ranked.map(({ peer, addresses, expiresAtMs, roundTripMs }) => ({
      id: peer,
      multiaddrs: decodeAddresses(addresses, peer.toString()),
      expiresAtMs,
      ...(roundTripMs === undefined ? {} : { roundTripMs }),
    }))
  }

  async withdraw(cid: CID, { signal }: CallOptions = {}): Promise<void> {
    this.cancelReprovide(cid)
    return this.withStore(signal, (store) => this.board.withdraw(store, cid, signal))
  }

  provide(cid: CID, { signal }: AbortOptions = {}): Promise<void> {
    const { node } = this
    this.renewer ??= new Renewer({
      clock: node.clock,
      onError: node.onError,
      stopping: node.signal,
      announce: (cid, signal) => this.announce(cid, { signal }),
      whereabouts: () => node.addresses().map(String).sort().join(),
    })
    return this.renewer.provide(cid, signal)
  }

  cancelReprovide(cid: CID): void {
    this.renewer?.cancel(cid)
  }

  /** Leaves this node out, as callers dial all that they are given. */
  async findProviders(cid: CID, { signal }: AbortOptions = {}): Promise<RoutedProvider[]> {
    return (await this.find(cid, { signal }))
      .filter(({ id }) => id.toString() !== this.host)
      .map(({ id, multiaddrs }) => ({ id, multiaddrs, routing: 'ringstore' }))
  }

  private readonly withStore: WithStore = (signal, call) => {
    if (this.node.keyring.role !== 'guest') return this.shared(signal, call)
    throw new NotAuthorizedError('A guest can neither announce nor find providers. Ask a member for a writer invite.')
  }

  private addresses(): Uint8Array[] {
    const own = encodeAddresses(this.node.addresses(), this.host).filter(({ length }) => length <= MAX_ADDRESS_BYTES)
    if (own.length > 0) return own
    throw new InvalidInputError('This node has no address at which others could fetch from it. Have it listen on one.')
  }
}
