// Anyone who can write to a space can store bytes that a reader's codec refuses. If reads stopped there, one such
// value would hide every key after it from every reader. So reads of many keys go on, and report what they passed.
import { unshared } from '../bytes.ts'
import { InvalidInputError, messageOf } from '../errors.ts'
import type { InvalidValue, InvalidValueOptions, ValueCodec } from './api.ts'

/** How many keys an error names in its message, and how many it has in `keys`. A whole table may be of another codec. */
const MAX_KEYS = { inMessage: 5, listed: 1000 }

/** The concurrent values of one key: those that the codec took, and those that it refused. */
export interface Decoded<T> {
  values: T[]
  invalid: InvalidValue[]
}

export function decodeValues<T>(key: string, stored: Uint8Array[], codec: ValueCodec<T>): Decoded<T> {
  const decoded: Decoded<T> = { values: [], invalid: [] }
  for (const bytes of stored.map(unshared)) {
    try {
      decoded.values.push(codec.decode(bytes))
    } catch (cause) {
      const message = `A value of ${quote(key)} does not fit the codec: ${messageOf(cause)}`
      decoded.invalid.push({ key, bytes, error: undecodable(message, [key], cause) })
    }
  }
  return decoded
}

/** For a call on one key: the values that decoded. It fails if any did not, unless `onInvalid` hears of those. */
export function soundValues<T>({ values, invalid }: Decoded<T>, { onInvalid }: InvalidValueOptions = {}): T[] {
  for (const value of invalid) {
    if (onInvalid === undefined) throw value.error
    onInvalid(value)
  }
  return values
}

/** The invalid values that one read of many keys has met. */
export class InvalidValues {
  private readonly keys: string[] = []
  private count = 0
  private first: InvalidValue | undefined

  constructor(private readonly options: InvalidValueOptions) {}

  /** Takes note of one key's invalid values. If it has any, the answer is true, and the read leaves the key out. */
  passOver(invalid: InvalidValue[]): boolean {
    const [first] = invalid
    if (first === undefined) return false
    const { onInvalid } = this.options
    if (onInvalid !== undefined) {
      for (const value of invalid) onInvalid(value)
      return true
    }
    this.first ??= first
    if (++this.count <= MAX_KEYS.listed) this.keys.push(first.key)
    return true
  }

  /** Ends the read. It fails if a key was left out and no `onInvalid` heard of it. */
  finish(): void {
    const { first, keys, count } = this
    if (first === undefined) return
    const more = count > MAX_KEYS.inMessage ? ` and ${count - MAX_KEYS.inMessage} more` : ''
    const named = keys.slice(0, MAX_KEYS.inMessage).map(quote).join(', ') + more
    const { cause } = first.error
    throw undecodable(
      `A value of ${count > 1 ? 'each of ' : ''}${named} does not fit the codec: ${messageOf(cause)}. ` +
        'Replace or delete such values, or pass onInvalid to read past them.',
      keys,
      cause,
    )
  }
}

function undecodable(message: string, keys: string[], cause: unknown): InvalidInputError {
  return Object.assign(new InvalidInputError(message, { cause }), { code: 'EDECODE', keys } as const)
}

function quote(key: string): string {
  return JSON.stringify(key.slice(0, 100))
}
