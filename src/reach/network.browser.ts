// These builds of noise and yamux share libp2p's own dependencies, which saves a page 9 KB.
import { noise } from '@libp2p/noise'
import { webSockets } from '@libp2p/websockets'
import { yamux } from '@libp2p/yamux'
import { InvalidInputError } from '../errors.ts'
import { circuitsOnDemand } from '../net/circuits-on-demand.ts'
import { withFrugalWrites } from '../net/frugal-writes.ts'
import { parseStunServers } from '../net/stun-urls.ts'
import type * as OnNode from './network.ts'
import { followPage } from './page-events.ts'

export const networkOf: typeof OnNode.networkOf = async (options) => {
  if (options.lan === true || options.tls !== undefined) {
    throw new InvalidInputError('A browser cannot listen, so leave out the options lan and tls.')
  }
  const stun = parseStunServers(options.stun)
  const circuits = options.store === true ? (await import('../net/circuits.ts')).circuits : circuitsOnDemand
  return {
    libp2p: {
      transports: [webSockets(), circuits],
      connectionEncrypters: [withFrugalWrites(noise())],
      streamMuxers: [yamux()],
      // To resolve /dnsaddr, libp2p would ask public servers. Other names are the browser's to resolve.
      dns: { query: () => Promise.reject(new Error('a page cannot look up /dnsaddr; announce a /dns address')) },
      // libp2p's browser default refuses plain WebSockets and private addresses, and real rings live there.
      connectionGater: { denyDialMultiaddr: () => false },
    },
    async listen(components, session) {
      followPage(components, session)
      if (session.replicator !== undefined)
        await (await import('../host/member-role.ts')).useWebRtc(components, session, stun)
    },
  }
}
