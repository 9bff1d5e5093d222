// Loaded into a node with --import and --expose-gc. It answers each message with what the process holds.
import { readdirSync } from 'node:fs'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { isMainThread } from 'node:worker_threads'

async function report() {
  // Finalizers run between the two, and what they let go of goes in the second.
  globalThis.gc()
  await nextTurn()
  globalThis.gc()
  const { heapUsed, external, rss } = process.memoryUsage()
  // Open files and sockets, and the timers that keep the process alive.
  const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout')
  process.send({
    heapBytes: heapUsed + external,
    rssBytes: rss,
    handles: readdirSync('/dev/fd').length + timers.length,
  })
}

if (isMainThread) process.on('message', () => void report()).on('disconnect', () => process.exit())
