import { bytesOf } from './content.js'
import { percentilesOf } from './load.js'
import { otherNode } from './swarm-round.js'

/** Far above any delivery that works. It turns a write that is never heard of into an error. */
const WATCH_TIMEOUT_MS = 30_000

/** Changes records one at a time, and times each from the start of its write until a watcher on another node has it. */
export async function watchRound(nodes, { round, count, valueBytes }) {
  const delaysMs = []
  for (let index = 0; index < count; index++) {
    const key = `watched ${round} ${index}`
    const value = bytesOf({ seed: key, sizeBytes: valueBytes })
    const { records } = nodes[index % nodes.length]
    await records.put(key, 'first')
    const watch = otherNode(nodes, index).records.watch(key, { signal: AbortSignal.timeout(WATCH_TIMEOUT_MS) })
    const states = watch[Symbol.asyncIterator]()
    // The present state comes first, and shows that the watch is in place.
    await states.next()

    const start = performance.now()
    const [heardAt] = await Promise.all([arrivalOf(value, states), records.put(key, value)])
    delaysMs.push(heardAt - start)
    await states.return()
  }
  return percentilesOf(delaysMs)
}

async function arrivalOf(value, states) {
  for (;;) {
    const { done, value: state } = await states.next()
    if (done) throw new Error('A watch ended before it heard of the write.')
    if (state !== undefined && value.equals(state.value)) return performance.now()
  }
}
