// One Helia node with Bitswap. The light constructors add no bootstrap list, discovery, DHT or gateway.
import { withBitswap } from '@helia/bitswap'
import { withLibp2pLight } from '@helia/libp2p'
import { unixfs } from '@helia/unixfs'
import { multiaddr } from '@multiformats/multiaddr'
import { createHeliaLight } from 'helia'
import { CID } from 'multiformats/cid'
import { bytesIn, contentOf, filesOf, timeFolderRead, timeRead } from '../harness/content.js'
import { mapInFlight } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { libp2pOptions } from './libp2p-options.js'

/** Bitswap is slower with far fewer wants at once, and with far more. */
const FILES_IN_FLIGHT = 500

const helia = withBitswap(withLibp2pLight(createHeliaLight(), libp2pOptions()))
await helia.start()
const files = unixfs(helia)

async function readFolder(cid) {
  const entries = await Array.fromAsync(files.ls(cid))
  return mapInFlight(entries, FILES_IN_FLIGHT, async (entry) => [entry.name, await bytesIn(files.cat(entry.cid))])
}

serve({
  address: () => helia.libp2p.getMultiaddrs()[0].toString(),
  async connect(address) {
    await helia.libp2p.dial(multiaddr(address))
  },
  add: async (file) => (await files.addByteStream(contentOf(file))).toString(),
  async addFolder(folder) {
    const entries = filesOf(folder).map(([path, content]) => ({ path, content }))
    return (await Array.fromAsync(files.addAll(entries, { wrapWithDirectory: true }))).at(-1).cid.toString()
  },
  read: (cid) => timeRead(() => files.cat(CID.parse(cid))),
  readFolder: (cid) => timeFolderRead(() => readFolder(CID.parse(cid))),
})
