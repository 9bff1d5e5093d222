// The option `onlyIf` of a volume's writes. It turns a call into a transaction whose first step is to ask the condition.

import { InvalidInputError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { SECOND_MS } from '../limits.ts'
import { MAX_MERGE_MS } from '../tables/limits.ts'
import type { Tree } from '../tables/tree.ts'
import type { ChangeOptions, VolumeStats } from './api.ts'
import { authorOf } from './conflicts.ts'
import { statsOf } from './item.ts'
import { cleanPath, fsError, type Doing } from './path.ts'
import type { VolumeStore } from './store.ts'
import { VolumeView } from './view.ts'

/** Fails unless a call's condition holds for these rows. */
export type ConditionCheck = (rows: Tree) => Promise<void>

const TOO_SLOW = `A condition may take ${MAX_MERGE_MS / SECOND_MS} s, and must not wait for a write to the same volume.`

/** `path` is the one that the call writes. A call with no condition has no check. */
export function checkOf(
  { table }: VolumeStore,
  path: string,
  doing: Doing,
  { onlyIf, signal }: ChangeOptions,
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
    const givenUp = Promise.withResolvers<never>()
    const cancel = table.clock.after(MAX_MERGE_MS, () => givenUp.reject(new InvalidInputError(TOO_SLOW)))
    // A signal that has aborted already is ignored, because then this is a retry, which has a signal of its own.
    const onAbort = (): void => givenUp.reject(signal!.reason)
    signal?.addEventListener('abort', onAbort)
    try {
      if (await Promise.race([find(path).then((entry) => onlyIf(entry, find)), givenUp.promise])) return
    } finally {
      cancel()
      signal?.removeEventListener('abort', onAbort)
    }
    throw Object.assign(conditionFailed(path), doing)
  }
}

export function conditionFailed(path: string): Error {
  const message = `The condition does not hold for ${quote(path)}, so nothing was changed.`
  return Object.assign(new InvalidInputError(message), { code: 'ECONDITION' })
}
