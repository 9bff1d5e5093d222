import QuickLRU from 'quick-lru'
import { equals } from 'uint8arrays/equals'
import { deriveKey, KEY_BYTES } from '../access/cipher.ts'
import { formatSecret, parseSecret, SpaceKeys, TOKEN, VOLUME_TOKEN } from '../access/space-keys.ts'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError, NotFoundError, UnavailableError } from '../errors.ts'
import { checkOptions } from '../options.ts'
import type { ListOptions } from '../pins/api.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { MetaStore } from '../storage/engine.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { Space, SpaceInfo, Spaces } from './api.ts'
import { SpaceHistory, type Refusals } from './old-volumes.ts'
import { SpaceList, type ListedSpace, type SpaceListing } from './space-list.ts'
import { checkName, checkNewName, type Name } from './space-names.ts'
import { createContents, randomnessOf, type SpaceHost, type SpaceParts } from './space.ts'
import { VolumeList, type ListedVolume, type ListWriteOptions } from './volume-list.ts'

const SECRET = 'secret'
/**
 * The queue for changes to the user's lists, and for replacing the secret. The secret may be replaced only while its
 * lists are empty, so nothing may be added to them between that check and the replacement.
 */
const LIST = 'list'
/**
 * How many spaces keep what they remember of their pins and writes between calls. A space that drops out still works,
 * and starts with no such memory when it is next opened.
 */
const REMEMBERED_SPACES = 1024

/** One space's parts, as this node keeps them between calls. */
export interface OpenSpace extends SpaceParts {
  history: SpaceHistory
}

/**
 * Where the recovery secret is saved. If several nodes share the store, two could make a secret at once. Such a store
 * has `claimMeta`, which sets a value only if there is none, and returns the value that is then stored.
 */
export type SecretStore = MetaStore & { claimMeta?(name: string, value: Uint8Array): Promise<Uint8Array> }

async function claimSecret(store: SecretStore, secret: Uint8Array): Promise<Uint8Array> {
  const saved = await (store.claimMeta?.(SECRET, secret) ?? store.getMeta(SECRET))
  if (saved === undefined) await store.setMeta(SECRET, secret)
  return saved ?? secret
}

/** Saves the secret that a node was started with. */
export async function keepSecret(store: SecretStore, pasted: string): Promise<void> {
  const secret = parseSecret(pasted)
  if (!equals(await claimSecret(store, secret), secret)) {
    throw new InvalidInputError(
      'This node has saved another recovery secret. Use another data folder or profile, or call spaces.recover.',
    )
  }
}

/**
 * A user's spaces. The list of spaces and the list of volumes are each kept in a private space, whose keys are derived
 * from the recovery secret.
 */
export class OwnSpaces implements Spaces {
  /** The caller has read the secret, or given it to `recover`. */
  secretSeen = false
  private readonly openSpaces = new QuickLRU<string, OpenSpace>({ maxSize: REMEMBERED_SPACES })
  private readonly queue = new KeyedQueue()

  constructor(
    readonly host: SpaceHost,
    private readonly secrets: () => SecretStore,
    /** Hears that a secret has been made, which the user now has to save. */
    private readonly onNewSecret: () => void,
  ) {}

  async create(
    name: string,
    { public: open = false, ...options }: ListWriteOptions & { public?: boolean } = {},
  ): Promise<Space> {
    return this.changeLists(checkNewName(name), (secret, named) => this.createInTurn(secret, named, open, options))
  }

