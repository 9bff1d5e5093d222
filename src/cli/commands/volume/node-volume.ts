import type { ResultOf } from '../../../control/routes/index.ts'
import type { VolumeInfo } from '../../../index.ts'
import type { Findings, SyncVolume } from '../../../sync/index.ts'
import type { Context } from '../../context.ts'
import { note } from '../../output.ts'

/** Which volume a call is about, and how it is opened. */
export type VolumeParams = { volume: string; allowStale?: boolean | undefined; minCopies?: number | undefined }

/**
 * Whoever accepts one copy is working without the other hosts, so cannot have proof of the state either. A write
 * replaces only the versions that it has seen, so a stale state costs it nothing.
 */
export function paramsToWrite(volume: string, minCopies: number | undefined): VolumeParams {
  return { volume, minCopies, allowStale: minCopies === 1 }
}

export function warnIfWrittenBlind(stale: boolean | undefined): void {
  if (stale === true)
    note("warning: Too few hosts answered to prove the volume's state. Any change that this did not see is kept.")
}

/** A volume of the running node, as push and pull use it. */
export function nodeVolume(context: Context, params: VolumeParams, info: VolumeInfo): SyncVolume {
  return {
    info,
    list: ({ since, expected }, onItem) =>
      context.call('volumeWalk', { params: { ...params, since, expected: JSON.stringify(expected) }, onItem }),
    read(paths, onItem) {
      async function* body(): AsyncGenerator<{ path: string }> {
        for await (const path of paths) yield { path }
      }
      return context.call('volumeRead', { params, body: body(), onItem })
    },
    write: (body, onItem) => context.call('volumeWrite', { params, body, onItem }),
    check: () => checkVolume(context, params),
    acceptLoss: () => context.call('volumeAcceptLoss', { params }),
  }
}

export async function checkVolume(context: Context, params: VolumeParams): Promise<ResultOf<'volumeCheck'> & Findings> {
  const found: Findings = { missing: [], unavailable: [], lostRanges: [] }
  const totals = await context.call('volumeCheck', {
    params,
    onItem(item) {
      if ('range' in item) found.lostRanges.push(item.range)
      else found[item.state].push(item.path)
    },
  })
  return { ...totals, ...found }
}
