import { fromString } from 'uint8arrays/from-string'
import { NotAuthorizedError } from '../errors.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { signLink, type Chain, type Signer } from './chain.ts'
import { Cipher, deriveKey } from './cipher.ts'
import { wrapSeedOf, type Identity } from './identity.ts'
import { hmac } from './primitives.ts'
import { keyFromSeed } from './signatures.ts'
import { epochNamedBy, SpaceCipher } from './space-cipher.ts'
import { chainOf, type Token } from './space-token.ts'

/** The part of using a space that takes the ring: learning what has been revoked, and fetching newer keys. */
export interface KeyGuard {
  /** Fails if this node's right to the space has been taken back. */
  checkAccess(): Promise<void>
  /** Sees to it that what is sealed next cannot be read by anyone who has been shut out. */
  prepareToSeal(): Promise<void>
  /** Fetches the keys of the epochs that have begun since this node last looked. */
  learnKeys(): Promise<void>
  /** Fails if this node is due the key of an epoch, and has yet to be given it. */
  checkNotAwaited(epoch: string): void
  /** Whether an owner has claimed this old space, so that its own key is no more than a write token. */
  isClaimed(): boolean
  /** Changes whenever a writer of the space is shut out. */
  shutOuts(): string
}

/** The shared space has no owner and no tokens. Every device signs in it as itself. */
interface SharedSpace {
  shared: Uint8Array
}

/** What one node holds of a space's keys. */
export class SpaceKeys {
  readonly id: string
  readonly publicKey: Uint8Array
  readonly token: Token | undefined
  /** A public space has none. */
  readonly cipher: SpaceCipher | undefined
  /** The shared space has none, as nothing in it is sealed or granted. */
  guard: KeyGuard | undefined
  private readonly names: { cipher: Cipher } | { hmacKey: Uint8Array } | undefined
  private signing: { of: Identity; signer: Signer } | undefined

  constructor(
    source: Token | SharedSpace,
    private readonly identity: () => Identity,
    /** Why it may not sign, if that is not for lack of a write token. */
    private readonly refusal?: Error,
  ) {
    this.token = 'shared' in source ? undefined : source
    this.publicKey = 'shared' in source ? source.shared : source.publicKey
    this.id = toHex(this.publicKey)
    const { readKey, epochKeys = [] } = this.token ?? {}
    if (readKey === undefined) return
    this.cipher = new SpaceCipher(readKey, this.old)
    for (const key of epochKeys) this.cipher.learn(key)
    this.names = this.old ? { cipher: new Cipher(readKey) } : { hmacKey: deriveKey(readKey, 'record names') }
  }

  /** The space is from format 1, and its id is a key. */
  get old(): boolean {
    return this.token !== undefined && this.token.chain?.origin === undefined
  }

  /** It is on its user's list as that user's own. */
  get own(): boolean {
    return this.token?.chain !== undefined && this.token.chain.grant === undefined
  }

  get writable(): boolean {
    return this.refusal === undefined && (this.token === undefined || this.own || this.token.seed !== undefined)
  }

  /** Whether this node may end the space's pins, and so free its data. */
  get mayDestroy(): boolean {
    const { token } = this
    if (!this.writable) return false
    return token === undefined || this.own || (token.chain === undefined && this.guard?.isClaimed() !== true)
  }

  /** `what` completes the sentence "Only the owner can ...". */
  checkMayDestroy(what: string): void {
    this.signer()
    if (!this.mayDestroy) throw new NotAuthorizedError(`Only the owner can ${what}, and this node has a write token.`)
  }

  /** The chain by which this node has the space: that of its signer, or else of its read token. */
  get chain(): Chain {
    return this.writable ? this.signer().chain : chainOf(this.token!)
  }

  /** The private X25519 key of the token's grant. */
  get wrapSeed(): Uint8Array | undefined {
    const { chain, seed, wrapSeed } = this.token ?? {}
    return chain?.grant && (wrapSeed ?? wrapSeedOf(seed!))
  }

  signer(): Signer {
    if (!this.writable) {
      throw (
        this.refusal ??
        new NotAuthorizedError('This space was opened with a read token. Ask its owner for a write token.')
      )
    }
    const identity = this.identity()
    const { token, signing } = this
    if (token === undefined) return identity
    // A space stays its owner's if this node recovers another secret, so a handle goes on signing as it began to.
    if (signing !== undefined && (signing.of === identity || this.own)) return signing.signer
    const holder = token.seed && signLink(keyFromSeed(token.seed), 'holder', { key: fromHex(identity.user) })
    const signer = holder === undefined ? identity.after(token.chain!) : identity.after(chainOf(token), holder)
    this.signing = { of: identity, signer }
    return signer
  }

  /** Call it before anything is sealed or stored. It fails if this node may not write. */
  async prepareToWrite(): Promise<void> {
    this.signer()
    await this.guard?.prepareToSeal()
  }

  /** Call it before opening ciphertexts, which may be of an epoch that this node has not heard of. */
  async prepareToOpen(ciphertexts: (Uint8Array | undefined)[]): Promise<void> {
    const lacking = (): Uint8Array[] =>
      ciphertexts.filter(
        (sealed): sealed is Uint8Array => sealed !== undefined && this.cipher?.lacksKeyOf(sealed) === true,
      )
    if (lacking().length === 0) return
    await this.guard?.learnKeys()
    for (const sealed of lacking()) this.guard?.checkNotAwaited(epochNamedBy(sealed))
  }

  /** Whether a record's key cannot be read from its name, and has to be sealed in each of its versions. */
  get hashesNames(): boolean {
    return this.names !== undefined && 'hmacKey' in this.names
  }

  /**
   * What stands for a key in a record's name. It has to stay the same through all epochs, so those who are shut out
   * keep the key that makes it. An HMAC lets them do no more than confirm a guess.
   */
  hideKey(area: number, key: Uint8Array): Uint8Array {
    const { names } = this
    if (names === undefined) return key
    return 'cipher' in names ? names.cipher.seal(`key ${area}`, key) : hmac(names.hmacKey, fromString(`${area}\n`), key)
  }

  /** Undoes `hideKey`, unless the space `hashesNames`. */
  revealKey(area: number, hidden: Uint8Array): Uint8Array {
    const { names } = this
    return names !== undefined && 'cipher' in names ? names.cipher.open(`key ${area}`, hidden) : hidden
  }

  /** The same keys for reading only. Whatever needs to sign fails with `refusal`. */
  readOnly(refusal: Error): SpaceKeys {
    const { cipher, guard } = this
    return Object.assign(new SpaceKeys(this.token!, this.identity, refusal), { cipher, guard })
  }
}
