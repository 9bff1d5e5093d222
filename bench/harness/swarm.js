// The swarm and the load that blocks and records are measured with.
import { KiB } from './content.js'
import { startSystem } from './remote.js'

export const NODES = 32

export function loadOf(small) {
  return { count: small ? 300 : 2000, valueBytes: KiB, inFlight: 32 }
}

export async function startSwarm(workspace, system) {
  const swarm = await startSystem(workspace, `${system}-swarm`)
  await swarm.call('start', { count: NODES, dataDir: workspace.newPath() })
  return swarm
}