  private async createInTurn(secret: Uint8Array, name: Name, open: boolean, options: ListWriteOptions): Promise<Space> {
    const { w, signal } = options
    const list = await this.spaceList(secret)
    const existing = await list.find(name, signal).catch(unprovenIfLowered(w))
    if (existing !== undefined && existing !== 'unproven') {
      if (!(await this.owns(secret, existing)))
        throw new InvalidInputError(`You have opened someone else's space as "${name.shown}". Pick another name.`)
      const refusals = await this.refusals(secret, existing, signal)
      if (refusals.vacant === undefined) {
        // Writes may be refused only because too few hosts answered. The space is then opened read-only, as reading
        // need not wait for those hosts. A refusal that is the caller's mistake fails the call.
        if (refusals.write instanceof InvalidInputError) throw refusals.write
        const space = this.space(existing.keys, existing.name, refusals)
        if (space.public === open) return space
        throw new InvalidInputError(
          `You have a ${space.public ? 'public' : 'private'} space named "${name.shown}" already, and that cannot change.`,
        )
      }
    }
    // The keys follow from the name, so two devices that create it at once make the same space.
    const [usual, spare] = await this.keysFor(secret, name, open)
    const hadVolume = await this.partsOf(usual).history.hadVolume(signal).catch(unprovenIfLowered(w))
    const keys = hadVolume === false ? usual : spare
    const listing: SpaceListing = { name: name.shown, token: keys.token(true), volumeless: true }
    if (existing === 'unproven' || hadVolume === 'unproven') listing.unproven = true
    await list.add(keys, listing, { w, signal, replaced: existing === 'unproven' ? undefined : existing?.keys })
    return this.space(keys, name.shown)
  }

  async open(nameOrToken: string, { name, w, signal }: ListWriteOptions & { name?: string } = {}): Promise<Space> {
    if (VOLUME_TOKEN.matches(nameOrToken))
      throw new InvalidInputError('That is the token of a volume, which opens no space. Open it as a volume.')
    if (!TOKEN.matches(nameOrToken)) {
      if (name !== undefined) TOKEN.parse(nameOrToken)
      const named = checkName(nameOrToken)
      const secret = await this.saved()
      const found = secret && (await (await this.spaceList(secret)).find(named, signal))
      if (secret && found) return this.space(found.keys, found.name, await this.refusals(secret, found, signal))
      throw new NotFoundError(
        `You have no space named "${named.shown}${named.suffix}".${secret ? '' : ' If it was made on another device, recover its secret here.'}`,
      )
    }
    const keys = await SpaceKeys.fromToken(this.host.ringId(), nameOrToken)
    if (name === undefined) return this.space(keys)
    return this.changeLists(checkNewName(name), (secret, named) => this.keep(secret, keys, named, { w, signal }))
  }

  private async keep(secret: Uint8Array, keys: SpaceKeys, name: Name, { w, signal }: ListWriteOptions): Promise<Space> {
    const list = await this.spaceList(secret)
    const existing = await list.find(name, signal).catch(unprovenIfLowered(w))
    const listing: SpaceListing = { name: name.shown, token: keys.token(keys.writable) }
    if (existing === 'unproven') listing.unproven = true
    else if (existing !== undefined && existing.keys.id !== keys.id)
      throw new InvalidInputError(`You have another space named "${name.shown}". Pick another name.`)
    else if (existing !== undefined && (existing.keys.writable || !keys.writable))
      return this.space(existing.keys, existing.name, await this.refusals(secret, existing, signal))
    await list.add(keys, listing, { w, signal })
    return this.space(keys, name.shown)
  }

  async list(options: ListOptions = {}): Promise<SpaceInfo[]> {
    const secret = await this.saved()
    const listed = secret === undefined ? [] : await this.listUnder(secret, options)
    return listed.map(({ keys, name }) => infoOf(keys, name))
  }

  /**
   * Every space of the user's that this node can write, including the volumes' spaces and the two that hold the lists.
   */
  async writable(options: ListOptions): Promise<SpaceParts[]> {
    const secret = await this.saved()
    if (secret === undefined) return []
    const volumes = await this.volumesUnder(secret, options)
    const keys = [
      await this.listKeys(secret, 'spaces'),
      await this.listKeys(secret, 'volumes'),
      ...(await this.listUnder(secret, options)).map((listed) => listed.keys),
      ...(await Promise.all(volumes.map(({ token }) => this.volumeKeys(token)))),
    ]
    return keys.filter(({ writable }) => writable).map((each) => this.partsOf(each))
  }

  /** A name to show for each space in the user's lists, by id. Removed volumes are included, but live ones are not. */
  async namesById(options: ListOptions): Promise<Map<string, string>> {
    const secret = await this.saved()
    if (secret === undefined) return new Map()
    const listings = await (await this.volumeListOf(secret)).all(options)
    const live = new Set(listings.flatMap(({ volumes }) => volumes.map(({ id }) => id)))
    return new Map([
      [(await this.listKeys(secret, 'spaces')).id, '(your list of spaces)'],
      [(await this.listKeys(secret, 'volumes')).id, '(your list of volumes)'],
      ...listings.flatMap(({ removed }) =>
        removed.filter(({ id }) => !live.has(id)).map(({ id, name }) => [id, `(removed volume ${name})`] as const),
      ),
      ...(await this.listUnder(secret, options)).map(({ keys, name }) => [keys.id, name] as const),
    ])
  }

