// A client that either floods a node or uses it modestly.
import { setTimeout as sleep } from 'node:timers/promises'
import { bytesOf, KiB, MiB } from '../harness/content.js'
import { mapInFlight } from '../harness/load.js'
import { serve } from '../harness/remote.js'
import { importBuilt } from './ringstore-package.js'

const SIZES = { small: KiB, large: MiB }

const { createNode } = await importBuilt('ringstore')
const filler = bytesOf({ seed: 'flood', sizeBytes: SIZES.large })
let node, held, load
let turn = 0

/** The client checks every block that it gets against its CID. */
const CALLS = {
  smallGets: () => node.blocks.get(held.small[turn++ % held.small.length]),
  largeGets: () => node.blocks.get(held.large[turn++ % held.large.length]),
  largePuts() {
    // A block that the node has already would not be sent.
    const bytes = Buffer.from(filler)
    bytes.writeUInt32BE(turn++)
    return node.blocks.put(bytes)
  },
}

/** Keeps this many calls of each kind in flight, and counts from when `riseMs` have passed. */
async function begin({ inFlight, riseMs }) {
  const tally = { served: 0, refused: 0, stopped: false }
  async function lane(call) {
    while (!tally.stopped) {
      try {
        await call()
        tally.served++
      } catch (error) {
        if (error.name !== 'QuotaExceededError' && error.name !== 'UnavailableError') throw error
        tally.refused++
      }
    }
  }
  const lanes = Object.entries(inFlight).flatMap(([kind, count]) =>
    Array.from({ length: count }, () => lane(CALLS[kind])),
  )
  await sleep(riseMs)
  tally.served = 0
  const start = performance.now()
  return async function end() {
    const result = { perSecond: (tally.served * 1000) / (performance.now() - start), refused: tally.refused }
    tally.stopped = true
    await Promise.all(lanes)
    return result
  }
}

serve({
  connect: async (invite) => void (node = await createNode({ invite, listen: [] })),
  /** Stores this many blocks of each size, to get later. */
  async fill({ seed, counts }) {
    held = {}
    for (const [size, length] of Object.entries(counts)) {
      const contents = Array.from({ length }, (_, index) => ({ seed: `${seed} ${index}`, sizeBytes: SIZES[size] }))
      held[size] = await mapInFlight(contents, 32, (content) => node.blocks.put(bytesOf(content)))
    }
  },
  begin: async (terms) => void (load = await begin(terms)),
  end: () => load(),
  async measure({ inFlight, windowMs }) {
    const end = await begin({ inFlight, riseMs: 0 })
    await sleep(windowMs)
    return end()
  },
})
