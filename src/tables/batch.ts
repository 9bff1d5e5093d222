import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { ValueCodec } from '../records/api.ts'
import { encodeValue } from '../records/codecs.ts'
import type { TableChange } from './api.ts'
import type { Change } from './draft.ts'
import { rowKey } from './keys.ts'
import { MAX_BATCH } from './limits.ts'

/** Checks and encodes a user's changes, up to what one commit may hold. */
export class Batch<T> {
  readonly changes: Change[] = []
  private bytes = 0

  constructor(
    private readonly codec: ValueCodec<T>,
    private readonly what: 'batch' | 'transaction',
  ) {}

  add(change: TableChange<T>): void {
    if (change?.type !== 'put' && change?.type !== 'delete')
      throw new InvalidInputError("A change is { type: 'put', key, value } or { type: 'delete', key }.")
    const key = rowKey(change.key)
    const value = change.type === 'put' ? encodeValue(change.value, this.codec) : undefined
    const bytes = this.bytes + key.length + (value?.length ?? 0)
    if (this.changes.length >= MAX_BATCH.changes || bytes > MAX_BATCH.bytes)
      throw new TooLargeError(
        `A ${this.what} may have ${MAX_BATCH.changes} changes and ${MAX_BATCH.bytes} bytes. Split it.`,
      )
    this.changes.push({ key, value })
    this.bytes = bytes
  }
}
