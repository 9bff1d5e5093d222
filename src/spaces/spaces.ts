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
/** Changes to the lists take turns with a change of secret, which is allowed only while they are empty. */
const LIST = 'list'
/** Open spaces that keep their memory of pins and writes. Others work all the same. */
const REMEMBERED_SPACES = 1024

/** One space's parts, as this node keeps them between calls. */
export interface OpenSpace extends SpaceParts {
  history: SpaceHistory
}

/** One that several nodes share can set a value unless there is one, and give the one that stands. */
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
      'This node has saved another recovery secret. Use another data folder, or call spaces.recover.',
    )
  }
}

/** A user's spaces. Their list, and that of the user's volumes, are private spaces whose keys follow from the recovery secret. */
export class OwnSpaces implements Spaces {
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
        // What is written waits for the hosts to come back, but what can be read need not.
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

  /** The spaces of the user's that this node can write: those of volumes too, and the two that list them. */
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

  /** What to call each space that the user's lists know of. Volumes that are in use are not among them. */
  async namesById(options: ListOptions): Promise<Map<string, string>> {
    const secret = await this.saved()
    if (secret === undefined) return new Map()
    const listings = await (await this.volumeListOf(secret)).all(options)
    return new Map([
      [(await this.listKeys(secret, 'spaces')).id, '(your list of spaces)'],
      [(await this.listKeys(secret, 'volumes')).id, '(your list of volumes)'],
      ...listings.flatMap(({ removed }) => removed.map(({ id, name }) => [id, `(removed volume ${name})`] as const)),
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

  /** A node with no recovery secret has none. */
  async volumeList(): Promise<VolumeList | undefined> {
    const secret = await this.saved()
    return secret && this.volumeListOf(secret)
  }

  /** A volume of the first release has a space's token. */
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
    return formatSecret(await this.secretBytes(false))
  }

  async recover(pasted: string, { signal }: CallOptions = {}): Promise<SpaceInfo[]> {
    await this.queue.run(LIST, () => this.adopt(pasted, signal))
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

  /** Makes it this node's secret. One that is there already may be the only key to its spaces, and is then kept. */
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

  /** The keys that a space of this name has, and the spare ones for when the first release gave those to a volume. */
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
      // A volume's pin that has been ended by mistake can still be restored.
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

/** A caller who has lowered `w` goes on without an answer that too few hosts are up to give. */
function unprovenIfLowered(w: number | undefined): (error: unknown) => 'unproven' {
  return (error) => {
    if (w !== undefined && error instanceof UnavailableError) return 'unproven'
    throw error
  }
}

function infoOf({ id, cipher, writable }: SpaceKeys, name: string | undefined): SpaceInfo {
  return { id, name, public: cipher === undefined, writable }
}
