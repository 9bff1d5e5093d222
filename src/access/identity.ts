// Who a node is: a device with a key of its own, and the user whose recovery secret has certified it.

import type { PrivateKey } from '@libp2p/interface'
import { x25519 } from '@noble/curves/ed25519.js'
import { InvalidInputError } from '../errors.ts'
import { extendChain, linksOf, openChain, signLink, startChain, type Chain, type Signer } from './chain.ts'
import { deriveKey, KEY_BYTES } from './cipher.ts'
import { PastedForm } from './pasted.ts'
import type { Link, SavedDevice } from './pb/authority.ts'
import { keyFromSeed } from './signatures.ts'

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

/** The private X25519 key that goes with a signing key. */
export function wrapSeedOf(seed: Uint8Array): Uint8Array {
  return deriveKey(seed, 'wrap key')
}

export function wrapKeyOf(wrapSeed: Uint8Array): Uint8Array {
  return x25519.getPublicKey(wrapSeed)
}

/** What a recovery secret gives in one ring. */
export class UserKeys implements Signer {
  readonly key: PrivateKey
  readonly chain: Chain
  /** Opens every epoch of the home space. */
  readonly wrapSeed: Uint8Array
  private readonly seed: Uint8Array

  constructor(
    readonly secret: Uint8Array,
    private readonly ringId: Uint8Array,
  ) {
    // The user's key is the one that format 1 gave its list of spaces. The user's devices can then change that list
    // without the secret.
    this.seed = deriveKey(secret, 'list of spaces', ringId)
    this.key = keyFromSeed(this.seed)
    this.chain = startChain(this.key.publicKey.raw)
    this.wrapSeed = deriveKey(secret, 'recovery wrap key', ringId)
  }

  /** An encoded chain by which another user takes over all that this one owns. */
  handOverTo(next: UserKeys): Uint8Array {
    return extendChain(this.chain, signLink(this.key, 'successor', { key: next.key.publicKey.raw })).bytes
  }

  /** Makes the key of `deviceSeed` a device of this user. With `isNew`, the secret has only just been made. */
  certify(deviceSeed: Uint8Array, atMs: number, isNew: boolean): SavedDevice {
    const key = keyFromSeed(deviceSeed).publicKey.raw
    const link = signLink(this.key, 'device', {
      key,
      wrapKey: wrapKeyOf(wrapSeedOf(deviceSeed)),
      atMs: Math.floor(atMs),
    })
    return {
      seed: deviceSeed,
      chain: extendChain(this.chain, link).bytes,
      recoveryKey: wrapKeyOf(this.wrapSeed),
      homeKeys: [deriveKey(this.secret, 'home key', this.ringId)],
      oldListKey: isNew ? undefined : deriveKey(this.seed, 'read key'),
      inUse: !isNew,
      secretShown: false,
      secretSaved: false,
      formerUsers: [],
      listed: false,
    }
  }
}

/** A device, ready to sign for its user. */
export class Identity implements Signer {
  readonly key: PrivateKey
  readonly chain: Chain
  readonly wrapSeed: Uint8Array

  constructor({ seed, chain }: Pick<SavedDevice, 'seed' | 'chain'>) {
    this.key = keyFromSeed(seed)
    this.chain = openChain(chain)
    this.wrapSeed = wrapSeedOf(seed)
  }

  get user(): string {
    return this.chain.user
  }

  get device(): string {
    return this.chain.author.device
  }

  /** Signs as this device, by right of a chain that, with `links` after it, ends at its user. */
  after(chain: Chain, ...links: Link[]): Signer {
    return { key: this.key, chain: extendChain(chain, ...links, ...linksOf(this.chain)) }
  }
}
