// How one node comes by the keys of a private space's epochs. protocols/authority.md says where each is kept.

import { concat } from 'uint8arrays/concat'
import { KEY_BYTES, Cipher } from '../access/cipher.ts'
import type { SpaceStatus } from '../access/log/space-status.ts'
import type { Epoch } from '../access/pb/authority.ts'
import { EPOCH_ID_BYTES, epochIdOf, type SpaceCipher } from '../access/space-cipher.ts'
import type { SpaceKeys } from '../access/space-keys.ts'
import { NotAuthorizedError } from '../errors.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { GrantBook } from './grant-book.ts'
import type { SpaceHost } from './space.ts'

/** Where an owner's copy of each key is sealed. A token's holder has neither. */
export type OwnersCopy =
  /** Under the key of the owner's home space. */
  | { home: SpaceKeys }
  /** In the home space itself, it is wrapped for the recovery secret. */
  | {
      recoveryKey: Uint8Array
      recoverySeed(): Promise<Uint8Array | undefined>
      device: { key: string; wrapSeed: Uint8Array }
      /** Hears of the newest keys, for the device to save. */
      onLearnt(keys: Uint8Array[]): Promise<void>
      /** What the device has saved, perhaps from another tab. */
      savedKeys(): Promise<Uint8Array[]>
    }

export class EpochKeys {
  private readonly cipher: SpaceCipher
  /** The epochs whose `earlier` has been opened, and those that were found in it. */
  private readonly followed = new Set<string>()
  private readonly superseded = new Set<string>()

  constructor(
    private readonly host: Pick<SpaceHost, 'loadWrapping'>,
    private readonly keys: SpaceKeys,
    private readonly grants: GrantBook,
    private readonly ownersCopy: OwnersCopy | undefined,
  ) {
    this.cipher = keys.cipher!
  }

  /** The keys from which all the others that this node has can be reached. A token needs no more than these. */
  newest(status: SpaceStatus): Uint8Array[] {
    this.followEarlier(status)
    const ids = new Set(status.epochs.map(({ body }) => toHex(body.epoch!.id)))
    return [...ids].flatMap((id) => (this.superseded.has(id) ? [] : (this.cipher.keyOf(id) ?? [])))
  }

  /**
   * The newest keys that a new epoch may carry. An accomplice can pass on an epoch and hold back the expulsion that it
   * was made for, and a new epoch would then give that key to the very device that is to be kept out.
   */
  toFollow(status: SpaceStatus): Uint8Array[] {
    const early = status.epochsAheadOfExpulsions()
    return this.newest(status).filter((key) => !early.includes(epochIdOf(key)))
  }

  /** Fetches what it can of the keys that this node lacks. */
  async learn(status: SpaceStatus): Promise<void> {
    const { ownersCopy } = this
    const missing = (): Epoch[] => {
      this.followEarlier(status)
      return status.epochs.map(({ body }) => body.epoch!).filter(({ id }) => this.cipher.keyOf(toHex(id)) === undefined)
    }
    const epochs = missing()
    if (epochs.length === 0) return
    if (ownersCopy === undefined) await this.unwrapFor(this.keys.chain.grant?.key, this.keys.wrapSeed)
    else if ('home' in ownersCopy) await this.openUnder(ownersCopy.home, epochs)
    else {
      for (const key of await ownersCopy.savedKeys()) this.cipher.learn(key)
      const recoverySeed = await ownersCopy.recoverySeed()
      if (recoverySeed === undefined) await this.unwrapFor(ownersCopy.device.key, ownersCopy.device.wrapSeed)
      for (const { id, forOwner } of recoverySeed === undefined ? [] : epochs)
        await this.unwrap(recoverySeed!, concat([id, forOwner]))
      if (missing().length < epochs.length) await ownersCopy.onLearnt(this.newest(status))
    }
    this.followEarlier(status)
  }

