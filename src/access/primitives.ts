// HKDF and HMAC with SHA-256, AES-256-GCM and Ed25519. Bundlers take `primitives.browser.ts` in place of this file.
import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createPrivateKey,
  createPublicKey,
  hkdfSync,
  sign,
  verify,
  type KeyObject,
} from 'node:crypto'
import type { PrivateKey, PublicKey } from '@libp2p/interface'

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

/** libp2p would import the key afresh for each signature, which takes as long as signing does. */
const imported = new WeakMap<PrivateKey | PublicKey, KeyObject>()

function jwkOf(publicKey: PublicKey, seed?: Uint8Array): { format: 'jwk'; key: Record<string, string | undefined> } {
  const [x, d] = [publicKey.raw, seed].map((bytes) => bytes && Buffer.from(bytes).toString('base64url'))
  return { format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x, d } }
}

export function importPrivateKey(key: PrivateKey): KeyObject {
  if (!imported.has(key)) imported.set(key, createPrivateKey(jwkOf(key.publicKey, key.raw.subarray(0, 32))))
  return imported.get(key)!
}

export function signBytes(key: PrivateKey, bytes: Uint8Array): Uint8Array | Promise<Uint8Array> {
  return key.type === 'Ed25519' ? sign(null, bytes, importPrivateKey(key)) : key.sign(bytes)
}

export function verifyBytes(key: PublicKey, bytes: Uint8Array, signature: Uint8Array): boolean | Promise<boolean> {
  if (key.type !== 'Ed25519') return key.verify(bytes, signature)
  if (!imported.has(key)) imported.set(key, createPublicKey(jwkOf(key)))
  return verify(null, bytes, imported.get(key)!, signature)
}

/** Like `signBytes` and `verifyBytes`, for Ed25519 alone, and with no wait. In a browser they are much slower. */
export function signAtOnce(key: PrivateKey, bytes: Uint8Array): Uint8Array {
  return sign(null, bytes, importPrivateKey(key))
}

export function verifyAtOnce(key: PublicKey, bytes: Uint8Array, signature: Uint8Array): boolean {
  return verifyBytes(key, bytes, signature) === true
}
