// Small blocks on a swarm in one process.
import { inTurns } from '../harness/load.js'
import { versioned } from '../harness/report.js'
import { loadOf, NODES, startSwarm } from '../harness/swarm.js'

export async function blocks({ workspace, repeats, small }) {
  const swarms = [await startSwarm(workspace, 'ringstore'), await startSwarm(workspace, 'hyperdht')]
  const [ours, theirs] = await inTurns(
    repeats,
    ...swarms.map((swarm) => (round) => swarm.call('blockRound', { round, ...loadOf(small) })),
  )

  const name = await versioned('hyperdht', 'hyperdht')
  const rowOf = (verb, figure) => ({
    work: `${verb} 1 KiB blocks, ${NODES} nodes`,
    unit: `${verb}s/s`,
    ours: ours.map((round) => round[figure]),
    peer: { name, samples: theirs.map((round) => round[figure]) },
  })
  return [
    { ...rowOf('get', 'getsPerSecond'), minRatio: 3 },
    { ...rowOf('put', 'putsPerSecond'), minRatio: 2 },
  ]
}
