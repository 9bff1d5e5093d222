// One Helia node with Bitswap. The light constructors add no bootstrap list, discovery, DHT or gateway.
import { withBitswap } from '@helia/bitswap'
import { withLibp2pLight } from '@helia/libp2p'
import { unixfs } from '@helia/unixfs'
import { identify } from '@libp2p/identify'
import { noise } from '@libp2p/noise'
import { tcp } from '@libp2p/tcp'
import { yamux } from '@libp2p/yamux'
import { multiaddr } from '@multiformats/multiaddr'
import { createHeliaLight } from 'helia'
import { CID } from 'multiformats/cid'
import { contentOf, timeRead } from '../harness/content.js'
import { serve } from '../harness/remote.js'

const helia = withBitswap(
  withLibp2pLight(createHeliaLight(), {
    addresses: { listen: ['/ip4/127.0.0.1/tcp/0'] },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { identify: identify() },
  }),
)
await helia.start()
const files = unixfs(helia)

serve({
  address: () => helia.libp2p.getMultiaddrs()[0].toString(),
  async connect(address) {
    await helia.libp2p.dial(multiaddr(address))
  },
  add: async (file) => (await files.addByteStream(contentOf(file))).toString(),
  read: (cid) => timeRead(() => files.cat(CID.parse(cid))),
})
