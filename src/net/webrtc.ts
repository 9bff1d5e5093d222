import {
  start,
  type Connection,
  type MultiaddrConnection,
  type PeerId,
  type StreamHandler,
  type Transport,
  type Upgrader,
} from '@libp2p/interface'
import type { WebRTCTransportComponents } from '@libp2p/webrtc'
import { multiaddr } from '@multiformats/multiaddr'
import type { Host } from '../ring/member.ts'
import { amended } from './amended.ts'
import type { Paths } from './paths.ts'

const SIGNALING = '/webrtc-signaling/0.0.1'

export type WebRtcComponents = WebRTCTransportComponents

/** libp2p's WebRTC transport, loaded when two members first try for a direct connection. */
export class WebRtc {
  /** The module is optional, and could not be loaded. */
  missing = false
  private loading: Promise<{ transport: Transport; answer: StreamHandler }> | undefined

  constructor(
    private readonly components: WebRtcComponents,
    private readonly paths: Paths,
    private readonly stunUrls: () => string[],
  ) {}

  /** Offers name addresses to send to, so only members may make them. */
  async listen(isMember: (host: Host) => boolean): Promise<void> {
    await this.components.registrar.handle(SIGNALING, async (stream, connection) => {
      if (!isMember(connection.remotePeer.toString())) throw new Error('Only members may ask for WebRTC')
      await (await this.load()).answer(stream, connection)
    })
  }

  /** Signals over the connection that there is to the host. */
  async dial(host: Host, signal: AbortSignal): Promise<Connection> {
    const { transport } = await this.load()
    // A dial opens a channel of its own, which is closed only if it succeeds.
    const token = Symbol()
    unclosed.add(token)
    const upgrader = watched(this.components.upgrader)
    const connection = await transport.dial(multiaddr(`/webrtc/p2p/${host}`), { upgrader, signal })
    unclosed.delete(token)
    return connection
  }

  private load(): NonNullable<WebRtc['loading']> {
    return (this.loading ??= this.create().catch((error: unknown) => {
      // A page may only have failed to fetch it.
      if ('document' in globalThis) this.loading = undefined
      else this.missing = true
      throw error
    }))
  }

  private async create(): NonNullable<WebRtc['loading']> {
    const { components } = this
    const { webRTC } = await import('./webrtc-module.ts')
    let answer!: StreamHandler
    // Without `iceServers`, even an empty list, the transport would ask public STUN servers.
    const rtcConfiguration = (): { iceServers: { urls: string }[] } => ({
      iceServers: this.stunUrls().map((urls) => ({ urls })),
    })
    const transport = webRTC({ rtcConfiguration })(
      amended(components, {
        upgrader: watched(components.upgrader),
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
export const unclosed = new Set<symbol>()

/** Lets a connection that is really up through to libp2p, and counts its channels. */
function admit<T extends MultiaddrConnection>(connection: T): T {
  const { peerConnection } = connection as T & { peerConnection: PeerConnection }
  // If signalling is cut short, the transport goes on as if it had succeeded.
  if (peerConnection.connectionState !== 'connected') throw new Error('WebRTC did not connect')
  const count = (channel: EventTarget): EventTarget => {
    const token = Symbol()
    unclosed.add(token)
    channel.addEventListener('close', () => unclosed.delete(token))
    return channel
  }
  const create = peerConnection.createDataChannel.bind(peerConnection)
  peerConnection.createDataChannel = (...args) => count(create(...args))
  peerConnection.addEventListener('datachannel', (event) => count((event as Event & { channel: EventTarget }).channel))
  // The transport holds each connection until this event, which the native module never sends.
  connection.addEventListener('close', () => peerConnection.dispatchEvent(new Event('close')))
  return connection
}

function watched(upgrader: Upgrader): Upgrader {
  return amended(upgrader, {
    upgradeInbound: (connection, options) => upgrader.upgradeInbound(admit(connection), options),
    upgradeOutbound: (connection, options) => upgrader.upgradeOutbound(admit(connection), options),
  })
}
