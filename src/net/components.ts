import type {
  ComponentLogger,
  Libp2pEvents,
  Metrics,
  PeerId,
  PeerStore,
  PrivateKey,
  TypedEventTarget,
} from '@libp2p/interface'
import type { AddressManager, ConnectionManager, Registrar, TransportManager } from '@libp2p/interface-internal'

/** What the service takes from its libp2p node. Each is libp2p's own component of that name. */
export interface RingstoreComponents {
  peerId: PeerId
  privateKey: PrivateKey
  metrics?: Metrics
  logger: ComponentLogger
  events: TypedEventTarget<Libp2pEvents>
  peerStore: PeerStore
  registrar: Registrar
  addressManager: AddressManager
  connectionManager: ConnectionManager
  transportManager: TransportManager
}

/**
 * The same components, as an application's libp2p hands them over. Their shapes are left open because that libp2p may
 * be typed by an older `@libp2p/interface` than ours. Its objects work, but TypeScript finds the two copies incompatible.
 */
export type HostComponents = { [Name in keyof RingstoreComponents]: object }
