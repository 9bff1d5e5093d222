import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { MAX_METADATA_BYTES } from './limits.ts'
import type { MetadataOptions } from './objects-api.ts'

/** What the encoding adds to a name and its value. */
const PAIR_BYTES = 8

export const NO_METADATA = new Map<string, string>()

export function checkedMetadata(given: MetadataOptions['metadata']): Map<string, string> {
  const record = typeof given === 'function' ? given() : given
  if (record === undefined) return NO_METADATA
  const isText = (text: unknown): boolean => typeof text === 'string' && text.isWellFormed()
  if (
    typeof record !== 'object' ||
    record === null ||
    Symbol.iterator in record ||
    !Object.entries(record).flat().every(isText)
  )
    throw new InvalidInputError('Metadata is an object whose values are strings.')
  const metadata = new Map(Object.entries(record))
  if (weightOf(metadata) <= MAX_METADATA_BYTES) return metadata
  throw new TooLargeError(
    `Metadata may have ${MAX_METADATA_BYTES} bytes, counting ${PAIR_BYTES} more for each name, and this has ${weightOf(metadata)}.`,
  )
}

export function weightOf(metadata: Map<string, string>): number {
  let bytes = 0
  for (const [name, value] of metadata) bytes += fromString(name + value).length + PAIR_BYTES
  return bytes
}
