import { compare } from 'uint8arrays/compare'
import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import type { RangeOptions } from './api.ts'
import { MAX_ROW_KEY_BYTES } from './limits.ts'
import type { KeyRange } from './tree.ts'

export function rowKey(key: string): Uint8Array {
  if (typeof key !== 'string' || !key.isWellFormed())
    throw new InvalidInputError('A key must be a string of Unicode text.')
  const bytes = fromString(key)
  if (bytes.length <= MAX_ROW_KEY_BYTES) return bytes
  throw new TooLargeError(`A row's key may have ${MAX_ROW_KEY_BYTES} bytes of UTF-8, and this one has ${bytes.length}.`)
}

export function keyRange({ gte, lt, prefix, reverse, offset, limit }: RangeOptions): KeyRange {
  const [least, below, start] = [gte, lt, prefix].map((key) => (key === undefined ? undefined : rowKey(key)))
  // UTF-8 has no byte 255.
  const end = start && concat([start, Uint8Array.of(255)])
  return {
    gte: least === undefined || (start !== undefined && compare(start, least) > 0) ? start : least,
    lt: below === undefined || (end !== undefined && compare(end, below) < 0) ? end : below,
    reverse,
    offset: wholeNumber('offset', offset),
    limit: wholeNumber('limit', limit),
  }
}

export function wholeNumber(name: string, value: number | undefined, least = 0): number | undefined {
  if (value === undefined || (value >= least && (Number.isInteger(value) || value === Infinity))) return value
  throw new InvalidInputError(`The ${name} must be a whole number, ${least} or more, not ${String(value)}.`)
}
