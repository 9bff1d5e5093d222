import type { Purged, Unpurged } from '../../index.ts'
import { flagParam, requiredParam, type Call } from '../call.ts'

export async function purge(call: Call): Promise<Purged> {
  return call.node.purge(requiredParam(call, 'user'), { dryRun: flagParam(call, 'dryRun'), signal: call.signal })
}

export async function unpurge(call: Call): Promise<Unpurged> {
  return call.node.unpurge(requiredParam(call, 'user'), { signal: call.signal })
}
