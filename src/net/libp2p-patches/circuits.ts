// Why this patch: libp2p's circuit transport has no option for any of the following.
// - It opens a circuit on its first connection to the relay, even if that one is closing or is itself relayed.
// - It starts to listen on every relay that it is dialled through, though the ring chooses each member's relays.
// - It ignores its `maxOutboundStopStreams` when dialling, so libp2p's default of 64 streams would cap the circuits.

import { circuitRelayTransport, type CircuitRelayTransportComponents } from '@libp2p/circuit-relay-v2'
import type { Connection, PeerId, TopologyFilter, Transport } from '@libp2p/interface'
import { MAX_CIRCUITS } from '../../limits.ts'
import { pathOf } from '../addresses.ts'
import { amended } from './amended.ts'

/** Tells the transport that it has seen every relay already, so that it looks into none. */
const NO_DISCOVERY: TopologyFilter = { has: () => true, add: () => undefined, remove: () => undefined }

/** libp2p's circuit transport, for a standalone node. */
export function circuits(components: CircuitRelayTransportComponents): Transport {
  const { connectionManager, transportManager } = components
  const transport = circuitRelayTransport({ maxInboundStopStreams: MAX_CIRCUITS, discoveryFilter: NO_DISCOVERY })(
    amended(components, {
      connectionManager: amended(connectionManager, {
        getConnections: (peer?: PeerId): Connection[] =>
          connectionManager
            .getConnections(peer)
            .filter(({ status, remoteAddr }) => status === 'open' && pathOf(remoteAddr) === 'direct'),
      }),
      transportManager: amended(transportManager, { listen: async () => undefined }),
    }),
  )
  // The transport passes its dial options on to `newStream`, which reads the limit from them.
  const dial = transport.dial.bind(transport)
  transport.dial = (address, options) => dial(address, Object.assign({ maxOutboundStreams: MAX_CIRCUITS }, options))
  return transport
}
