// The spaces that one user has open on this node, and the keys from which that user's new ones are made.

import QuickLRU from 'quick-lru'
import { concat } from 'uint8arrays/concat'
import { extendChain, ORIGIN_BYTES, signLink, spaceIdOf, startChain } from '../access/chain.ts'
import { deriveKey, KEY_BYTES } from '../access/cipher.ts'
import type { Identity } from '../access/identity.ts'
import { DIGEST_BYTES } from '../access/log/space-status.ts'
import { keyFromSeed } from '../access/signatures.ts'
import { SpaceKeys } from '../access/space-keys.ts'
import { formatToken, ringPrefixOf, type Token } from '../access/space-token.ts'
import { textOf } from '../records/author.ts'
import { fromHex } from '../ring/hash.ts'
import { EpochKeys, unlessForeign, type OwnersCopy } from './epoch-keys.ts'
import { encodeLabel, GrantBook, granteeOf, type ListedGrant } from './grant-book.ts'
import { SpaceHistory } from './old-volumes.ts'
import { SpaceGuard } from './space-guard.ts'
import { SpaceOwner, type OwnedSpace } from './space-owner.ts'
import { createContents, randomnessOf, type SpaceHost, type SpaceParts } from './space.ts'
import type { User } from './user.ts'

/**
 * How many spaces keep what they remember of their pins and writes between calls. A space that drops out still works,
 * and starts with no such memory when it is next opened.
 */
const REMEMBERED_SPACES = 1024

/** One space's parts, as this node keeps them between calls. */
export interface OpenSpace extends SpaceParts, OwnedSpace {
  history: SpaceHistory
  /** Only the user's own spaces have one. */
  owner: SpaceOwner | undefined
}

export class Keychain {
  readonly identity: Identity
  /** Has the user's lists, and its devices as grants. */
  readonly home: OpenSpace
  /** The list of spaces of format 1, if the user may have one. */
  readonly oldList: OpenSpace | undefined
  private readonly openSpaces = new QuickLRU<string, OpenSpace>({ maxSize: REMEMBERED_SPACES })

  constructor(
    readonly host: SpaceHost,
    readonly user: User,
  ) {
    const identity = (this.identity = user.identity)
    const { homeKeys, recoveryKey, oldListKey } = user.device
    const [readKey, ...epochKeys] = homeKeys
    this.home = this.build(
      { ...this.ownToken(new Uint8Array(ORIGIN_BYTES)), readKey, epochKeys },
      {
        recoveryKey,
        recoverySeed: async () => (user.identity === identity ? (await user.keys())?.wrapSeed : undefined),
        device: { key: identity.device, wrapSeed: identity.wrapSeed },
        // If they cannot be saved, the device's record in the ring still has them.
        onLearnt: async (keys) => {
          if (user.identity === identity) await user.addHomeKeys(keys).catch(host.onError)
        },
        async savedKeys() {
          await user.reload()
          return user.identity === identity ? user.device.homeKeys : []
        },
      },
    )
    this.oldList = oldListKey && this.build({ ...this.ownToken(undefined), readKey: oldListKey }, undefined)
  }

  open(token: Token): OpenSpace {
    const name = formatToken(token)
    let space = this.openSpaces.get(name)
    if (space === undefined) {
      const own = token.chain !== undefined && token.chain.grant === undefined
      this.openSpaces.set(name, (space = this.build(token, own ? { home: this.home.keys } : undefined)))
    }
    return space
  }

  /** Whether a token is of the kind that stands on an owner's list, and is this user's. */
  isOwn({ chain }: Token): boolean {
    return chain !== undefined && chain.grant === undefined && chain.user === this.identity.user
  }

  /**
   * The owner's token of a new space. Its keys follow from `purpose`, so two devices that make it at once make the same
   * space. With no purpose they are random.
   */
  async newToken(purpose: string | undefined, open: boolean): Promise<Token> {
    const { keys, guard } = this.home
    await keys.prepareToWrite()
    const seed =
      purpose === undefined
        ? randomnessOf(this.host)(KEY_BYTES)
        : deriveKey(keys.cipher!.sealingKey, `${open ? 'public' : 'private'} ${purpose}`)
    // No device that is expelled by now has the home space's present key, so the first epoch excludes them all.
    const origin = concat([deriveKey(seed, 'origin').subarray(DIGEST_BYTES), fromHex(guard.shutOuts())])
    const token = { ...this.ownToken(origin), readKey: open ? undefined : deriveKey(seed, 'read key') }
    // Their chains are good in any space of this user's. Until they are cut off here too, what they sign would get in
    // through sync, and later be endorsed.
    const exchange = this.host.exchange()
    const expulsions = exchange.log.expulsionsBy(this.identity.user).map(({ id }) => fromHex(id))
    if (expulsions.length > 0)
      await exchange.publish([await exchange.sign(this.identity.after(token.chain!), { cutoff: { keys: expulsions } })])
    return token
  }

  /** Turns the write token of a space of format 1 into its owner's. */
  ownersTokenOf({ seed, ...token }: Token): Token {
    const link = signLink(keyFromSeed(seed!), 'successor', { key: fromHex(this.identity.user) })
    return { ...token, chain: extendChain(startChain(token.publicKey), link) }
  }

  /** A new grant, or this device, as it is to be listed. Only this user's devices can read the label. */
  async describe(chain: ListedGrant['chain'], label: object): Promise<ListedGrant> {
    const { keys } = this.home
    await keys.prepareToWrite()
    const grantee = granteeOf(chain)
    return {
      chain,
      grantee,
      label: keys.cipher!.seal(`label ${grantee.key}`, encodeLabel(label)),
      wraps: new Map(),
      versions: [],
    }
  }

  /** The texts in a label. One that cannot be read, as of a space that another user has handed over, has none. */
  async labelOf({ grantee, label }: ListedGrant): Promise<Record<string, string | undefined>> {
    const { keys } = this.home
    await keys.prepareToOpen([label])
    const bytes = unlessForeign(() => keys.cipher!.open(`label ${grantee.key}`, label))
    try {
      const entries = Object.entries(JSON.parse(textOf(bytes!)) as object)
      // A stolen device may have written it, and it is shown on terminals.
      return Object.fromEntries(entries.map(([name, text]) => [name, String(text).replace(/\p{Cc}/gu, ' ')]))
    } catch {
      return {}
    }
  }

  private ownToken(origin: Uint8Array | undefined): Token {
    const root = fromHex(this.identity.user)
    return {
      ring: ringPrefixOf(this.host.ringId()),
      publicKey: spaceIdOf(root, origin),
      chain: startChain(root, origin),
      epochKeys: [],
    }
  }

  private build(token: Token, ownersCopy: OwnersCopy | undefined): OpenSpace {
    const { host } = this
    const keys = new SpaceKeys(token, () => this.identity)
    const parts = createContents(host, async () => keys, keys.cipher && keys)
    const grants = new GrantBook(parts.withStore, ownersCopy !== undefined && 'device' in ownersCopy)
    const epochKeys = keys.cipher && new EpochKeys(host, keys, grants, ownersCopy)
    const guard = new SpaceGuard(host, keys, epochKeys, ownersCopy && (() => owner!.rotate()))
    keys.guard = guard
    const space = { ...parts, keys, guard, grants }
    const owner: SpaceOwner | undefined = keys.own ? new SpaceOwner(host, space, ownersCopy === undefined) : undefined
    return { ...space, owner, history: new SpaceHistory(parts) }
  }
}
