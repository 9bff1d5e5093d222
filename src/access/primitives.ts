// HKDF and HMAC with SHA-256, and AES-256-GCM. Bundlers take `primitives.browser.ts` in place of this file.
import { createCipheriv, createDecipheriv, createHmac, hkdfSync } from 'node:crypto'

export const TAG_BYTES = 16

export function hkdf(secret: Uint8Array, salt: Uint8Array, info: Uint8Array, length: number): Uint8Array {
  return new Uint8Array(hkdfSync('sha256', secret, salt, info, length))
}

export function hmac(key: Uint8Array, first: Uint8Array, second: Uint8Array): Uint8Array {
  return createHmac('sha256', key).update(first).update(second).digest()
}

/** The ciphertext and then its tag, in pieces. */
export function encrypt(key: Uint8Array, nonce: Uint8Array, context: Uint8Array, plaintext: Uint8Array): Uint8Array[] {
  const cipher = createCipheriv('aes-256-gcm', key, nonce).setAAD(context)
  return [cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]
}

export function decrypt(key: Uint8Array, nonce: Uint8Array, context: Uint8Array, sealed: Uint8Array): Uint8Array {
  const decipher = createDecipheriv('aes-256-gcm', key, nonce, { authTagLength: TAG_BYTES })
  const plaintext = decipher
    .setAAD(context)
    .setAuthTag(sealed.subarray(-TAG_BYTES))
    .update(sealed.subarray(0, -TAG_BYTES))
  decipher.final()
  return new Uint8Array(plaintext.buffer, plaintext.byteOffset, plaintext.length)
}
