import QuickLRU from 'quick-lru'
import { equals } from 'uint8arrays/equals'
import { deriveKey } from '../access/cipher.ts'
import { formatSecret, newSecret, parseSecret, SpaceKeys, TOKEN } from '../access/space-keys.ts'
import type { CallOptions } from '../blocks/api.ts'
import type { MetaStore } from '../storage/engine.ts'
import { InvalidInputError, NotFoundError, UnavailableError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import { asFarAsKnown } from '../pins/pins.ts'
import type { Records } from '../records/api.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { Turns } from '../time/turns.ts'
import type { Space, SpaceInfo, Spaces } from './api.ts'
import { checkOptions } from './guard.ts'
import { createContents, type SpaceHost, type Wired } from './space.ts'

const SECRET = 'secret'
/** Changes to the list take turns with a change of secret, which is allowed only while the list is empty. */
const LIST = 'list'
const MAX_NAME_LENGTH = 200
/** Open spaces that keep their memory of pins and writes. Others work all the same. */
const REMEMBERED_SPACES = 1024

/** A row of a user's list of spaces. */
interface Listing {
  name: string
  token: string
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

/** A user's spaces. The list of them is itself a private space, whose keys follow from the recovery secret. */
export class OwnSpaces implements Spaces {
  private readonly wired = new QuickLRU<string, Wired>({ maxSize: REMEMBERED_SPACES })
  private readonly parts = new WeakMap<Space, Wired>()
  private readonly turns = new Turns()

  constructor(
    private readonly host: SpaceHost,
    private readonly secrets: () => SecretStore,
    /** Hears that a secret has been made, which the user now has to save. */
    private readonly onNewSecret: () => void,
  ) {}

  create(name: string, { public: open = false, signal }: CallOptions & { public?: boolean } = {}): Promise<Space> {
    return this.turns.run(LIST, () => this.createInTurn(name, open, signal))
  }

  private async createInTurn(name: string, open: boolean, signal: AbortSignal | undefined): Promise<Space> {
    const { shown, key } = checkName(name)
    const secret = await this.secretBytes(true)
    const existing = await this.find(secret, key, signal)
    if (existing !== undefined) {
      const ours = await this.derive(secret, existing.public, key)
      if (existing.id !== ours.id)
        throw new InvalidInputError(`You have opened someone else's space as "${shown}". Pick another name.`)
      if (existing.public === open) return existing
      throw new InvalidInputError(
        `You have a ${existing.public ? 'public' : 'private'} space named "${shown}" already, and that cannot change.`,
      )
    }
    // The keys follow from the name, so two devices that create it at once make the same space.
    return this.enlist(secret, { shown, key }, await this.derive(secret, open, key), signal)
  }

  async open(nameOrToken: string, { name, signal }: CallOptions & { name?: string } = {}): Promise<Space> {
    if (!TOKEN.matches(nameOrToken)) {
      if (name !== undefined) TOKEN.parse(nameOrToken)
      const { shown, key } = checkName(nameOrToken)
      const secret = await this.saved()
      const space = secret && (await this.find(secret, key, signal))
      if (space !== undefined) return space
      throw new NotFoundError(
        `You have no space named "${shown}".${secret ? '' : ' If it was made on another device, recover its secret here.'}`,
      )
    }
    const keys = await SpaceKeys.fromToken(this.host.ringId(), nameOrToken)
    if (name === undefined) return this.space(keys)
    return this.turns.run(LIST, () => this.keep(keys, checkName(name), signal))
  }

  private async keep(keys: SpaceKeys, named: Name, signal: AbortSignal | undefined): Promise<Space> {
    const secret = await this.secretBytes(true)
    const existing = await this.find(secret, named.key, signal)
    if (existing !== undefined && existing.id !== keys.id) {
      throw new InvalidInputError(`You have another space named "${named.shown}". Pick another name.`)
    }
    return existing !== undefined && (existing.writable || !keys.writable)
      ? existing
      : this.enlist(secret, named, keys, signal)
  }

  async list(options: ListOptions = {}): Promise<SpaceInfo[]> {
    const secret = await this.saved()
    return secret === undefined ? [] : this.listUnder(secret, options)
  }

  /** Those of the user's spaces that this node can write, and the one that lists them. */
  async writable({ signal, onIncomplete }: ListOptions): Promise<Wired[]> {
    const secret = await this.saved()
    if (secret === undefined) return []
    const spaces = [await this.directorySpace(secret)]
    for await (const { versions } of asFarAsKnown(
      spaces[0]!.records.list<Listing>({ codec: 'json', signal }),
      onIncomplete,
    ))
      spaces.push(await this.chosen(versions))
    return spaces.filter(({ writable }) => writable).map((space) => this.partsOf(space))
  }

  partsOf(space: Space): Wired {
    return this.parts.get(space)!
  }

  /** Whether its keys follow from the user's secret and its name. */
  async owns({ id, name, public: open }: Space): Promise<boolean> {
    const secret = await this.saved()
    if (secret === undefined || name === undefined) return false
    return (await this.derive(secret, open, checkName(name).key)).id === id
  }

  unlist(name: string, signal: AbortSignal | undefined): Promise<unknown> {
    return this.turns.run(LIST, async () =>
      (await this.directory(await this.secretBytes(true))).delete(checkName(name).key, { signal }),
    )
  }

  async hasSecret(): Promise<boolean> {
    return (await this.saved()) !== undefined
  }

  async secret(): Promise<string> {
    return formatSecret(await this.secretBytes(false))
  }

  async recover(pasted: string, { signal }: CallOptions = {}): Promise<SpaceInfo[]> {
    await this.turns.run(LIST, () => this.adopt(pasted, signal))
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
    return this.turns.run(SECRET, async () => {
      const secret = parseSecret(pasted)
      const before = await this.secrets().getMeta(SECRET)
      if (before !== undefined && equals(before, secret)) return
      const names =
        before === undefined ? [] : (await this.listUnder(before, { signal })).map(({ name }) => `"${name}"`)
      if (names.length > 0) {
        throw new InvalidInputError(
          `This node has another recovery secret, with the spaces ${names.slice(0, 5).join(', ')}. ` +
            'Use another data folder, or bring spaces over with their write tokens.',
        )
      }
      await this.secrets().setMeta(SECRET, secret)
    })
  }

  private saved(): Promise<Uint8Array | undefined> {
    return this.turns.run(SECRET, async () => this.secrets().getMeta(SECRET))
  }

  private secretBytes(unasked: boolean): Promise<Uint8Array> {
    return this.turns.run(SECRET, async () => {
      const saved = await this.secrets().getMeta(SECRET)
      if (saved !== undefined) return saved
      const secret = await claimSecret(this.secrets(), newSecret())
      if (unasked) this.onNewSecret()
      return secret
    })
  }

  private derive(secret: Uint8Array, open: boolean, key: string): Promise<SpaceKeys> {
    const ringId = this.host.ringId()
    const seed = deriveKey(secret, `${open ? 'public' : 'private'} space ${toHex(sha256(key))}`, ringId)
    return SpaceKeys.fromSeed(ringId, seed, !open)
  }

  private async directory(secret: Uint8Array): Promise<Records> {
    return (await this.directorySpace(secret)).records
  }

  private async directorySpace(secret: Uint8Array): Promise<Space> {
    const ringId = this.host.ringId()
    return this.space(await SpaceKeys.fromSeed(ringId, deriveKey(secret, 'list of spaces', ringId), true))
  }

  private async find(secret: Uint8Array, key: string, signal: AbortSignal | undefined): Promise<Space | undefined> {
    const found = await (await this.directory(secret)).get<Listing>(key, { codec: 'json', signal })
    return found && this.chosen(found.versions)
  }

  private async listUnder(secret: Uint8Array, { signal, onIncomplete }: ListOptions): Promise<SpaceInfo[]> {
    const spaces: SpaceInfo[] = []
    const listings = (await this.directory(secret)).list<Listing>({ codec: 'json', signal })
    for await (const { versions } of asFarAsKnown(listings, onIncomplete)) {
      const { id, name, public: open, writable } = await this.chosen(versions)
      spaces.push({ id, name, public: open, writable })
    }
    return spaces.sort((a, b) => a.name!.localeCompare(b.name!))
  }

  /** If two devices gave one name to different spaces at once, a private one wins, so that nothing is exposed by surprise. */
  private async chosen(versions: { value: Listing }[]): Promise<Space> {
    const ringId = this.host.ringId()
    const spaces = await Promise.all(
      versions.map(async ({ value }) => this.space(await SpaceKeys.fromToken(ringId, value.token), value.name)),
    )
    return spaces.find((space) => !space.public) ?? spaces[0]!
  }

  private async enlist(
    secret: Uint8Array,
    { shown, key }: Name,
    keys: SpaceKeys,
    signal: AbortSignal | undefined,
  ): Promise<Space> {
    const listing: Listing = { name: shown, token: keys.token(keys.writable) }
    const taken = new InvalidInputError(
      `Another device has just given the name "${shown}" to another space. Pick another name.`,
    )
    const ringId = this.host.ringId()
    const unlessTaken = async (others: Listing[]): Promise<Listing> => {
      for (const { token } of others) if ((await SpaceKeys.fromToken(ringId, token)).id !== keys.id) throw taken
      return listing
    }
    await (await this.directory(secret)).update<Listing>(key, unlessTaken, { codec: 'json', signal })
    if (((await this.find(secret, key, signal))?.id ?? keys.id) !== keys.id) throw taken
    return this.space(keys, shown)
  }

  private space(keys: SpaceKeys, name?: string): Space {
    const { id, writable, cipher } = keys
    const token = keys.token(writable)
    const wired = this.wired.get(token) ?? createContents(this.host, async () => keys, cipher)
    this.wired.set(token, wired)
    const space: Space = {
      ...wired.contents,
      id,
      name,
      public: cipher === undefined,
      writable,
      share(options) {
        checkOptions('share', options, 'write')
        return keys.token(options?.write ?? false)
      },
    }
    this.parts.set(space, wired)
    return space
  }
}

interface Name {
  shown: string
  /** The same for names that differ only in case, in how accents are encoded, or in spaces around them. */
  key: string
}

function checkName(name: string): Name {
  const shown = typeof name === 'string' ? name.trim().normalize() : ''
  if (/^\W*ringstore(1|-space1|-secret1)/i.test(shown))
    throw new InvalidInputError("That is an invite, a token or a secret, and not a space's name.")
  if (shown === '' || shown.length > MAX_NAME_LENGTH || /\p{Cc}/u.test(shown)) {
    throw new InvalidInputError(`A space's name is one line of 1 to ${MAX_NAME_LENGTH} characters.`)
  }
  return { shown, key: shown.toLowerCase() }
}
