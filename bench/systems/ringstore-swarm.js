// A testnet on loopback, with every node on disk.
import { blockRound } from '../harness/block-rounds.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const { createTestnet } = await importBuilt('ringstore/testnet')

const blocks = {
  put: (node, bytes) => node.blocks.put(bytes),
  get: (node, cid) => node.blocks.get(cid),
}
let testnet

serve({
  start: async ({ count, dataDir }) => void (testnet = await createTestnet(count, { dataDir })),
  blockRound: (load) => blockRound(testnet.nodes, blocks, load),
})
