import { contentOf } from './content.js'
import { rateOf } from './load.js'

/**
 * One round on a swarm, the same for every system: put new blocks through each node in turn, then get each block once,
 * through another node than the one that put it.
 */
export async function blockRound(nodes, { put, get }, { round, count, blockBytes, inFlight }) {
  const blocks = Array.from({ length: count }, (_, index) =>
    Buffer.concat([...contentOf({ seed: `block ${round} ${index}`, sizeBytes: blockBytes })]),
  )
  const ids = []
  const putsPerSecond = await rateOf(count, inFlight, async (index) => {
    ids[index] = await put(nodes[index % nodes.length], blocks[index])
  })
  const getsPerSecond = await rateOf(count, inFlight, async (index) => {
    const offset = 1 + (Math.floor(index / nodes.length) % (nodes.length - 1))
    const bytes = await get(nodes[(index + offset) % nodes.length], ids[index])
    if (!bytes || !blocks[index].equals(bytes)) throw new Error(`Block ${index} came back wrong, or not at all.`)
  })
  return { putsPerSecond, getsPerSecond }
}