  partsOf(keys: SpaceKeys): OpenSpace {
    const token = keys.token(keys.writable)
    let parts = this.openSpaces.get(token)
    if (parts === undefined) {
      const created = createContents(this.host, async () => keys, keys.cipher)
      this.openSpaces.set(token, (parts = { ...created, history: new SpaceHistory(created) }))
    }
    return parts
  }

  /** Runs a change to one name in the user's lists, and first makes a recovery secret if there is none. */
  changeLists<T>(name: Name, change: (secret: Uint8Array, name: Name) => Promise<T>): Promise<T> {
    return this.queue.run(LIST, async () => change(await this.secretBytes(true), name))
  }

  /** The user's list of volumes, or `undefined` if this node has no recovery secret. */
  async volumeList(): Promise<VolumeList | undefined> {
    const secret = await this.saved()
    return secret && this.volumeListOf(secret)
  }

  /**
   * The keys in a volume's token. A volume made by the first release has a space's token, so both kinds are accepted.
   */
  volumeKeys(token: string): Promise<SpaceKeys> {
    return SpaceKeys.fromToken(this.host.ringId(), token, TOKEN.matches(token) ? TOKEN : VOLUME_TOKEN)
  }

  /** The volume that the first release made in the space of this name, even if it has been removed since. */
  async volumeInSpace(name: Name, signal?: AbortSignal): Promise<{ volume?: ListedVolume; stale: boolean }> {
    const secret = await this.saved()
    try {
      const found = secret && (await (await this.spaceList(secret)).find(name, signal))
      if (!secret || !found || found.listing.volumeless) return { stale: false }
      const { keys, listing, stale } = found
      if (!(await this.partsOf(keys).history.hadVolume(signal))) return { stale }
      const own = await this.owns(secret, found)
      return { volume: { ...listing, id: keys.id, public: keys.cipher === undefined, own, inSpace: true }, stale }
    } catch (error) {
      if (error instanceof UnavailableError) return { stale: true }
      throw error
    }
  }

  async spaceList(secret: Uint8Array): Promise<SpaceList> {
    const { contents } = this.partsOf(await this.listKeys(secret, 'spaces'))
    return new SpaceList(contents.records, this.host.ringId())
  }

  async hasSecret(): Promise<boolean> {
    return (await this.saved()) !== undefined
  }

  async secret(): Promise<string> {
    const secret = await this.secretBytes(false)
    this.secretSeen = true
    return formatSecret(secret)
  }

  async recover(pasted: string, { signal }: CallOptions = {}): Promise<SpaceInfo[]> {
    await this.queue.run(LIST, () => this.adopt(pasted, signal))
    this.secretSeen = true
    return this.list({
      signal,
      onIncomplete: (error) => {
        throw new UnavailableError(
          `This node has the secret now, but could not list all of its spaces. ${error.message}`,
          error,
        )
      },
    })
  }

  /**
   * Makes `pasted` this node's secret. It refuses if the present secret has spaces or volumes, because this node may
   * have the only copy of that secret.
   */
  private adopt(pasted: string, signal: AbortSignal | undefined): Promise<void> {
    return this.queue.run(SECRET, async () => {
      const secret = parseSecret(pasted)
      const before = await this.secrets().getMeta(SECRET)
      if (before !== undefined && equals(before, secret)) return
      const spaces = before === undefined ? [] : await this.listUnder(before, { signal })
      const volumes = before === undefined ? [] : await this.volumesUnder(before, { signal })
      const names = [...spaces, ...volumes].map(({ name }) => `"${name}"`)
      if (names.length > 0) {
        throw new InvalidInputError(
          `This node has another recovery secret, with the spaces or volumes ${names.slice(0, 5).join(', ')}. ` +
            'Use another data folder, or bring them over with their write tokens.',
        )
      }
      await this.secrets().setMeta(SECRET, secret)
    })
  }

