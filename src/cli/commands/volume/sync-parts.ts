import { realPathOf, diskKeepingOwnerOf } from '../../../sync/disk.ts'
import type { Stage, SyncParts } from '../../../sync/index.ts'
import { systemClock } from '../../../time/clock.ts'
import { counted } from '../../../words.ts'
import type { Context } from '../../context.ts'
import { withProgress } from '../../progress.ts'

const files = (done: number): string => counted(done, 'file')

const STAGES: Record<Stage, Parameters<typeof withProgress>[0]> = {
  scanning: { label: 'Looking at', describe: files },
  comparing: { label: 'Comparing', describe: files },
  verifying: { label: 'Verifying', describe: () => 'the volume' },
  pushing: { label: 'Pushing' },
  pulling: { label: 'Pulling' },
}

/** This machine and its terminal, as push and pull use them. */
export function machineParts(context: Context): Omit<SyncParts, 'volume' | 'losses'> {
  const dataDir = realPathOf(context.dataDir)
  return {
    fs: diskKeepingOwnerOf(dataDir),
    clock: systemClock,
    dataDir,
    signal: context.signal,
    onNote: (message) => context.notice(message),
    during: (stage, work) => withProgress(STAGES[stage], work),
  }
}
