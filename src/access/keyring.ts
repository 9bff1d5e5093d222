import { randomBytes } from '@libp2p/crypto'
import { generateKeyPairFromSeed, publicKeyFromRaw } from '@libp2p/crypto/keys'
import type { PrivateKey, PublicKey } from '@libp2p/interface'
import { InvalidInputError, NotAuthorizedError } from '../errors.ts'
import { toHex } from '../ring/hash.ts'
import type { Host } from '../ring/member.ts'
import { deriveKey, KEY_BYTES } from './cipher.ts'
import {
  openGrant,
  ROLES,
  signedGrant,
  type OpenedGrant,
  type Pass,
  type RingSettings,
  type Role,
  type Terms,
} from './grant.ts'
import type { Invite } from './invite.ts'
import { Credential, Grant, Signed, Visa } from './pb/access.ts'
import { decoding, seal, sign, verify } from './signatures.ts'

/** The device that signs an invite in a closed ring, and the start of the id of the ring's claim, if it has one. */
export interface InviteMaker {
  key: PrivateKey
  claim: Uint8Array | undefined
}

/**
 * What this node holds of its ring's keys: the invite that it came with and, once admitted, the ring key. In a claimed
 * ring that key only tells members from strangers, and the roster says who may do what.
 */
export class Keyring {
  /** The seed of the shared space's key. A member derives it, and a writer is told it when it greets one. */
  sharedSeed: Uint8Array | undefined
  /**
   * A note, signed with the ring key, of the address that this node connected from. A member gives it at the greeting.
   */
  visa: Uint8Array | undefined
  /** It is that of the invite, except that a node which stores nothing is never a member. */
  role: Role
  readonly settings: RingSettings
  private ringKey: PrivateKey | undefined
  private ringKeySeed: Uint8Array | undefined

  private constructor(
    readonly invite: Invite,
    readonly ring: PublicKey,
    readonly grant: OpenedGrant,
  ) {
    const { role, replicas, repairDelayMs, addressQuotaBytes } = grant
    this.role = role
    this.settings = { replicas, repairDelayMs, addressQuotaBytes }
  }

  static async fromInvite(invite: Invite): Promise<Keyring> {
    if (invite.ring.length !== KEY_BYTES || invite.seed.length !== KEY_BYTES) {
      throw new InvalidInputError('The invite is malformed: its keys have the wrong length.')
    }
    const ring = publicKeyFromRaw(invite.ring)
    return new Keyring(invite, ring, await openGrant(ring, invite.grant))
  }

  /** Makes a new ring, whose founder is its first invited member. */
  static async found(settings: RingSettings): Promise<Keyring> {
    const seed = randomBytes(KEY_BYTES)
    const invite = await issue(await keyFrom(seed), settings, { role: 'member', expiresAtMs: Infinity }, [])
    const keyring = await Keyring.fromInvite(invite)
    await keyring.takeRingKey(seed)
    return keyring
  }

  /** Only the invite that a founder makes for itself names no member. */
  get founder(): boolean {
    return this.ringKey !== undefined && this.invite.addresses.length === 0
  }

  /** An open ring's invite is for everyone, so its key is no secret, and what is signed with it proves nothing. */
  get open(): boolean {
    return this.settings.addressQuotaBytes !== undefined
  }

  /** The ring key, as it is saved and handed to new members. */
  get seed(): Uint8Array | undefined {
    return this.ringKeySeed
  }

  async takeRingKey(seed: Uint8Array): Promise<void> {
    const key = seed.length === KEY_BYTES ? await keyFrom(seed) : undefined
    if (key?.publicKey.equals(this.ring) !== true) throw new InvalidInputError("That key is not this ring's.")
    this.ringKey = key
    this.ringKeySeed = seed
    this.sharedSeed = deriveKey(seed, 'shared space')
  }

  async issue(terms: Terms, addresses: Uint8Array[], maker?: InviteMaker): Promise<Invite> {
    return issue(this.requireRingKey(), this.settings, terms, addresses, maker)
  }

