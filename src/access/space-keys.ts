import { generateKeyPairFromSeed } from '@libp2p/crypto/keys'
import type { PrivateKey } from '@libp2p/interface'
import { equals } from 'uint8arrays/equals'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { Cipher, deriveKey, KEY_BYTES } from './cipher.ts'
import { PastedForm } from './pasted.ts'
import { SpaceToken } from './pb/access.ts'
import { decoding } from './signatures.ts'

const RING_PREFIX_BYTES = 8

export const TOKEN = new PastedForm(
  'ringstore-space1',
  'token',
  'That is not the token of a space: one begins with "ringstore-space1".',
)

/** A volume has a space to itself, whose keys this holds. */
export const VOLUME_TOKEN = new PastedForm(
  'ringstore-volume1',
  'token',
  'That is not the token of a volume: one begins with "ringstore-volume1".',
)

const SECRET = new PastedForm(
  'ringstore-secret1',
  'recovery secret',
  'That is not a recovery secret: one begins with "ringstore-secret1".',
)

export function formatSecret(secret: Uint8Array): string {
  return SECRET.format(secret)
}

export function parseSecret(pasted: string): Uint8Array {
  const secret = SECRET.parse(pasted)
  if (secret.length !== KEY_BYTES) throw new InvalidInputError('The recovery secret has the wrong length.')
  return secret
}

/** What one node holds of a space's keys. */
export class SpaceKeys {
  readonly id: string
  /** A public space has none. */
  readonly cipher: Cipher | undefined

  private constructor(
    private readonly fields: SpaceToken,
    private readonly signingKey: PrivateKey | undefined,
    /** Why it cannot sign, if that is not for lack of a write token. */
    private readonly refusal?: Error,
  ) {
    this.id = toHex(fields.publicKey)
    this.cipher = fields.readKey && new Cipher(fields.readKey)
  }

  static async fromSeed(ringId: Uint8Array, seed: Uint8Array, encrypted: boolean): Promise<SpaceKeys> {
    const key = await generateKeyPairFromSeed('Ed25519', seed)
    const readKey = encrypted ? deriveKey(seed, 'read key') : undefined
    return new SpaceKeys(
      { ring: ringId.subarray(0, RING_PREFIX_BYTES), publicKey: key.publicKey.raw, readKey, seed },
      key,
    )
  }

  static async fromToken(ringId: Uint8Array, pasted: string, form = TOKEN): Promise<SpaceKeys> {
    const bytes = form.parse(pasted)
    const fields = decoding('The token', () => SpaceToken.decode(bytes))
    const { ring, publicKey, readKey, seed } = fields
    if (!equals(ring, ringId.subarray(0, RING_PREFIX_BYTES))) {
      throw new InvalidInputError('The token is for a space in another ring.')
    }
    const malformed = new InvalidInputError('The token is malformed: its keys do not fit together.')
    if ([publicKey, readKey, seed].some((key) => key !== undefined && key.length !== KEY_BYTES)) throw malformed
    if (seed === undefined) return new SpaceKeys(fields, undefined)
    const keys = await SpaceKeys.fromSeed(ringId, seed, readKey !== undefined)
    if (keys.id !== toHex(publicKey)) throw malformed
    return keys
  }

  get publicKey(): Uint8Array {
    return this.fields.publicKey
  }

  get writable(): boolean {
    return this.signingKey !== undefined
  }

  signer(): PrivateKey {
    if (this.signingKey !== undefined) return this.signingKey
    throw (
      this.refusal ??
      new NotAuthorizedError('This space was opened with a read token. Ask its owner for a write token.')
    )
  }

  /** The same keys for reading only. Whatever needs to sign fails with `refusal`. */
  readOnly(refusal: Error): SpaceKeys {
    return new SpaceKeys({ ...this.fields, seed: undefined }, undefined, refusal)
  }

  token(write: boolean, form = TOKEN): string {
    if (write) this.signer()
    return form.format(SpaceToken.encode({ ...this.fields, seed: write ? this.fields.seed : undefined }))
  }
}
