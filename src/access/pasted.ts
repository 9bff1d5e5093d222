import { base32 } from 'multiformats/bases/base32'
import { concat } from 'uint8arrays/concat'
import { equals } from 'uint8arrays/equals'
import { InvalidInputError } from '../errors.ts'
import { sha256 } from '../ring/hash.ts'

const CHECKSUM_BYTES = 4
/** Above the longest invite, and a context with a thousand concurrent versions. */
const MAX_LENGTH = 1_000_000

/** Bytes as one word that people copy about: a prefix, then base32 with a checksum. */
export class PastedForm {
  constructor(
    private readonly prefix: string,
    /** Such as "invite". */
    private readonly noun: string,
    /** What to say of text that is something else. */
    private readonly refusal: string,
  ) {}

  format(bytes: Uint8Array): string {
    return this.prefix + base32.baseEncode(concat([bytes, checksumOf(bytes)]))
  }

  matches(pasted: string): boolean {
    return clean(pasted).startsWith(this.prefix)
  }

  /** Reads it in any case, and through the spaces, line breaks and quotes that pasting adds. */
  parse(pasted: string): Uint8Array {
    const text = clean(pasted)
    if (!text.startsWith(this.prefix)) throw new InvalidInputError(this.refusal)
    const bytes = decodeOrEmpty(text.slice(this.prefix.length))
    const body = bytes.subarray(0, -CHECKSUM_BYTES)
    if (equals(checksumOf(body), bytes.subarray(-CHECKSUM_BYTES))) return body
    throw new InvalidInputError(`The ${this.noun} is damaged or cut short. Copy all of it again.`)
  }
}

function clean(pasted: unknown): string {
  if (typeof pasted !== 'string' || pasted.length > MAX_LENGTH) return ''
  return pasted.replace(/[\s\p{Cf}\p{Quotation_Mark}`]/gu, '').toLowerCase()
}

function checksumOf(bytes: Uint8Array): Uint8Array {
  return sha256(bytes).subarray(0, CHECKSUM_BYTES)
}

function decodeOrEmpty(text: string): Uint8Array {
  try {
    return base32.baseDecode(text)
  } catch {
    return new Uint8Array(0)
  }
}
