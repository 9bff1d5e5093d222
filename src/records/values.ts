import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, messageOf, TooLargeError } from '../errors.ts'
import { MAX_VALUE_BYTES } from '../limits.ts'
import type { CodecOptions, ValueCodec } from './api.ts'
import { textOf } from './author.ts'

const BYTES: ValueCodec<unknown> = { encode: (value) => value as Uint8Array, decode: (bytes) => bytes }
const BUILT_IN = new Map<unknown, ValueCodec<unknown>>([
  [undefined, BYTES],
  ['text', { ...BYTES, decode: textOf }],
  [
    'json',
    {
      encode: jsonOf,
      decode: (bytes) => JSON.parse(new TextDecoder().decode(bytes)) as unknown,
    },
  ],
])

function jsonOf(value: unknown): string {
  try {
    const text = JSON.stringify(value) as string | undefined
    if (text === undefined) throw new Error(`It is ${value === undefined ? 'undefined' : `a ${typeof value}`}`)
    return text
  } catch (error) {
    throw new InvalidInputError(`The value has no JSON form. ${messageOf(error)}.`, { cause: error })
  }
}

export function codecOf<T>({ codec }: CodecOptions<T>): ValueCodec<T> {
  const found = (BUILT_IN.get(codec) ?? codec) as ValueCodec<T> | null
  if (typeof found?.encode === 'function' && typeof found.decode === 'function') return found
  throw new InvalidInputError("A codec is 'json', 'text', or an object with encode and decode.")
}

/** A copy, so that the caller may reuse its buffer at once. */
export function encodeValue<T>(value: T, codec: ValueCodec<T>): Uint8Array {
  const encoded = codec.encode(value)
  if (typeof encoded !== 'string' && !(encoded instanceof Uint8Array)) {
    const what = value === undefined ? 'There is no value to write' : 'A value must be a Uint8Array or a string'
    throw new InvalidInputError(`${what}. For other values, pass { codec: 'json' }.`)
  }
  const bytes = typeof encoded === 'string' ? fromString(encoded) : encoded
  if (bytes.length <= MAX_VALUE_BYTES) return new Uint8Array(bytes)
  throw new TooLargeError(
    `A value may have ${MAX_VALUE_BYTES} bytes, and this one has ${bytes.length}. Add it as a file, and store its CID.`,
  )
}

export function decodeValue<T>(key: string, bytes: Uint8Array, codec: ValueCodec<T>): T {
  try {
    return codec.decode(bytes)
  } catch (error) {
    throw new InvalidInputError(`A value of ${JSON.stringify(key)} does not fit the codec: ${messageOf(error)}`, {
      cause: error,
    })
  }
}
