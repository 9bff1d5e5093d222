// Whether nodes leak. Three stay up under a steady load, while other members and clients come and go around them.
import { setTimeout as sleep } from 'node:timers/promises'
import { startNode, startNodeIn } from '../harness/cli.js'
import { MiB } from '../harness/content.js'
import { medianOf, short } from '../harness/figures.js'
import { until } from '../harness/load.js'
import { startProbedNode } from '../harness/probed-node.js'
import { connected } from '../harness/sources.js'

const STAYERS = 3
const COPIES = 3
/** The delays are so short that what is lost is repaired, and what is removed is freed, within a round. */
const FULL = { rounds: 20, roundMs: 60_000, flags: ['--repair-delay', '10s', '--trash', '5s'] }
const SMALL = { rounds: 4, roundMs: 8000, flags: ['--repair-delay', '1s', '--trash', '1s'] }
const SETTLE = { timeoutMs: 120_000, pollMs: 250 }

/** The last quarter over the second. One handle leaked in each round would be well above this. */
const MAX_GROWTH = { heap: 1.1, handles: 1.15 }
/** A full run adds and removes 60 MiB. */
const MAX_STORED_MIB = 16

export async function soak({ workspace, small }) {
  const size = small ? SMALL : FULL
  const { flags } = size
  const stayers = []
  try {
    stayers.push(await startProbedNode(workspace, flags))
    const invite = await stayers[0].ask(['invite'])
    while (stayers.length < STAYERS) stayers.push(await startProbedNode(workspace, [...flags, '--join', invite]))
    return await run(workspace, stayers, invite, size)
  } finally {
    await Promise.all(stayers.map((node) => node.kill()))
  }
}

async function run(workspace, stayers, invite, { rounds, roundMs, flags }) {
  const writers = await stayers[0].ask(['invite', '--role', 'writer'])
  const newClient = () => connected(workspace, 'ringstore-visitor', writers)
  let passer = await startNode(workspace, invite, flags)
  const owner = await newClient()
  const cids = await owner.call('fill')
  await owner.stop()

  /** The passing member dies and returns. Another joins, and the first either leaves or dies for good. */
  async function churn(leaves) {
    const start = performance.now()
    await until(start + 0.1 * roundMs)
    await passer.kill()
    await until(start + 0.2 * roundMs)
    const returned = await startNodeIn(workspace, passer.dataDir)
    await until(start + 0.4 * roundMs)
    passer = await startNode(workspace, invite, flags)
    await untilRingOf(STAYERS + 2, stayers)
    await until(start + 0.6 * roundMs)
    if (leaves) await returned.ask(['leave'])
    await returned.kill()
    await untilRingOf(STAYERS + 1, stayers)
  }

  const samples = []
  const errors = []
  for (let round = 0; round < rounds; round++) {
    const client = await newClient()
    const visit = client.call('visit', { cids, visit: round, seconds: roundMs / 1000 })
    errors.push(...(await Promise.all([visit, churn(round % 2 === 0)]))[0])
    // Half of the clients vanish without a word.
    if (round % 4 < 2) await client.call('stop')
    await client.stop()
    // Always at this point of a round, so that the samples are of rings of one shape.
    samples.push(await Promise.all(stayers.map(sampleOf)))
    const shown = samples.at(-1).map(({ heapMiB, handles }) => `${short(heapMiB)} MiB, ${handles} handles`)
    console.error(`  round ${round + 1} of ${rounds}: ${shown.join('; ')}`)
  }
  for (const message of [...new Set(errors)].slice(0, 3)) console.error(`  ${message}`)
  const lacking = await copiesLacking(await newClient(), cids)

  const heading = `${short((rounds * roundMs) / 60_000)} minutes of load and churn`
  const storedMiB = Math.max(...samples.flat().map((sample) => sample.storedMiB))
  const rowOf = (what, unit, figure) => ({ work: `${heading}: ${what}`, unit, ...worstGrowth(samples, figure) })
  return [
    { ...rowOf('heap and buffers after a collection', 'MiB', 'heapMiB'), maxRatio: MAX_GROWTH.heap },
    { ...rowOf('files, sockets and timers', 'handles', 'handles'), maxRatio: MAX_GROWTH.handles },
    rowOf('resident memory', 'MiB', 'rssMiB'),
    { work: `${heading}: stored on a node`, unit: 'MiB', ours: [storedMiB], max: MAX_STORED_MIB },
    { work: `${heading}: failures and wrong reads`, unit: 'calls', ours: [errors.length], max: 0 },
    { work: `${heading}: missing of any block at the end`, unit: 'copies', ours: [lacking], max: 0 },
  ]
}

async function sampleOf(node) {
  const { heapBytes, rssBytes, handles } = await node.probe()
  const storedBytes = await node.metric('ringstore_stored_bytes')
  return { heapMiB: heapBytes / MiB, rssMiB: rssBytes / MiB, handles, storedMiB: storedBytes / MiB }
}

/** The last quarter of the run beside the second, for the node on which the figure grew most. The first warms up. */
function worstGrowth(samples, figure) {
  const quarter = (number, node) =>
    samples
      .slice(((number - 1) * samples.length) / 4, (number * samples.length) / 4)
      .map((round) => round[node][figure])
  const growthOf = (node) => medianOf(quarter(4, node)) / medianOf(quarter(2, node))
  const [worst] = [...samples[0].keys()].sort((a, b) => growthOf(b) - growthOf(a))
  return { ours: quarter(4, worst), peer: { name: 'in the second quarter', samples: quarter(2, worst) } }
}

/** The last death may still be being repaired. */
async function copiesLacking(client, cids) {
  for (const deadline = performance.now() + SETTLE.timeoutMs; ; await sleep(SETTLE.pollMs)) {
    const lacking = Math.max(0, COPIES - (await client.call('fewestCopies', cids)))
    if (lacking === 0 || performance.now() > deadline) return lacking
  }
}

async function untilRingOf(count, nodes) {
  const deadline = performance.now() + SETTLE.timeoutMs
  for (;;) {
    const states = await Promise.all(nodes.map((node) => node.health()))
    if (states.every(({ members, phase }) => members === count && phase === 'settled')) return
    if (performance.now() > deadline) throw new Error(`The ring did not settle at ${count}: ${JSON.stringify(states)}`)
    await sleep(SETTLE.pollMs)
  }
}
