import { yamux } from '@chainsafe/libp2p-yamux'
import type { CircuitRelayServerComponents } from '@libp2p/circuit-relay-v2'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import { WebSockets } from '@multiformats/multiaddr-matcher'
import type { Libp2pOptions } from 'libp2p'
import { parseAddress } from '../net/addresses.ts'
import { circuits } from '../net/circuits.ts'
import { withFrugalWrites } from '../net/frugal-writes.ts'
import { noiseOnDemand } from '../net/noise-on-demand.ts'
import { withKnock } from '../net/knock.ts'
import { socketTls } from '../net/tls/encrypter.ts'
import { parseStunServers } from '../net/stun-urls.ts'
import { freeStuckChannelsAfter } from '../net/webrtc-cleanup.ts'
import { parseAnnounced } from './announce.ts'
import type { NodeOptions } from '../service/api.ts'
import { checkCertificate } from './certificate.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { searchLan } from './lan.ts'
import { listen } from './listen.ts'
import { serveAsRelay } from './relaying.ts'
import type { Session } from '../service/session.ts'
import { useWebRtc } from './use-webrtc.ts'

/** How a standalone node reaches others. Bundlers take `network.browser.ts` in place of this file. */
export interface Network {
  libp2p: Libp2pOptions
  /** Opens the listeners, once it is known whether the node is a member. */
  listen(components: RingstoreComponents, session: Session): Promise<void>
}

export async function networkOf(options: NodeOptions): Promise<Network> {
  const addresses = options.listen?.map(parseAddress)
  const stun = parseStunServers(options.stun)
  const { tls } = options
  checkCertificate(tls, addresses)
  const onlySecureSockets = tls !== undefined && !addresses?.some((address) => WebSockets.exactMatch(address))
  return {
    libp2p: {
      addresses: {
        announce: options.announce?.map((address) => parseAnnounced(address, onlySecureSockets).toString()),
      },
      transports: [tcp(), withKnock(webSockets({ https: tls && { cert: tls.cert, key: tls.key } })), circuits],
      connectionEncrypters: [socketTls(), withFrugalWrites(noiseOnDemand)],
      streamMuxers: [yamux()],
    },
    async listen(components, session) {
      const member = session.replicator !== undefined
      await listen(
        components.transportManager,
        session.engine,
        addresses ?? (member ? undefined : []),
        tls !== undefined,
      )
      // Strangers get no relay, and an open ring's members have to be at their own addresses.
      const relays = member && !session.keyring.open
      if (relays && addresses?.length !== 0) {
        serveAsRelay(components as RingstoreComponents & CircuitRelayServerComponents, session)
      }
      if (relays) {
        freeStuckChannelsAfter(session.signal, session.onError)
        await useWebRtc(components, session, stun)
      }
      if (options.lan === true) await searchLan(components, session)
    },
  }
}
