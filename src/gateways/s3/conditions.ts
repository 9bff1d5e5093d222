// The conditions of a write. The library checks them in a transaction, so they hold whichever node each client calls.

import type { Condition, VolumeObject } from '../../index.ts'
import { evaluateConditions } from '../../web/content.ts'
import type { S3Call } from './call.ts'
import { noSuchKey, notImplemented, S3Error } from './errors.ts'
import { etagOf } from './metadata.ts'

/** What a request's If-Match and If-None-Match ask, if it has either. The condition throws S3's error. */
export function conditionOf(call: S3Call): Condition | undefined {
  const [match, noneMatch] = [call.header('if-match'), call.header('if-none-match')]
  if (noneMatch !== undefined && !/^(\*|"\*")$/.test(noneMatch))
    throw notImplemented('an If-None-Match other than * in a write, and nor does S3')
  const matches = matching(call.key, match)
  if (noneMatch === undefined) return matches
  return (current) => {
    if (current !== undefined) throw preconditionFailed('If-None-Match')
    return matches?.(current) ?? true
  }
}

/** The condition that a key has an object with this ETag, or for `*` with any. */
export function matching(key: string, etag: string | undefined): Condition | undefined {
  if (etag === undefined) return undefined
  return (current: VolumeObject | undefined) => {
    if (current === undefined) throw noSuchKey(key)
    const header = (name: string): string | undefined => (name === 'if-match' ? etag : undefined)
    if (evaluateConditions(header, { etag: etagOf(current) }) !== 'go') throw preconditionFailed('If-Match')
    return true
  }
}

export function preconditionFailed(header: string): S3Error {
  return new S3Error('PreconditionFailed', `The request's ${header} does not hold.`, undefined, { Condition: header })
}
