import { keepOwner } from '../../../storage/data-folder.ts'
import type { FileSystem, Stage, SyncParts } from '../../../sync/index.ts'
import { systemClock } from '../../../time/clock.ts'
import { counted } from '../../../words.ts'
import type { Context } from '../../context.ts'
import { disk, realPathOf } from '../../disk.ts'
import { note } from '../../output.ts'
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
    fs: keepingOwnerOf(dataDir),
    clock: systemClock,
    dataDir,
    signal: context.signal,
    onNote: note,
    during: (stage, work) => withProgress(STAGES[stage], work),
  }
}

/** What root makes in the data folder has to belong to the node's user, who could otherwise never push again. */
function keepingOwnerOf(dataDir: string): FileSystem {
  function handOver(path: string): void {
    if (path.startsWith(`${dataDir}/`)) keepOwner(dataDir, path)
  }
  return {
    ...disk,
    makeFolder(path, mode) {
      disk.makeFolder(path, mode)
      handOver(path)
    },
    open(path, how) {
      const file = disk.open(path, how)
      handOver(path)
      return file
    },
  }
}
