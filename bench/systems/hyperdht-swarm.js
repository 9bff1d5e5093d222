// hyperdht's own testnet, which binds to loopback and has no public bootstrap list.
import HyperDHT from 'hyperdht'
import createTestnet from 'hyperdht/testnet.js'
import { serve } from '../harness/remote.js'
import { swarmRound } from '../harness/swarm-round.js'

const blocks = {
  put: async (node, bytes) => (await node.immutablePut(bytes)).hash,
  get: async (node, hash) => (await node.immutableGet(hash))?.value,
}
const records = {
  newName: () => HyperDHT.keyPair(),
  put: async (node, bytes, keyPair) => (await node.mutablePut(keyPair, bytes)).publicKey,
  get: async (node, publicKey) => (await node.mutableGet(publicKey))?.value,
}
let testnet

serve({
  start: async ({ count }) => void (testnet = await createTestnet(count, { host: '127.0.0.1' })),
  blockRound: (load) => swarmRound(testnet.nodes, blocks, load),
  recordRound: (load) => swarmRound(testnet.nodes, records, load),
})
