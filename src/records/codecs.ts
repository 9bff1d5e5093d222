import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError, messageOf, TooLargeError } from '../errors.ts'
import { MAX_VALUE_BYTES } from '../limits.ts'
import type { CodecOptions, ValueCodec } from './api.ts'
import { textOf } from './author.ts'
import { cborValue } from './cbor-value.ts'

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

/** The CBOR library is loaded on first use, so that a page which has no use for it does not fetch it. */
export async function loadCodec<T>(options: CodecOptions<T>): Promise<ValueCodec<T>> {
  if (options.codec !== 'cbor') return codecOf(options)
  const { encode, decode } = await import('@ipld/dag-cbor')
  return { encode: (value) => encode(cborValue(value)), decode: (bytes) => decode<T>(bytes) }
}

/** Any codec but `'cbor'`, which takes `loadCodec`. */
export function codecOf<T>({ codec }: CodecOptions<T>): ValueCodec<T> {
  const found = (BUILT_IN.get(codec) ?? codec) as ValueCodec<T> | null
  if (typeof found?.encode === 'function' && typeof found.decode === 'function') return found
  throw new InvalidInputError("A codec is 'json', 'cbor', 'text', or an object with encode and decode.")
}

/**
 * Copies a value, so that the caller may change it at once, and returns a function that gives its bytes. The CBOR codec
 * has to be loaded first. If a put waited for that before it queued, a later call on the key could overtake it.
 */
export function captureValue(value: unknown, options: CodecOptions<unknown>): () => Uint8Array | Promise<Uint8Array> {
  if (options.codec === 'cbor') {
    const copy = cborValue(value)
    return async () => encodeValue(copy, await loadCodec(options))
  }
  const bytes = encodeValue(value, codecOf(options))
  return () => bytes
}

/** The result is a copy, so that the caller may reuse its buffer at once. */
export function encodeValue<T>(value: T, codec: ValueCodec<T>): Uint8Array {
  const encoded = codec.encode(value)
  if (typeof encoded !== 'string' && !(encoded instanceof Uint8Array)) {
    const what = value === undefined ? 'There is no value to write' : 'A value must be a Uint8Array or a string'
    throw new InvalidInputError(`${what}. For other values, pass { codec: 'json' } or { codec: 'cbor' }.`)
  }
  const bytes = typeof encoded === 'string' ? fromString(encoded) : encoded
  if (bytes.length <= MAX_VALUE_BYTES) return new Uint8Array(bytes)
  throw new TooLargeError(
    `A value may have ${MAX_VALUE_BYTES} bytes, and this one has ${bytes.length}. Add it as a file, and store its CID.`,
  )
}
