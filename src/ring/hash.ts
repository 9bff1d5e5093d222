// Bundlers take `hash.browser.ts` in place of this file.
import { createHash, hash as hashOnce } from 'node:crypto'

const joined = Buffer.alloc(8192)

/** The sha-256 of the parts, joined. */
export function sha256(...parts: (Uint8Array | string)[]): Uint8Array {
  if (parts.length === 1) return hashOnce('sha256', parts[0]!, 'buffer')
  // A hash object costs more than copying and hashing a few KiB does.
  if (parts.reduce((sum, part) => sum + Buffer.byteLength(part), 0) <= joined.length) {
    let length = 0
    for (const part of parts) {
      if (typeof part !== 'string') joined.set(part, length)
      length += typeof part === 'string' ? joined.write(part, length) : part.length
    }
    return hashOnce('sha256', joined.subarray(0, length), 'buffer')
  }
  const hash = createHash('sha256')
  for (const part of parts) hash.update(part)
  return hash.digest()
}

export function toHex(bytes: Uint8Array): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('hex')
}

export function fromHex(hex: string): Uint8Array {
  return Buffer.from(hex, 'hex')
}

/** The same as `toHex(sha256(bytes))`, in half the time for a small input. */
export function sha256Hex(bytes: Uint8Array): string {
  return hashOnce('sha256', bytes, 'hex')
}
