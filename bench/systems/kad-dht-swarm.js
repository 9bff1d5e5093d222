// libp2p nodes that are all servers of a private Kademlia DHT, on loopback.
import { setTimeout as sleep } from 'node:timers/promises'
import { kadDHT, passthroughMapper } from '@libp2p/kad-dht'
import { ping } from '@libp2p/ping'
import { createLibp2p } from 'libp2p'
import { serve } from '../harness/remote.js'
import { swarmRound } from '../harness/swarm-round.js'
import { libp2pOptions } from './libp2p-options.js'

const NAMESPACE = 'bench'
/** The size of a bucket, and the number of copies. */
const K = 20
/** With every node in one process, a request can wait longer than the default timeouts, and its value would be lost. */
const TIMEOUT_MS = 60_000
const nodes = []

const records = {
  newName: (seed) => Buffer.from(`/${NAMESPACE}/${seed}`),
  async put(node, bytes, key) {
    await node.contentRouting.put(key, bytes)
    return key
  },
  get: (node, key) => node.contentRouting.get(key),
}

function startNode(count) {
  const dht = kadDHT({
    protocol: '/bench/kad/1.0.0',
    clientMode: false,
    // The default drops loopback addresses.
    peerInfoMapper: passthroughMapper,
    networkDialTimeout: { minTimeout: TIMEOUT_MS },
    validators: { [NAMESPACE]: async () => undefined },
    selectors: { [NAMESPACE]: () => 0 },
  })
  return createLibp2p({
    ...libp2pOptions({ dht, ping: ping() }),
    connectionManager: {
      // Every node dials from the same address, which the default limits take for an attack.
      inboundConnectionThreshold: 4 * count,
      maxIncomingPendingConnections: 4 * count,
      inboundStreamProtocolNegotiationTimeout: TIMEOUT_MS,
      outboundStreamProtocolNegotiationTimeout: TIMEOUT_MS,
    },
    // Its pings over every connection would use the processor during the other systems' turns.
    connectionMonitor: { enabled: false },
  })
}

serve({
  async start({ count }) {
    while (nodes.length < count) {
      const node = await startNode(count)
      await Promise.all(nodes.map((other) => node.dial(other.getMultiaddrs())))
      nodes.push(node)
    }
    while (nodes.some(({ services }) => services.dht.routingTable.size < K)) await sleep(100)
  },
  recordRound: (load) => swarmRound(nodes, records, load),
})
