import { noise } from '@chainsafe/libp2p-noise'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import type { Libp2pOptions } from 'libp2p'
import { parseAddress } from '../net/addresses.ts'
import { withFrugalWrites } from '../net/frugal-writes.ts'
import { socketTls } from '../net/tls/encrypter.ts'
import type { NodeOptions } from './api.ts'
import type { RingstoreComponents } from './components.ts'
import { listen } from './listen.ts'
import type { Session } from './session.ts'

/** How a standalone node reaches others. Bundlers take `network.browser.ts` in place of this file. */
export interface Network {
  libp2p: Libp2pOptions
  /** Opens the listeners, once it is known whether the node is a member. */
  listen(components: RingstoreComponents, session: Session): Promise<void>
}

export async function networkOf(options: NodeOptions): Promise<Network> {
  const addresses = options.listen?.map(parseAddress)
  return {
    libp2p: {
      addresses: { announce: options.announce?.map((address) => parseAddress(address).toString()) },
      transports: [tcp(), webSockets()],
      connectionEncrypters: [socketTls(), withFrugalWrites(noise())],
    },
    listen: ({ transportManager }, { engine, replicator }) =>
      listen(transportManager, engine, addresses ?? (replicator === undefined ? [] : undefined)),
  }
}
