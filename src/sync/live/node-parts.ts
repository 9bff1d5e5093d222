import { NotAuthorizedError, UnavailableError } from '../../errors.ts'
import type { Ringstore } from '../../index.ts'
import { systemClock } from '../../time/clock.ts'
import { diskKeepingOwnerOf, realPathOf } from '../disk.ts'
import type { LiveParts } from './api.ts'

/** This machine and its running node, as synced folders use them. */
export function nodeParts(node: Ringstore, givenDataDir: string, say: LiveParts['say']): LiveParts {
  const dataDir = realPathOf(givenDataDir)
  return {
    fs: diskKeepingOwnerOf(dataDir),
    clock: systemClock,
    dataDir,
    say,
    open: (volume, access, signal) => node.volumes.open(volume, { ...access, signal }),
    losses: (signal) => lossesKnownTo(node, signal),
    async wantedCopies(signal) {
      const { replicas, members } = await node.status({ signal })
      // One copy is short in any ring, even one that has no second host.
      return Math.min(replicas, Math.max(2, members))
    },
  }
}

/** The ids of the ring's losses, as far as this node can tell. A guest is not told of any. */
export async function lossesKnownTo(node: Ringstore, signal: AbortSignal): Promise<string[]> {
  try {
    return (await node.losses.list({ signal })).map(({ id }) => id)
  } catch (error) {
    if (error instanceof NotAuthorizedError || error instanceof UnavailableError) return []
    throw error
  }
}
