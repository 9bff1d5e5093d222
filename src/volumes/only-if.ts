// The option `onlyIf` of a volume's writes. It turns a call into a transaction whose first step is to ask the condition.

import { InvalidInputError, type FileSystemCode } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import { MAX_MERGE_MS } from '../tables/limits.ts'
import type { Tree } from '../tables/tree.ts'
import type { Clock } from '../time/clock.ts'
import type { PathCondition, VolumeStats } from './api.ts'
import { authorOf } from './conflicts.ts'
import { statsOf } from './item.ts'
import { cleanPath, fsError, type Doing } from './path.ts'
import { VolumeView } from './view.ts'

/** Fails unless a call's condition holds for these rows. */
export type ConditionCheck = (rows: Tree) => Promise<void>

const TOO_SLOW = `A condition may take ${MAX_MERGE_MS / SECOND_MS} s, and must not wait for a write to the same volume.`

/** `path` is the one that the call writes. A call with no condition has no check. */
export function checkOf(
  onlyIf: PathCondition | undefined,
  path: string,
  doing: Doing,
  clock: () => Clock,
): ConditionCheck | undefined {
  if (onlyIf === undefined) return undefined
  if (typeof onlyIf !== 'function')
    throw fsError('EINVAL', doing, '"onlyIf" is a function, such as (entry) => entry?.version === seen')
  return async (rows) => {
    const view = new VolumeView(rows)
    async function find(other: string): Promise<VolumeStats | undefined> {
      const item = await view.find(cleanPath({ syscall: 'stat', path: other }))
      return item && statsOf(item, authorOf(item))
    }
    // Every other node's conditional writes to the volume wait for the answer.
    const late = Promise.withResolvers<never>()
    const cancel = clock().after(MAX_MERGE_MS, () => late.reject(new InvalidInputError(TOO_SLOW)))
    const asking = find(path).then((entry) => onlyIf(entry, find))
    if (!(await Promise.race([asking, late.promise]).finally(cancel)))
      throw fsError('ECONDITION' as FileSystemCode, doing, 'the condition does not hold')
  }
}