  /** The proof that a host is a member. */
  async admit(host: Host): Promise<Uint8Array> {
    return sign(this.requireRingKey(), 'admission', host)
  }

  /**
   * Signs a note of the IP address that a peer connected from, with the address hashed. Quotas go by address, and a
   * holder that the peer reaches through a relay cannot see it. With the visa, every holder charges the same address.
   */
  async issueVisa(host: Host, address: string): Promise<Uint8Array> {
    const key = this.requireRingKey()
    const hidden = toHex(deriveKey(this.ringKeySeed!, `address ${address}`).subarray(0, 8))
    return seal(key, 'visa', Visa.encode({ host, address: hidden }))
  }

  /** What this node shows a peer to prove its role. It is bound to this node's peer id, so nobody else can reuse it. */
  async credential(host: Host): Promise<Uint8Array> {
    return this.ringKey === undefined
      ? this.inviteCredential(host)
      : Credential.encode({ proof: await this.admit(host) })
  }

  async inviteCredential(host: Host): Promise<Uint8Array> {
    const proof = await sign(await keyFrom(this.invite.seed), 'bearer', host)
    return Credential.encode({ grant: this.invite.grant, proof, visa: this.visa })
  }

  /** Checks what the peer at the other end of a connection has shown. */
  async check(host: Host, credential: Uint8Array): Promise<Pass> {
    const { grant, proof, visa } = decoding('The credential', () => Credential.decode(credential))
    if (grant === undefined) {
      if (await verify(this.ring, 'admission', host, proof)) return { role: 'member', expiresAtMs: Infinity }
    } else {
      const { bearer, role, expiresAtMs, invite, maker, quotaBytes, quotaEachBytes } = await openGrant(this.ring, grant)
      const address = visa && (await this.addressIn(visa, host))
      const mayJoin = role === 'member'
      if (await verify(publicKeyFromRaw(bearer), 'bearer', host, proof))
        return {
          role: mayJoin ? 'writer' : role,
          mayJoin,
          expiresAtMs,
          invite,
          maker,
          quotaBytes,
          quotaEachBytes,
          address,
        }
    }
    throw new NotAuthorizedError('This ring admits only invited peers. Ask a member for an invite.')
  }

  private async addressIn(signed: Uint8Array, host: Host): Promise<string | undefined> {
    const { payload, signature } = decoding('The visa', () => Signed.decode(signed))
    const visa = (await verify(this.ring, 'visa', payload, signature)) ? Visa.decode(payload) : undefined
    return visa?.host === host ? visa.address : undefined
  }

  requireRingKey(): PrivateKey {
    if (this.ringKey !== undefined) return this.ringKey
    const why = this.grant.role === 'member' ? 'stores nothing, so it is a client' : `came with a ${this.role} invite`
    throw new NotAuthorizedError(`Only a member can invite others, and this node ${why}.`)
  }
}

function keyFrom(seed: Uint8Array): Promise<PrivateKey> {
  return generateKeyPairFromSeed('Ed25519', seed)
}

async function issue(
  ringKey: PrivateKey,
  settings: RingSettings,
  terms: Terms,
  addresses: Uint8Array[],
  maker?: InviteMaker,
): Promise<Invite> {
  const seed = randomBytes(KEY_BYTES)
  const payload = Grant.encode({
    maker: maker?.key.publicKey.raw,
    claim: maker?.claim,
    ...settings,
    ...terms,
    bearer: (await keyFrom(seed)).publicKey.raw,
    role: ROLES.indexOf(terms.role),
    expiresAtMs: terms.expiresAtMs === Infinity ? 0 : Math.ceil(terms.expiresAtMs),
    repairDelayMs: Math.ceil(settings.repairDelayMs),
  })
  const ring = ringKey.publicKey
  const signature = await sign(maker?.key ?? ringKey, 'grant', signedGrant(ring, payload, maker !== undefined))
  return { ring: ring.raw, grant: Signed.encode({ payload, signature }), seed, addresses }
}
