// hyperdht's own testnet, which binds to loopback and has no public bootstrap list.
import createTestnet from 'hyperdht/testnet.js'
import { blockRound } from '../harness/block-rounds.js'
import { serve } from '../harness/remote.js'

const blocks = {
  put: async (node, bytes) => (await node.immutablePut(bytes)).hash,
  get: async (node, hash) => (await node.immutableGet(hash))?.value,
}
let testnet

serve({
  start: async ({ count }) => void (testnet = await createTestnet(count, { host: '127.0.0.1' })),
  blockRound: (load) => blockRound(testnet.nodes, blocks, load),
})
