// Why this patch: libp2p's relay carries circuits only to peers that have reserved a slot, and ends them when the
// reservation expires. A ring's relay has to reach any member that it is connected to, for as long as it is. So this
// writes reservations that never expire into the relay's own map, and chooses the connection that the relay uses.

import { circuitRelayServer, type CircuitRelayServerComponents, type RelayReservation } from '@libp2p/circuit-relay-v2'
import { setMaxListeners, start, stop, type Connection, type PeerId } from '@libp2p/interface'
import QuickLRU from 'quick-lru'
import { DIAL_TIMEOUT_MS, MAX_CIRCUITS, MAX_RELAY_PERMITS } from '../../limits.ts'
import type { Host } from '../../ring/member.ts'
import type { Paths } from '../paths.ts'
import { amended } from './amended.ts'
import { RelayBacklog } from './relay-backlog.ts'

/** The latest time that a `Date` can hold. */
const NEVER = new Date(8.64e15)

/** libp2p's relay, without its limits on time and data, for the circuits that admitted peers have asked for. */
export class RelayServer {
  private readonly permits = new QuickLRU<string, true>({ maxSize: MAX_RELAY_PERMITS, maxAge: DIAL_TIMEOUT_MS })
  private readonly server: ReturnType<ReturnType<typeof circuitRelayServer>>

  constructor(components: CircuitRelayServerComponents, paths: Paths, isMember: (host: Host) => boolean) {
    const connectionsTo = (peer?: PeerId): Connection[] => [paths.best(String(peer)) ?? []].flat()
    const { registrar } = components
    const backlog = new RelayBacklog()
    this.server = circuitRelayServer({
      reservations: { applyDefaultLimit: false },
      maxInboundHopStreams: MAX_CIRCUITS,
      maxOutboundStopStreams: MAX_CIRCUITS,
    })(
      amended(components, {
        registrar: amended(registrar, {
          handle: (protocol, handler, options) =>
            registrar.handle(protocol, (stream, connection) => handler(backlog.watch(stream), connection), options),
        }),
        connectionManager: amended(components.connectionManager, {
          getConnections: (peer?: PeerId) =>
            connectionsTo(peer).map((connection) =>
              amended(connection, { newStream: async (...args) => backlog.watch(await connection.newStream(...args)) }),
            ),
        }),
        connectionGater: {
          denyOutboundRelayedConnection: (from, to) => !this.permits.has(`${from.toString()}/${to.toString()}`),
          // An embedded member has the unpatched transport, which asks for a reservation when it is first dialled.
          denyInboundRelayReservation: (peer) => {
            const [connection] = connectionsTo(peer)
            if (connection === undefined || !isMember(peer.toString())) return true
            this.reserve(connection)
            return false
          },
        },
      }),
    )
  }

  async start(): Promise<void> {
    await start(this.server)
  }

  async stop(): Promise<void> {
    await stop(this.server)
  }

  /** Lets an admitted peer open a circuit to the member at the far end of a connection. */
  permit(from: Host, to: Connection): void {
    this.reserve(to)
    this.permits.set(`${from}/${to.remotePeer.toString()}`, true)
  }

  /** A reservation lasts as long as its member is connected. */
  release(peer: PeerId): void {
    this.server.reservations.delete(peer)
  }

  private reserve({ remotePeer, remoteAddr }: Connection): void {
    if (this.server.reservations.has(remotePeer)) return
    const noTimer = { reset: () => undefined, clear: () => undefined }
    const signal: RelayReservation['signal'] = Object.assign(new AbortController().signal, noTimer)
    setMaxListeners(Infinity, signal)
    this.server.reservations.set(remotePeer, { addr: remoteAddr, expiry: NEVER, signal })
  }
}
