// One node with a million entries, beside one with a tenth as many.
import { startNodeIn } from '../harness/cli.js'
import { KiB } from '../harness/content.js'
import { inTurns, timed } from '../harness/load.js'
import { startSystem } from '../harness/remote.js'
import { connected } from '../harness/sources.js'

const MAX_RATIO = 1.5
const FILL_TIMEOUT_MS = 19 * 60 * 1000
const HELD = { seed: 'held', blockBytes: KiB }

export async function scale({ workspace, repeats, small }) {
  const [totals, calls] = small ? [[20_000, 2000], 200] : [[1_000_000, 100_000], 1000]

  async function fill(total) {
    const dataDir = workspace.newPath()
    const filler = await startSystem(workspace, 'ringstore-client')
    await filler.call('found', dataDir)
    const rate = await filler.call('putBlocks', { ...HELD, count: total }, FILL_TIMEOUT_MS)
    console.error(`  filled with ${total} blocks, at ${Math.round(rate)} a second`)
    await filler.call('stop')
    await filler.stop()
    return dataDir
  }

  async function measure(dataDir, total, round) {
    const { result: node, seconds } = await timed(() => startNodeIn(workspace, dataDir))
    const client = await connected(workspace, 'ringstore-client', await node.ask(['invite', '--role', 'writer']))
    // The gets are spread over all that was written, and none is repeated while the node runs.
    const step = total / calls
    const getMs = await client.call('timeGets', { ...HELD, count: calls, first: round % step, step })
    const putMs = await client.call('timePuts', { ...HELD, seed: `new ${round}`, count: calls / 2 })
    await client.stop()
    return { seconds, getMs, putMs, peakMiB: await node.stop() }
  }

  const contenders = []
  for (const total of totals) {
    const dataDir = await fill(total)
    contenders.push((round) => measure(dataDir, total, round))
  }
  const [large, tenth] = await inTurns(repeats, ...contenders)

  const [many, fewer] = totals.map((total) => total.toLocaleString('en'))
  const rowOf = (what, unit, figureOf) => ({
    work: `${many} entries on a node: ${what}`,
    unit,
    ours: large.map(figureOf),
    peer: { name: `with ${fewer}`, samples: tenth.map(figureOf) },
    maxRatio: MAX_RATIO,
  })
  return [
    ...['get', 'put'].flatMap((verb) =>
      ['p50', 'p99'].map((rank) => rowOf(`a ${verb}, ${rank}`, 'ms', (round) => round[`${verb}Ms`][rank])),
    ),
    rowOf('start-up', 's', ({ seconds }) => seconds),
    rowOf('peak memory', 'MiB', ({ peakMiB }) => peakMiB),
  ]
}
