// Preloaded into a node. At each SIGUSR2 it collects garbage, and prints what the process still holds to stderr.
import { EventEmitter, getEventListeners } from 'node:events'
import { getHeapSpaceStatistics, queryObjects } from 'node:v8'

const sample = setTimeout(() => {}, 0)
const Timeout = sample.constructor

/** Node has no list of all listeners, so this notes, weakly, whatever is given one and for which events. */
const targets = new Set()
const eventsOf = new WeakMap()

function watch(prototype, method) {
  const original = prototype[method]
  prototype[method] = function (event, ...rest) {
    if (!eventsOf.has(this)) {
      eventsOf.set(this, new Set())
      targets.add(new WeakRef(this))
    }
    eventsOf.get(this).add(event)
    return original.call(this, event, ...rest)
  }
}

function countListeners() {
  let count = 0
  for (const reference of targets) {
    const target = reference.deref()
    if (target === undefined) targets.delete(reference)
    else for (const event of eventsOf.get(target)) count += getEventListeners(target, event).length
  }
  return count
}

/** Compiled code is left out, since it grows for as long as the compiler finds work. */
function heapBytes() {
  const spaces = getHeapSpaceStatistics().filter(({ space_name: name }) => !/code|trusted/.test(name))
  return spaces.reduce((sum, space) => sum + space.space_used_size, 0)
}

watch(EventTarget.prototype, 'addEventListener')
for (const method of ['on', 'addListener', 'prependListener']) watch(EventEmitter.prototype, method)

let taken = 0
process.on('SIGUSR2', () => {
  // Unlike the list of active resources, this counts timers that do not keep the process alive.
  const timers = queryObjects(Timeout, { format: 'summary' }).filter((text) =>
    text.includes('_destroyed: false'),
  ).length
  const listeners = countListeners()
  globalThis.gc()
  const census = { timers, listeners, heapBytes: heapBytes(), bufferBytes: process.memoryUsage().arrayBuffers }
  process.stderr.write(`census ${++taken} ${JSON.stringify(census)}\n`)
})
