// A token as people pass it about, and as it is kept on a user's lists.

import { equals } from 'uint8arrays/equals'
import { InvalidInputError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import { openChain, startChain, type Chain } from './chain.ts'
import { deriveKey, KEY_BYTES } from './cipher.ts'
import { wrapKeyOf, wrapSeedOf } from './identity.ts'
import { PastedForm } from './pasted.ts'
import { SpaceToken } from './pb/access.ts'
import { decoding, keyFromSeed } from './signatures.ts'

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

/** A token whose parts have been checked against each other. */
export interface Token extends Omit<SpaceToken, 'chain'> {
  /**
   * It ends at a grant. On an owner's own list it ends at that user instead, and the token has no seed, as the user's
   * devices sign with their own keys. A token of format 1 has no chain.
   */
  chain?: Chain | undefined
}

export function ringPrefixOf(ringId: Uint8Array): Uint8Array {
  return ringId.subarray(0, RING_PREFIX_BYTES)
}

/** The write token of a space of format 1, whose id is the public key of this seed. */
export function oldTokenOf(ringId: Uint8Array, seed: Uint8Array, encrypted: boolean): Token {
  const readKey = encrypted ? deriveKey(seed, 'read key') : undefined
  return { ring: ringPrefixOf(ringId), publicKey: keyFromSeed(seed).publicKey.raw, readKey, seed, epochKeys: [] }
}

export function formatToken(token: Token, form = TOKEN): string {
  return form.format(SpaceToken.encode({ ...token, chain: token.chain?.bytes }))
}

export function parseToken(ringId: Uint8Array, pasted: string, form = TOKEN): Token {
  const bytes = form.parse(pasted)
  const fields = decoding('The token', () => SpaceToken.decode(bytes))
  if (!equals(fields.ring, ringPrefixOf(ringId)))
    throw new InvalidInputError('The token is for a space in another ring.')
  const { publicKey, readKey, seed, wrapSeed, epochKeys } = fields
  const token = { ...fields, chain: fields.chain && openChain(fields.chain) }
  const keys = [publicKey, readKey, seed, wrapSeed, ...epochKeys]
  if (keys.some((key) => key !== undefined && key.length !== KEY_BYTES) || !fitsTogether(token))
    throw new InvalidInputError('The token is malformed: its keys do not fit together.')
  return token
}

function fitsTogether({ publicKey, chain, seed, wrapSeed }: Token): boolean {
  const signingKey = seed && toHex(keyFromSeed(seed).publicKey.raw)
  if (chain === undefined) return signingKey === undefined || signingKey === toHex(publicKey)
  const { space, grant, device, byToken } = chain
  if (space !== toHex(publicKey) || byToken) return false
  if (grant === undefined) return device === undefined && seed === undefined
  if (seed !== undefined) return grant.write && grant.key === signingKey
  return wrapSeed !== undefined && equals(wrapKeyOf(wrapSeed), grant.wrapKey)
}

/** The token's chain, or for a token of format 1 the bare key of its space. */
export function chainOf(token: Token): Chain {
  return token.chain ?? startChain(token.publicKey)
}

/** The same grant without the means to write. */
export function readHalfOf(token: Token): Token {
  const { seed, ...rest } = token
  return seed === undefined || token.chain === undefined ? rest : { ...rest, wrapSeed: wrapSeedOf(seed) }
}
