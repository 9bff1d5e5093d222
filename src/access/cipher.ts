import { createCipheriv, createDecipheriv, createHmac, hkdfSync } from 'node:crypto'
import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { NotAuthorizedError } from '../errors.ts'

export const KEY_BYTES = 32
const NONCE_BYTES = 12
const TAG_BYTES = 16
/** How much longer a ciphertext is than its plaintext. */
export const SEAL_BYTES = NONCE_BYTES + TAG_BYTES

/** HKDF with SHA-256. */
export function deriveKey(secret: Uint8Array, purpose: string, salt: Uint8Array = new Uint8Array(0)): Uint8Array {
  return new Uint8Array(hkdfSync('sha256', secret, salt, `ringstore/1/${purpose}`, KEY_BYTES))
}

/**
 * A private space's encryption: AES-256-GCM, with an HMAC of the plaintext as the nonce. Equal plaintexts in one space
 * therefore give equal ciphertexts, which is what lets a key be looked up and a block be stored once.
 */
export class Cipher {
  private readonly key: Uint8Array
  private readonly nonceKey: Uint8Array

  constructor(readKey: Uint8Array) {
    this.key = deriveKey(readKey, 'encryption')
    this.nonceKey = deriveKey(readKey, 'nonce')
  }

  /** `place` says what the plaintext is and where it belongs, on one line. It opens only in the same place. */
  seal(place: string, plaintext: Uint8Array): Uint8Array {
    const nonce = createHmac('sha256', this.nonceKey)
      .update(`${place}\n`)
      .update(plaintext)
      .digest()
      .subarray(0, NONCE_BYTES)
    const cipher = createCipheriv('aes-256-gcm', this.key, nonce).setAAD(fromString(place))
    return concat([nonce, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()])
  }

  open(place: string, sealed: Uint8Array): Uint8Array {
    try {
      const decipher = createDecipheriv('aes-256-gcm', this.key, sealed.subarray(0, NONCE_BYTES), {
        authTagLength: TAG_BYTES,
      })
      decipher.setAAD(fromString(place)).setAuthTag(sealed.subarray(NONCE_BYTES).subarray(-TAG_BYTES))
      const plaintext = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES))
      decipher.final()
      return new Uint8Array(plaintext.buffer, plaintext.byteOffset, plaintext.length)
    } catch {
      throw new NotAuthorizedError("This space's key does not open that. It may belong to another space.")
    }
  }

  sealBlock(block: Uint8Array): Uint8Array {
    return this.seal('block', block)
  }

  openBlock(sealed: Uint8Array): Uint8Array {
    return this.open('block', sealed)
  }
}
