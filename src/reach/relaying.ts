import { RELAY_V2_HOP_CODEC, type CircuitRelayServerComponents } from '@libp2p/circuit-relay-v2'
import type { PeerId } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import { isLoopback } from '@libp2p/utils'
import { QuotaExceededError } from '../errors.ts'
import { PEER_CIRCUITS } from '../limits.ts'
import { machineOf } from '../net/addresses.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { RelayServer } from '../net/libp2p-patches/relay-server.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'
import { BRIDGE, HOLD } from '../net/reach-methods.ts'
import { UnreachableError } from '../net/rpc.ts'
import { StunServer } from '../net/stun-server.ts'
import type { Host, Member } from '../ring/member.ts'

export interface RelayNode {
  readonly rpc: Pick<Libp2pRpc, 'handle' | 'paths'>
  /** Checks the signatures of member records, and reads them. */
  readonly chord: { readonly view: { readonly memberRecords: { open(records: Uint8Array[]): Promise<Member[]> } } }
  readonly signal: AbortSignal
  readonly onError: (error: unknown) => void
  memberOf(host: Host): Member | undefined
}

/** Has a standalone member relay for admitted peers, and answer STUN. Neither starts until a peer asks for it. */
export function serveAsRelay(components: RingstoreComponents & CircuitRelayServerComponents, node: RelayNode): void {
  const { rpc, chord, signal } = node
  const relay = new RelayServer(components, rpc.paths, (host) => node.memberOf(host) !== undefined)
  const stun = new StunServer()
  let started: Promise<void> | undefined
  let stunPort: Promise<number> | undefined

  /** STUN takes the UDP port with the number of the first TCP one, so a firewall needs only that number. */
  async function openStun(): Promise<number> {
    const addresses = components.transportManager.getAddrs()
    const port = Number(addresses[0]?.getComponents().find(({ name }) => name === 'tcp')?.value ?? 0)
    const ips = addresses.map((address) => {
      if (isLoopback(address)) return machineOf(address)
      return machineOf(address).includes(':') ? '::' : '0.0.0.0'
    })
    const anywhere = ips.filter((ip) => ip === '::' || ip === '0.0.0.0')
    return port !== 0 && (await stun.listen([...new Set(anywhere.length > 0 ? anywhere : ips)], port)) ? port : 0
  }

  rpc.handle(BRIDGE, async ({ record, onward }, caller) => {
    const circuits = components.connectionManager
      .getConnections(peerIdFromString(caller.host))
      .flatMap(({ streams }) => streams.filter(({ protocol }) => protocol === RELAY_V2_HOP_CODEC))
    if (circuits.length >= PEER_CIRCUITS[caller.role])
      throw new QuotaExceededError(
        `A ${caller.role} may have ${PEER_CIRCUITS[caller.role]} circuits through one relay.`,
      )
    const [requested] = await chord.view.memberRecords.open([record])
    const known = node.memberOf(requested!.host)
    const to = known !== undefined && known.number > requested!.number ? known : requested!
    const connection = onward ? await rpc.paths.connect(to, { detours: false }) : rpc.paths.direct(to.host)
    if (connection === undefined) throw new UnreachableError('its relay has lost it')
    signal.throwIfAborted()
    await (started ??= relay.start())
    relay.permit(caller.host, connection)
    return {}
  })

  rpc.handle(HOLD, async (_, caller) => {
    const connection = rpc.paths.direct(caller.host)
    if (connection === undefined) throw new UnreachableError('has no direct connection to this node')
    signal.throwIfAborted()
    stun.allow(machineOf(connection.remoteAddr))
    return { stunPort: await (stunPort ??= openStun()) }
  })

  const release = ({ detail }: CustomEvent<PeerId>): void => relay.release(detail)
  components.events.addEventListener('peer:disconnect', release)
  signal.addEventListener('abort', () => {
    components.events.removeEventListener('peer:disconnect', release)
    stun.close()
    started?.then(() => relay.stop()).catch(node.onError)
  })
}
