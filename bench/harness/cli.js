import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

const BIN = fileURLToPath(new URL('../../dist/cli/bin.js', import.meta.url))
const PEAK_MEMORY = new URL('peak-memory.js', import.meta.url).href
const LOOPBACK = ['--listen', '/ip4/127.0.0.1/tcp/0', '--http', '127.0.0.1:0']
const SETTLE_TIMEOUT_MS = 60_000
const SETTLE_POLL_MS = 100

/**
 * Runs `ringstore start` on a new folder, and resolves when it prints that it is ready. With a `launcher`, which
 * puts it in a namespace, it listens on its default addresses.
 */
export function startNode(workspace, invite, flags = [], launcher) {
  return startNodeIn(workspace, workspace.newPath(), [...flags, ...(invite ? ['--join', invite] : [])], launcher)
}

/** The same on a given folder, which may be that of a node that has stopped. */
export async function startNodeIn(workspace, dataDir, flags = [], launcher) {
  const spawn = (args) =>
    workspace.spawn(`ringstore ${args[0]}`, ['--import', PEAK_MEMORY, BIN, ...args, '--data', dataDir], { launcher })
  const running = spawn(['start', ...(launcher ? [] : LOOPBACK), ...flags])
  const ready = await untilReady(running)

  /** Runs a command against this node. `input` feeds its stdin, and `read` consumes its stdout. */
  async function run(args, { input = [], read = text } = {}) {
    const command = spawn(args)
    const [output, fed] = await Promise.allSettled([read(command.child.stdout), pipeline(input, command.child.stdin)])
    if ((await command.ended) !== 0) throw await command.failure()
    if (output.status === 'rejected' || fed.status === 'rejected') throw output.reason ?? fed.reason
    return { output: output.value, peakMiB: peakMiBOf(command) }
  }

  return {
    pid: running.child.pid,
    peerId: /12D3\w+/.exec(ready)?.[0],
    dataDir,
    run,
    /** What a command prints, without the line break. */
    ask: async (args, input) => (await run(args, { input })).output.trim(),
    /** As `kill -9` does. */
    async kill() {
      running.child.kill('SIGKILL')
      await running.ended
    },
    /** Stops the node, and returns its peak resident memory. */
    async stop() {
      await running.stop()
      return peakMiBOf(running)
    },
  }
}

/**
 * Founds a ring of `count` processes, and resolves once each knows the others and has settled. `flags` is a list, or a
 * function that makes one for each node.
 */
export async function startRing(workspace, count, flags) {
  const nextFlags = typeof flags === 'function' ? flags : () => flags
  const nodes = [await startNode(workspace, undefined, await nextFlags())]
  const invite = await nodes[0].ask(['invite'])
  while (nodes.length < count) nodes.push(await startNode(workspace, invite, await nextFlags()))
  await untilSettled(nodes)
  return { nodes, invite }
}

export async function untilSettled(nodes) {
  const deadline = performance.now() + SETTLE_TIMEOUT_MS
  for (const node of nodes) {
    for (;;) {
      const status = JSON.parse(await node.ask(['status', '--json']))
      if (status.members === nodes.length && status.phase === 'settled') break
      if (performance.now() > deadline)
        throw new Error(`The ring did not settle. A node says ${JSON.stringify(status)}`)
      await sleep(SETTLE_POLL_MS)
    }
  }
}

async function untilReady(running) {
  for await (const line of createInterface(running.child.stdout)) {
    if (line.startsWith('ready')) return line
  }
  throw await running.failure()
}

function peakMiBOf(running) {
  const kib = /^peak KiB (\d+)$/m.exec(running.stderr())?.[1]
  if (kib === undefined) throw new Error(`A process did not exit in good order:\n${running.stderr()}`)
  return Number(kib) / 1024
}