  private saved(): Promise<Uint8Array | undefined> {
    return this.queue.run(SECRET, async () => this.secrets().getMeta(SECRET))
  }

  private secretBytes(unasked: boolean): Promise<Uint8Array> {
    return this.queue.run(SECRET, async () => {
      const saved = await this.secrets().getMeta(SECRET)
      if (saved !== undefined) return saved
      const secret = await claimSecret(this.secrets(), randomnessOf(this.host)(KEY_BYTES))
      if (unasked) this.onNewSecret()
      return secret
    })
  }

  /**
   * The usual keys for a space of this name, and spare ones. The first release gave a volume the usual keys of its
   * name. A new space must not share keys with such a volume, so it takes the spare ones.
   */
  private keysFor(secret: Uint8Array, { key }: Name, open: boolean): Promise<[SpaceKeys, SpaceKeys]> {
    const ringId = this.host.ringId()
    const derive = (purpose: string): Promise<SpaceKeys> =>
      SpaceKeys.fromSeed(ringId, deriveKey(secret, purpose, ringId), !open)
    const purpose = `${open ? 'public' : 'private'} space ${toHex(sha256(key))}`
    return Promise.all([derive(purpose), derive(`${purpose} spare`)])
  }

  /** Whether the user made it, and did not open it by someone's token. */
  private async owns(secret: Uint8Array, { keys, listing }: ListedSpace): Promise<boolean> {
    const ours = await this.keysFor(secret, checkName(listing.name), keys.cipher === undefined)
    return ours.some(({ id }) => id === keys.id)
  }

  private async refusals(secret: Uint8Array, found: ListedSpace, signal?: AbortSignal): Promise<Refusals> {
    if (found.listing.volumeless || !(await this.owns(secret, found))) return {}
    return this.partsOf(found.keys).history.refusalsForSpace(found.listing.name, found.stale, signal)
  }

  private listKeys(secret: Uint8Array, list: 'spaces' | 'volumes'): Promise<SpaceKeys> {
    const ringId = this.host.ringId()
    return SpaceKeys.fromSeed(ringId, deriveKey(secret, `list of ${list}`, ringId), true)
  }

  private async volumeListOf(secret: Uint8Array): Promise<VolumeList> {
    const { contents, withStore } = this.partsOf(await this.listKeys(secret, 'volumes'))
    return new VolumeList(contents.records, withStore)
  }

  private async listUnder(secret: Uint8Array, options: ListOptions): Promise<ListedSpace[]> {
    return (await this.spaceList(secret)).all(options)
  }

  private async volumesUnder(secret: Uint8Array, options: ListOptions): Promise<ListedVolume[]> {
    const listings = await (await this.volumeListOf(secret)).all(options)
    return listings.flatMap(({ volumes }) => volumes)
  }

  private space(keys: SpaceKeys, name?: string, refusals: Refusals = {}): Space {
    const { contents } = this.partsOf(keys)
    const readOnly = refusals.write && keys.readOnly(refusals.write)
    const usable = readOnly ? createContents(this.host, async () => readOnly, keys.cipher).contents : contents
    return {
      ...usable,
      // Of the calls on pins, only `create` is refused. The others keep the writable keys, so that a volume's pin that
      // was ended by mistake can still be restored.
      pins: { ...contents.pins, create: (options) => usable.pins.create(options) },
      ...infoOf(readOnly ?? keys, name),
      share(options) {
        checkOptions('share', options, { write: 'boolean' })
        if (refusals.share !== undefined) throw refusals.share
        return keys.token(options?.write ?? false)
      },
    }
  }
}

/**
 * Handles the failure of a read that comes before a write. A caller who passes `w` wants to write even with few hosts
 * up, so for that caller an unavailable read gives `'unproven'` instead of failing.
 */
function unprovenIfLowered(w: number | undefined): (error: unknown) => 'unproven' {
  return (error) => {
    if (w !== undefined && error instanceof UnavailableError) return 'unproven'
    throw error
  }
}

function infoOf({ id, cipher, writable }: SpaceKeys, name: string | undefined): SpaceInfo {
  return { id, name, public: cipher === undefined, writable }
}
