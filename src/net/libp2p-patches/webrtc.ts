// Why this patch: libp2p's WebRTC transport cannot be added to a running node, accepts offers from any peer, signals
// over the first connection that it finds, and treats interrupted signalling as a success. This runs the transport
// outside libp2p's transport manager, and checks the `RTCPeerConnection` that it keeps in a private field.

import {
  start,
  type Connection,
  type MultiaddrConnection,
  type PeerId,
  type StreamHandler,
  type Transport,
  type Upgrader,
} from '@libp2p/interface'
import { multiaddr } from '@multiformats/multiaddr'
import type { Host } from '../../ring/member.ts'
import type { RingstoreComponents } from '../components.ts'
import type { Paths } from '../paths.ts'
import { amended } from './amended.ts'

const SIGNALING = '/webrtc-signaling/0.0.1'

export interface WebRtcComponents extends RingstoreComponents {
  upgrader: Upgrader
}

/** libp2p's WebRTC transport, loaded when two members first try for a direct connection. */
export class WebRtc {
  /** The optional native module, node-datachannel, could not be loaded. */
  missing = false
  private loading: Promise<{ transport: Transport; answer: StreamHandler }> | undefined

  constructor(
    private readonly components: WebRtcComponents,
    private readonly paths: Paths,
    private readonly stunUrls: () => string[],
  ) {}

  /** Answers members' offers only, since an offer makes this node send packets to whatever addresses it names. */
  async listen(isMember: (host: Host) => boolean): Promise<void> {
    await this.components.registrar.handle(SIGNALING, async (stream, connection) => {
      if (!isMember(connection.remotePeer.toString())) throw new Error('Only members may ask for WebRTC')
      await (await this.load()).answer(stream, connection)
    })
  }

  /** Connects to a host, signalling over the relayed connection that this node already has to it. */
  async dial(host: Host, signal: AbortSignal): Promise<Connection> {
    const { transport } = await this.load()
    // The transport opens a data channel for each dial, and closes it only if the dial succeeds.
    const token = Symbol()
    openChannels.add(token)
    const upgrader = checkingUpgrader(this.components.upgrader)
    const connection = await transport.dial(multiaddr(`/webrtc/p2p/${host}`), { upgrader, signal })
    openChannels.delete(token)
    return connection
  }

  private load(): NonNullable<WebRtc['loading']> {
    return (this.loading ??= this.create().catch((error: unknown) => {
      // In a browser the download may have failed, so the next dial tries again.
      if ('document' in globalThis) this.loading = undefined
      else this.missing = true
      throw error
    }))
  }

  private async create(): NonNullable<WebRtc['loading']> {
    const { components } = this
    // This is `@libp2p/webrtc`, as scripts/bundle-webrtc.js bundles it.
    const { webRTC } = await import('#webrtc')
    let answer!: StreamHandler
    // Without `iceServers`, even an empty list, the transport would ask public STUN servers.
    const rtcConfiguration = (): { iceServers: { urls: string }[] } => ({
      iceServers: this.stunUrls().map((urls) => ({ urls })),
    })
    const transport = webRTC({ rtcConfiguration })(
      amended(components, {
        upgrader: checkingUpgrader(components.upgrader),
        registrar: amended(components.registrar, { handle: async (_, handler) => void (answer = handler) }),
        connectionManager: amended(components.connectionManager, {
          getConnections: (peer?: PeerId) => [this.paths.best(String(peer)) ?? []].flat(),
        }),
      }),
    )
    await start(transport)
    return { transport, answer }
  }
}

type PeerConnection = EventTarget & { connectionState: string; createDataChannel(...args: unknown[]): EventTarget }

/** The data channels in this process that have not reported their end. */
export const openChannels = new Set<symbol>()

/** Throws unless the connection is really up. Its data channels are then tracked in `openChannels`. */
function checked<T extends MultiaddrConnection>(connection: T): T {
  const { peerConnection } = connection as T & { peerConnection: PeerConnection }
  // If signalling is cut short, the transport goes on as if it had succeeded.
  if (peerConnection.connectionState !== 'connected') throw new Error('WebRTC did not connect')
  const count = (channel: EventTarget): EventTarget => {
    const token = Symbol()
    openChannels.add(token)
    channel.addEventListener('close', () => openChannels.delete(token))
    return channel
  }
  const create = peerConnection.createDataChannel.bind(peerConnection)
  peerConnection.createDataChannel = (...args) => count(create(...args))
  peerConnection.addEventListener('datachannel', (event) => count((event as Event & { channel: EventTarget }).channel))
  // The transport holds each connection until this event, which the native module never sends.
  connection.addEventListener('close', () => peerConnection.dispatchEvent(new Event('close')))
  return connection
}

function checkingUpgrader(upgrader: Upgrader): Upgrader {
  return amended(upgrader, {
    upgradeInbound: (connection, options) => upgrader.upgradeInbound(checked(connection), options),
    upgradeOutbound: (connection, options) => upgrader.upgradeOutbound(checked(connection), options),
  })
}
