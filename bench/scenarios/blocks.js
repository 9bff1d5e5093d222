// Small blocks on a swarm in one process.
import { KiB } from '../harness/content.js'
import { inTurns } from '../harness/load.js'
import { startSystem } from '../harness/remote.js'
import { versioned } from '../harness/report.js'

const NODES = 32

export async function blocks({ workspace, repeats, small }) {
  const load = { count: small ? 500 : 5000, valueBytes: KiB, inFlight: 32 }
  const contenders = []
  for (const system of ['ringstore-swarm', 'hyperdht-swarm']) {
    const swarm = await startSystem(workspace, system)
    await swarm.call('start', { count: NODES, dataDir: workspace.newPath() })
    contenders.push((round) => swarm.call('blockRound', { round, ...load }))
  }
  const [ours, theirs] = await inTurns(repeats, ...contenders)

  const name = await versioned('hyperdht', 'hyperdht')
  const rowOf = (verb, figure) => ({
    work: `${verb} 1 KiB blocks, ${NODES} nodes`,
    unit: `${verb}s/s`,
    ours: ours.map((round) => round[figure]),
    peer: { name, samples: theirs.map((round) => round[figure]) },
  })
  return [{ ...rowOf('get', 'getsPerSecond'), minRatio: 1 }, rowOf('put', 'putsPerSecond')]
}
