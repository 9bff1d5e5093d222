import type { ResultOf } from '../../../control/routes/index.ts'
import type { VolumeInfo } from '../../../index.ts'
import type { CheckFindings, SyncVolume } from '../../../sync/index.ts'
import type { Context } from '../../context.ts'
import { note } from '../../output.ts'

/** Which volume a call is about, and how it is opened. */
export type VolumeParams = { volume: string; allowStale?: boolean | undefined; minCopies?: number | undefined }

/**
 * How a volume is opened for a write. With --min-copies 1 the other hosts may be away, and then the volume's state
 * cannot be proven. A write replaces only the versions that it has seen, so it is safe to let it go on with a stale
 * state.
 */
export function paramsToWrite(volume: string, minCopies: number | undefined): VolumeParams {
  return { volume, minCopies, allowStale: minCopies === 1 }
}

export function warnIfWrittenUnproven(stale: boolean | undefined): void {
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
      async function* body(): AsyncGenerator<object> {
        for await (const wanted of paths) yield typeof wanted === 'string' ? { path: wanted } : wanted
      }
      return context.call('volumeRead', { params, body: body(), onItem })
    },
    write: (body, onItem) => context.call('volumeWrite', { params, body, onItem }),
    check: () => checkVolume(context, params),
    acceptLoss: () => context.call('volumeAcceptLoss', { params }),
  }
}

export async function checkVolume(
  context: Context,
  params: VolumeParams,
): Promise<ResultOf<'volumeCheck'> & CheckFindings> {
  const found: CheckFindings = { missing: [], unavailable: [], lostRanges: [] }
  const totals = await context.call('volumeCheck', {
    params,
    onItem(item) {
      if ('range' in item) found.lostRanges.push(item.range)
      else found[item.state].push(item.path)
    },
  })
  return { ...totals, ...found }
}
