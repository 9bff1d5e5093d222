// What a transaction costs beside a put, what is left of that when eight clients contend, and the pause after a death.
import { setTimeout as sleep } from 'node:timers/promises'
import { startNodeIn, startRing, untilSettled } from '../harness/cli.js'
import { inTurns } from '../harness/load.js'
import { connected } from '../harness/sources.js'

const MEMBERS = 3
const CLIENTS = 8
const MAX_GAP_MS = 2000
/** Time for every client to get its order. */
const LEAD_MS = 100
/** A death comes at a random moment within this time, so that it meets every step of a transaction. */
const SPREAD_MS = 100

export async function transactions({ workspace, repeats, small }) {
  const [count, spanMs] = small ? [30, 1000] : [100, 2000]
  const { nodes } = await startRing(workspace, MEMBERS)
  const invite = await nodes[0].ask(['invite', '--role', 'writer'])
  const newClient = () => connected(workspace, 'ringstore-counter', invite)
  const clients = await Promise.all(Array.from({ length: CLIENTS }, newClient))

  const timeWrites = (kind) => (round) => clients[0].call('timeWrites', { name: `${kind} ${round}`, kind, count })
  const [transactionMs, putMs] = await inTurns(repeats, timeWrites('transaction'), timeWrites('put'))

  const contend = (some) => (round) => incrementTogether(some, `${some.length} clients ${round}`, spanMs)
  const [together, alone] = await inTurns(repeats, contend(clients), contend(clients.slice(0, 1)))

  let deaths = 0
  const gapAfter = (signal) => async (round) => {
    // A client avoids for a while a host that has failed it, so they take turns.
    const client = clients[deaths++ % CLIENTS]
    const gapMs = await gapAfterDeath({ workspace, nodes, client }, signal, `${signal} ${round}`)
    await untilSettled(nodes)
    return gapMs
  }
  const [killed, frozen] = await inTurns(repeats, gapAfter('SIGKILL'), gapAfter('SIGSTOP'))

  const gapRow = (how, ours) => ({
    work: `the longest gap after ${how} of the leading host`,
    unit: 'ms',
    ours,
    max: MAX_GAP_MS,
  })
  return [
    {
      work: 'read and increment with no contention, p50',
      unit: 'ms',
      ours: transactionMs,
      peer: { name: "a table's put", samples: putMs },
      maxRatio: 2,
    },
    {
      work: `${CLIENTS} clients increment one counter`,
      unit: 'commits/s',
      ours: together.map(({ perSecond }) => perSecond),
      peer: { name: 'one client', samples: alone.map(({ perSecond }) => perSecond) },
      minRatio: 0.5,
    },
    {
      work: `the slowest of the ${CLIENTS} clients' share of the commits`,
      unit: '%',
      ours: together.map(({ leastPercent }) => leastPercent),
      peer: { name: 'an equal share', samples: [100 / CLIENTS] },
    },
    gapRow('kill -9', killed),
    gapRow('SIGSTOP', frozen),
  ]
}

async function incrementTogether(clients, name, spanMs) {
  // This makes the table and its register, and each client's connections, before the clock starts.
  const first = await Promise.all(clients.map((client) => client.call('incrementOnce', name)))
  const fromMs = Date.now() + LEAD_MS
  const order = { name, fromMs, toMs: fromMs + spanMs }
  const results = await Promise.all(clients.map((client) => client.call('incrementBetween', order)))
  const numbers = [...first, ...results.flatMap((result) => result.numbers)].sort((a, b) => a - b)
  if (numbers.some((number, index) => number !== index + 1)) throw new Error('A number was skipped, or given twice.')
  const counts = results.map(({ inTime }) => inTime)
  const total = counts.reduce((sum, each) => sum + each)
  return { perSecond: (total * 1000) / spanMs, leastPercent: (100 * Math.min(...counts)) / Math.max(1, total) }
}

/** Sends the signal to the host that leads a client's transactions, and brings that host back afterwards. */
async function gapAfterDeath({ workspace, nodes, client }, signal, name) {
  const leader = await client.call('startLoad', name)
  const index = nodes.findIndex(({ peerId }) => peerId === leader)
  await sleep(Math.random() * SPREAD_MS)
  if (signal === 'SIGKILL') await nodes[index].kill()
  else process.kill(nodes[index].pid, signal)
  const gapMs = await client.call('endLoad')
  if (signal === 'SIGKILL') nodes[index] = await startNodeIn(workspace, nodes[index].dataDir)
  else process.kill(nodes[index].pid, 'SIGCONT')
  return gapMs
}
