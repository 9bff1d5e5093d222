import { circuitRelayTransport, type CircuitRelayTransportComponents } from '@libp2p/circuit-relay-v2'
import type { Connection, PeerId, Transport } from '@libp2p/interface'
import { MAX_CIRCUITS } from '../limits.ts'
import { pathOf } from './addresses.ts'

/** An object that differs from another only in the given properties. */
export function overlay<T extends object>(base: T, changes: Partial<T>): T {
  return new Proxy(base, {
    get: (target, name): unknown => Reflect.get(name in changes ? changes : target, name),
  })
}

/** libp2p's circuit transport, for a node of our own. The ring picks its relays, so the transport looks for none. */
export function circuits(components: CircuitRelayTransportComponents): Transport {
  const { connectionManager, transportManager, registrar } = components
  const transport = circuitRelayTransport({ maxInboundStopStreams: MAX_CIRCUITS })(
    overlay(components, {
      // It takes the first connection to a relay, which must not itself be a circuit.
      connectionManager: overlay(connectionManager, {
        getConnections: (peer?: PeerId): Connection[] =>
          connectionManager
            .getConnections(peer)
            .filter(({ status, remoteAddr }) => status === 'open' && pathOf(remoteAddr) === 'direct'),
      }),
      // It would listen on every relay that it is ever dialled through.
      transportManager: overlay(transportManager, { listen: async () => undefined }),
      registrar: overlay(registrar, { register: async () => '' }),
    }),
  )
  const dial = transport.dial.bind(transport)
  transport.dial = (address, options) => dial(address, Object.assign({ maxOutboundStreams: MAX_CIRCUITS }, options))
  return transport
}
