import { noise } from '@chainsafe/libp2p-noise'
import { webSockets } from '@libp2p/websockets'
import { withFrugalWrites } from '../net/frugal-writes.ts'
import type * as OnNode from './network.ts'

export const networkOf: typeof OnNode.networkOf = async () => ({
  libp2p: {
    transports: [webSockets()],
    connectionEncrypters: [withFrugalWrites(noise())],
    // libp2p's browser default refuses plain WebSockets and private addresses, and real rings live there.
    connectionGater: { denyDialMultiaddr: () => false },
  },
  listen: async () => undefined,
})
