import { InvalidInputError } from '../errors.ts'
import { DIGEST_BYTES, type Head, type Key, type KeyRange } from './engine.ts'

const KEY = /^[0-9a-f]{66}$/

/** Keys become file names and index bytes, so no engine takes one on trust. */
export function checkKey(key: Key): void {
  if (!KEY.test(key)) {
    throw new InvalidInputError(`"${key.slice(0, 80)}" is not a storage key. Pass 66 lowercase hex digits.`)
  }
}

export function checkRange(range: KeyRange): void {
  if (range.after !== '') checkKey(range.after)
  checkKey(range.through)
}

export function checkLimit(limit: number): void {
  if (!(limit >= 0)) throw new InvalidInputError(`Cannot list ${limit} entries. Pass a limit of 0 or more.`)
}

/** A digest of another length would spoil the fingerprint of every range that holds its entry. */
export function checkHead({ digest }: Head): void {
  if (digest.length !== DIGEST_BYTES) {
    throw new InvalidInputError(`The digest has ${digest.length} bytes. Pass one of ${DIGEST_BYTES}.`)
  }
}

/** Adds a digest to a fingerprint, or takes it out again. */
export function toggleDigest(fingerprint: Uint8Array, digest: Uint8Array): void {
  for (let i = 0; i < DIGEST_BYTES; i++) fingerprint[i]! ^= digest[i]!
}

export function closedError(): InvalidInputError {
  return new InvalidInputError('The store is closed because its node has stopped. Start the node again.')
}
