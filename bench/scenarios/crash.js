// The slowest gets and puts of a steady load, in the middle of which two node processes are killed.
import { setTimeout as sleep } from 'node:timers/promises'
import { startNodeIn, startRing, untilSettled } from '../harness/cli.js'
import { KiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { connected } from '../harness/sources.js'

const KILLED = 2
const MAX_MS = 300
/** Of gets, and as many of puts. It leaves the processors some room, so that the tail is the crash's and not a queue's. */
const PER_SECOND = 200

export async function crash({ workspace, repeats, small }) {
  const [members, count] = small ? [6, 600] : [16, 2000]
  const { nodes } = await startRing(workspace, members)
  const client = await connected(workspace, 'ringstore-client', await nodes[0].ask(['invite', '--role', 'writer']))
  const gets = { seed: 'held', count, blockBytes: KiB }
  await client.call('putBlocks', gets)

  const [rounds] = await inTurns(repeats, async (round) => {
    const victims = Array.from({ length: KILLED }, (_, index) => (round * KILLED + index) % members)
    const puts = { ...gets, seed: `new ${round}` }
    const [result] = await Promise.all([
      client.call('steadyLoad', { gets, puts, perSecond: PER_SECOND }),
      sleep((count / PER_SECOND / 3) * 1000).then(() => Promise.all(victims.map((index) => nodes[index].kill()))),
    ])
    for (const message of new Set([...result.get.errors, ...result.put.errors].slice(0, 3)))
      console.error(`  ${message}`)
    for (const index of victims) nodes[index] = await startNodeIn(workspace, nodes[index].dataDir)
    await untilSettled(nodes)
    return result
  })

  const rowOf = (what, unit, figureOf) => ({
    work: `${KILLED} of ${members} nodes die: ${what}`,
    unit,
    ours: rounds.map(figureOf),
  })
  return [
    ...['get', 'put'].flatMap((verb) => [
      rowOf(`a ${verb}, p50`, 'ms', (round) => round[verb].ms.p50),
      { ...rowOf(`a ${verb}, p99.9`, 'ms', (round) => round[verb].ms['p99.9']), max: MAX_MS },
    ]),
    { ...rowOf('failures', 'calls', ({ get, put }) => get.errors.length + put.errors.length), max: 0 },
  ]
}
