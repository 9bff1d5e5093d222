// Hands a key to whoever has an X25519 private key, by HPKE (RFC 9180). The algorithms are plain JavaScript, because a
// page that is not a secure context has no WebCrypto.

import { AEAD_AES_256_GCM, KDF_HKDF_SHA256, KEM_DHKEM_X25519_HKDF_SHA256 } from '@panva/hpke-noble'
import { CipherSuite } from 'hpke'
import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { KEY_BYTES } from './cipher.ts'

const suite = new CipherSuite(KEM_DHKEM_X25519_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_AES_256_GCM)

/** `place` says which key this is. `unwrap` must be given the same. */
export async function wrap(wrapKey: Uint8Array, place: string, key: Uint8Array): Promise<Uint8Array> {
  const sealed = await suite.Seal(await suite.DeserializePublicKey(wrapKey), key, { info: infoOf(place) })
  return concat([sealed.encapsulatedSecret, sealed.ciphertext])
}

/** Gives `undefined` if it was not wrapped for this private key and place. */
export async function unwrap(
  wrapSeed: Uint8Array,
  place: string,
  wrapped: Uint8Array,
): Promise<Uint8Array | undefined> {
  const privateKey = await suite.DeserializePrivateKey(wrapSeed, true)
  const [encapsulated, ciphertext] = [wrapped.subarray(0, KEY_BYTES), wrapped.subarray(KEY_BYTES)]
  return suite.Open(privateKey, encapsulated, ciphertext, { info: infoOf(place) }).catch(() => undefined)
}

function infoOf(place: string): Uint8Array {
  return fromString(`ringstore/1/${place}`)
}
