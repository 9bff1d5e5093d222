import { circuitRelayTransport, type CircuitRelayTransportComponents } from '@libp2p/circuit-relay-v2'
import type { Connection, PeerId, Transport } from '@libp2p/interface'
import { MAX_CIRCUITS } from '../limits.ts'
import { pathOf } from './addresses.ts'
import { amended } from './amended.ts'

/** libp2p's circuit transport, for a node of our own. The ring picks its relays, so the transport looks for none. */
export function circuits(components: CircuitRelayTransportComponents): Transport {
  const { connectionManager, transportManager, registrar } = components
  const transport = circuitRelayTransport({ maxInboundStopStreams: MAX_CIRCUITS })(
    amended(components, {
      // It takes the first connection to a relay, which must not itself be a circuit.
      connectionManager: amended(connectionManager, {
        getConnections: (peer?: PeerId): Connection[] =>
          connectionManager
            .getConnections(peer)
            .filter(({ status, remoteAddr }) => status === 'open' && pathOf(remoteAddr) === 'direct'),
      }),
      // It would listen on every relay that it is ever dialled through.
      transportManager: amended(transportManager, { listen: async () => undefined }),
      registrar: amended(registrar, { register: async () => '' }),
    }),
  )
  const dial = transport.dial.bind(transport)
  transport.dial = (address, options) => dial(address, Object.assign({ maxOutboundStreams: MAX_CIRCUITS }, options))
  return transport
}
