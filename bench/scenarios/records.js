// Mutable records on a swarm in one process.
import { KiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { startSystem } from '../harness/remote.js'
import { versioned } from '../harness/report.js'

const NODES = 32
const MAX_WATCH_MS = 50

export async function records({ workspace, repeats, small }) {
  const load = { count: small ? 500 : 5000, valueBytes: KiB, inFlight: 32 }
  const swarms = []
  for (const system of ['ringstore-swarm', 'hyperdht-swarm']) {
    const swarm = await startSystem(workspace, system)
    await swarm.call('start', { count: NODES, dataDir: workspace.newPath() })
    swarms.push(swarm)
  }
  const [ours, theirs, watches] = await inTurns(
    repeats,
    ...swarms.map((swarm) => (round) => swarm.call('recordRound', { round, ...load })),
    (round) => swarms[0].call('watchRound', { round, count: small ? 32 : 256, valueBytes: KiB }),
  )

  const name = await versioned('hyperdht', 'hyperdht')
  const rowOf = (work, unit, figureOf) => ({
    work,
    unit,
    ours: ours.map(figureOf),
    peer: { name, samples: theirs.map(figureOf) },
  })
  const rowsOf = (verb) => [
    {
      ...rowOf(`${verb} 1 KiB records, ${NODES} nodes`, `${verb}s/s`, (round) => round[`${verb}sPerSecond`]),
      minRatio: 1,
    },
    ...['p50', 'p99', 'p99.9'].map((rank) =>
      rowOf(`a record ${verb}, ${rank}`, 'ms', (round) => round[`${verb}Ms`][rank]),
    ),
  ]
  const watchRows = ['p50', 'p99', 'slowest'].map((rank) => ({
    work: `a watcher hears of a write, ${rank}`,
    unit: 'ms',
    ours: watches.map((round) => round[rank]),
    max: MAX_WATCH_MS,
  }))
  return [...rowsOf('get'), ...rowsOf('put'), ...watchRows]
}