  /** The statement of a new epoch, but for what it excludes. Only an owner can make one. */
  async describe(key: Uint8Array, status: SpaceStatus): Promise<Omit<Epoch, 'excludes' | 'revoked' | 'expulsions'>> {
    const ownersCopy = this.ownersCopy!
    const id = epochIdOf(key)
    const newest = this.toFollow(status)
    const earlier = new Cipher(key).seal(this.placeOf(id), concat(newest))
    const fields = { id: fromHex(id), earlier, follows: newest.map((each) => fromHex(epochIdOf(each))) }
    if (!('home' in ownersCopy))
      return { ...fields, forOwner: (await this.wrap(ownersCopy.recoveryKey, key)).subarray(EPOCH_ID_BYTES) }
    await ownersCopy.home.prepareToWrite()
    return { ...fields, forOwner: ownersCopy.home.cipher!.seal(this.placeOf(id), key) }
  }

  /** Takes up the key of an epoch that this node is about to publish. That can get about even if the call fails. */
  async adopt(key: Uint8Array): Promise<void> {
    this.cipher.learn(key)
    if (this.ownersCopy !== undefined && 'onLearnt' in this.ownersCopy) await this.ownersCopy.onLearnt([key])
  }

  /** The id of the key's epoch, and then the key as only the holder of `wrapKey` can read it. */
  async wrap(wrapKey: Uint8Array, key: Uint8Array): Promise<Uint8Array> {
    const id = epochIdOf(key)
    const { wrap } = await this.host.loadWrapping()
    return concat([fromHex(id), await wrap(wrapKey, this.placeOf(id), key)])
  }

  private async unwrap(wrapSeed: Uint8Array, wrapped: Uint8Array): Promise<void> {
    const id = toHex(wrapped.subarray(0, EPOCH_ID_BYTES))
    if (this.cipher.keyOf(id) !== undefined) return
    const { unwrap } = await this.host.loadWrapping()
    const key = await unwrap(wrapSeed, this.placeOf(id), wrapped.subarray(EPOCH_ID_BYTES))
    if (key !== undefined) this.cipher.learn(key)
  }

  /** A token of format 1 is no grant, and has nothing wrapped for it. */
  private async unwrapFor(grantee: string | undefined, wrapSeed: Uint8Array | undefined): Promise<void> {
    const grant = grantee === undefined ? undefined : await this.grants.read(grantee)
    for (const wrapped of grant?.wraps.values() ?? []) await this.unwrap(wrapSeed!, wrapped)
  }

  private async openUnder(home: SpaceKeys, epochs: Epoch[]): Promise<void> {
    await home.prepareToOpen(epochs.map(({ forOwner }) => forOwner))
    for (const { id, forOwner } of epochs) {
      const key = unlessForeign(() => home.cipher!.open(this.placeOf(toHex(id)), forOwner))
      if (key !== undefined) this.cipher.learn(key)
    }
  }

  /** Each epoch has the keys of those before it. Going from the latest back mostly finds them all in one pass. */
  private followEarlier({ epochs }: SpaceStatus): void {
    for (let before = -1; this.followed.size > before && this.followed.size < epochs.length;) {
      before = this.followed.size
      for (const { id: statement, body } of epochs.toReversed()) {
        const id = toHex(body.epoch!.id)
        const key = this.followed.has(statement) ? undefined : this.cipher.keyOf(id)
        if (key === undefined) continue
        this.followed.add(statement)
        const earlier =
          unlessForeign(() => new Cipher(key).open(this.placeOf(id), body.epoch!.earlier)) ?? new Uint8Array(0)
        for (let at = 0; at < earlier.length; at += KEY_BYTES) {
          const other = this.cipher.learn(earlier.subarray(at, at + KEY_BYTES))
          if (other !== id) this.superseded.add(other)
        }
      }
    }
  }

  private placeOf(epoch: string): string {
    return `epoch ${this.keys.id} ${epoch}`
  }
}

/** A stolen device may have made an epoch that nobody else can open. */
export function unlessForeign(open: () => Uint8Array): Uint8Array | undefined {
  try {
    return open()
  } catch (error) {
    if (error instanceof NotAuthorizedError) return undefined
    throw error
  }
}
