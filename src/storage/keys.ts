import { InvalidInputError } from '../errors.ts'
import {
  DIGEST_BYTES,
  ENTRY_OVERHEAD_BYTES,
  LOCAL_KIND,
  type Head,
  type Key,
  type KeyRange,
  type Label,
  type Labelled,
} from './engine.ts'

const KEY = /^[0-9a-f]{66}$/
const HEX = /^[0-9a-f]*$/

export const MAX_LABEL_DIGITS = 4400

/** Keys become file names and index bytes, so no engine takes one on trust. */
export function checkKey(key: Key): void {
  if (!KEY.test(key)) {
    throw new InvalidInputError(`"${key.slice(0, 80)}" is not a storage key. Pass 66 lowercase hex digits.`)
  }
}

export function isLocal(key: Key): boolean {
  return key.endsWith(LOCAL_KIND)
}

export function checkRange(range: KeyRange): void {
  if (range.after !== '') checkKey(range.after)
  checkKey(range.through)
}

export function checkLabels(labels: Label[]): void {
  for (const label of labels) {
    if (label.length <= MAX_LABEL_DIGITS && HEX.test(label)) continue
    throw new InvalidInputError(
      `"${label.slice(0, 80)}" is not a label. Pass up to ${MAX_LABEL_DIGITS} lowercase hex digits.`,
    )
  }
}

/** The place after which a search begins: the cursor, unless the prefix lies beyond it. */
export function startOfSearch(prefix: Label, after: Labelled | undefined): Labelled {
  checkLabels([prefix])
  if (after !== undefined) {
    checkLabels([after.label])
    if (after.key !== '') checkKey(after.key)
    if (after.label >= prefix) return { label: after.label, key: after.key }
  }
  return { label: prefix, key: '' }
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

/** Adds an entry to its accounts, or takes it out again. An account that comes to nothing is dropped. */
export function charge(
  totals: Map<string, number>,
  { accounts, sizeBytes }: { accounts?: string | null | undefined; sizeBytes: number },
  sign: 1 | -1,
): void {
  for (const account of accounts?.split(' ') ?? []) {
    const bytes = (totals.get(account) ?? 0) + sign * (sizeBytes + ENTRY_OVERHEAD_BYTES)
    if (bytes === 0) totals.delete(account)
    else totals.set(account, bytes)
  }
}

export function closedError(): InvalidInputError {
  return new InvalidInputError('The store is closed because its node has stopped. Start the node again.')
}
