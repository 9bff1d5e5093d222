import { gcm } from '@noble/ciphers/aes.js'
// WebCrypto is missing from pages that are not secure contexts, and has no synchronous calls.
import { ed25519 } from '@noble/curves/ed25519.js'
import { hkdf as nobleHkdf } from '@noble/hashes/hkdf.js'
import { hmac as nobleHmac } from '@noble/hashes/hmac.js'
import { sha256 } from '@noble/hashes/sha2.js'
import type * as OnNode from './primitives.ts'

export const TAG_BYTES: typeof OnNode.TAG_BYTES = 16

export const hkdf: typeof OnNode.hkdf = (secret, salt, info, length) => nobleHkdf(sha256, secret, salt, info, length)

export const hmac: typeof OnNode.hmac = (key, first, second) =>
  nobleHmac.create(sha256, key).update(first).update(second).digest()

export const encrypt: typeof OnNode.encrypt = (key, nonce, context, plaintext) => [
  gcm(key, nonce, context).encrypt(plaintext),
]

export const decrypt: typeof OnNode.decrypt = (key, nonce, context, sealed) => gcm(key, nonce, context).decrypt(sealed)

export const signBytes: typeof OnNode.signBytes = (key, bytes) => key.sign(bytes)

export const verifyBytes: typeof OnNode.verifyBytes = (key, bytes, signature) => key.verify(bytes, signature)

export const signAtOnce: typeof OnNode.signAtOnce = (key, bytes) => ed25519.sign(bytes, key.raw.subarray(0, 32))

// Without `zip215: false`, a page would accept signatures that Node refuses, and disagree with it about who may do what.
export const verifyAtOnce: typeof OnNode.verifyAtOnce = (key, bytes, signature) =>
  ed25519.verify(signature, bytes, key.raw, { zip215: false })
