import { raceSignal } from 'race-signal'
import type { Shareable } from '../access/api.ts'
import { formatSecret } from '../access/identity.ts'
import type { PastedForm } from '../access/pasted.ts'
import { formatToken, parseToken, TOKEN, VOLUME_TOKEN, type Token } from '../access/space-token.ts'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError, NotFoundError, RingstoreError, UnavailableError } from '../errors.ts'
import { checkOptions } from '../options.ts'
import type { ListOptions } from '../pins/api.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { SecretState, Space, SpaceInfo } from './api.ts'
import { listThisDevice } from './devices.ts'
import { Keychain, type OpenSpace } from './keychain.ts'
import type { Refusals } from './old-volumes.ts'
import { sharingOf, UnlistedShares } from './sharing.ts'
import { SpaceList, type ListedSpace } from './space-list.ts'
import { checkName, checkNewName, type Name } from './space-names.ts'
import { createContents, type SpaceHost } from './space.ts'
import { VolumeList, type ListedVolume, type ListWriteOptions } from './volume-list.ts'

const TOKENS_AT_ONCE = 16

/** One user's keys and lists, as this node has them open. */
export interface Lists {
  keychain: Keychain
  spaces: SpaceList
  volumes: VolumeList
  unlisted: UnlistedShares
}

export function listsOf(keychain: Keychain): Lists {
  const { contents, withStore } = keychain.home
  const volumes = new VolumeList(contents.records, withStore)
  return { keychain, spaces: new SpaceList(keychain), volumes, unlisted: new UnlistedShares(keychain) }
}

/** A user's spaces. The list of spaces and the list of volumes are both kept in the user's home space. */
export class OwnSpaces {
  /** The caller has read the recovery secret in this run, or has given it. */
  secretSeen = false
  private current: Lists | undefined
  /**
   * Changes to the lists take turns with `recover`, which carries what is on them over to another user. Nothing may be
   * added to them meanwhile.
   */
  private readonly queue = new KeyedQueue()

  constructor(readonly host: SpaceHost) {}

  /** Those of this node's present user. */
  get lists(): Lists {
    const user = this.host.user()
    if (this.current?.keychain.identity !== user.identity) this.current = listsOf(new Keychain(this.host, user))
    return this.current
  }

  /** Like `lists`, but `undefined` if the user has never had any, so that nobody need be asked. */
  async listsInUse(): Promise<Lists | undefined> {
    return (await this.hasSecret()) ? this.lists : undefined
  }

  async create(
    name: string,
    { public: open = false, ...options }: ListWriteOptions & { public?: boolean } = {},
  ): Promise<Space> {
    const named = checkNewName(name)
    return this.changeLists(options, (lists) => this.createInTurn(lists, named, open, options))
  }

  private async createInTurn(
    { keychain, spaces }: Lists,
    name: Name,
    open: boolean,
    options: ListWriteOptions,
  ): Promise<Space> {
    const { w, signal } = options
    const row = await spaces.read(name, signal).catch(unprovenIfLowered(w))
    const existing = row === 'unproven' ? undefined : row.spaces[0]
    if (existing !== undefined) {
      if (!existing.own)
        throw new InvalidInputError(`You have opened someone else's space as "${name.shown}". Pick another name.`)
      const refusals = await this.refusals(existing, signal)
      if (refusals.vacant === undefined) {
        // Writes may be refused only because too few hosts answered. The space is then opened read-only, as reading
        // need not wait for those hosts. A refusal that is the caller's mistake fails the call.
        if (refusals.write instanceof InvalidInputError) throw refusals.write
        const space = this.space(existing.token, existing.name, refusals)
        if (space.public === open) return space
        throw new InvalidInputError(
          `You have a ${space.public ? 'public' : 'private'} space named "${name.shown}" already, and that cannot change.`,
        )
      }
    }
    // The keys follow from the name and from the last space that had it. If that is not known they are random, since they
    // must never be those of a removed space.
    const purpose = row === 'unproven' ? undefined : `space ${toHex(sha256(name.key))} ${row.removed.at(-1)?.id ?? ''}`
    const token = await keychain.newToken(purpose, open)
    await spaces.add(token, { name: name.shown, ...(row === 'unproven' && { unproven: true }) }, options)
    return this.space(token, name.shown)
  }

  async open(nameOrToken: string, { name, w, signal }: ListWriteOptions & { name?: string } = {}): Promise<Space> {
    if (VOLUME_TOKEN.matches(nameOrToken))
      throw new InvalidInputError('That is the token of a volume, which opens no space. Open it as a volume.')
    if (!TOKEN.matches(nameOrToken)) {
      if (name !== undefined) TOKEN.parse(nameOrToken)
      const found = await this.find(checkName(nameOrToken), signal)
      return this.space(found.token, found.name, await this.refusals(found, signal))
    }
    const token = this.parse(nameOrToken, TOKEN)
    const named = name === undefined ? undefined : checkNewName(name)
    await this.lists.keychain.open(token).withStore(signal, async () => undefined)
    if (named === undefined) return this.space(token)
    return this.changeLists({ w }, (lists) => this.keep(lists, token, named, { w, signal }))
  }

  /** The space of this name on the user's list. */
  async find(name: Name, signal: AbortSignal | undefined): Promise<ListedSpace> {
    const lists = await this.listsInUse()
    const found = await lists?.spaces.find(name, signal)
    if (found !== undefined) return found
    const advice = lists === undefined ? ' If it was made on another device, recover its secret here.' : ''
    throw new NotFoundError(`You have no space named "${name.shown}${name.suffix}".${advice}`)
  }

  private async keep({ spaces }: Lists, token: Token, name: Name, options: ListWriteOptions): Promise<Space> {
    const existing = await spaces.find(name, options.signal).catch(unprovenIfLowered(options.w))
    if (existing !== undefined && existing !== 'unproven') {
      if (existing.id !== toHex(token.publicKey))
        throw new InvalidInputError(`You have another space named "${name.shown}". Pick another name.`)
      if (await this.isAsGood(existing.token, token))
        return this.space(existing.token, existing.name, await this.refusals(existing, options.signal))
    }
    await spaces.add(token, { name: name.shown, ...(existing === 'unproven' && { unproven: true }) }, options)
    return this.space(token, name.shown)
  }

  /** Whether a token on the list should stay in place of one that is offered for the same space. */
  async isAsGood(listed: Token, offered: Token): Promise<boolean> {
    const { keys } = this.lists.keychain.open(listed)
    if (keys.own || !keys.writable || offered.seed !== undefined) return keys.own
    return this.works(listed)
  }

  private works(token: Token): Promise<boolean> {
    return this.lists.keychain
      .open(token)
      .guard.checkAccess()
      .then(
        () => true,
        () => false,
      )
  }

  async list(options: ListOptions = {}): Promise<SpaceInfo[]> {
    const listed = (await (await this.listsInUse())?.spaces.all(options)) ?? []
    const infos = readAhead(listed, {
      admits: (_space, queued) => queued < TOKENS_AT_ONCE,
      load: async ({ token, name, own }): Promise<SpaceInfo> =>
        own || (await this.works(token))
          ? infoOf(token, name)
          : { ...infoOf(token, name), writable: false, revoked: true },
    })
    const all: SpaceInfo[] = []
    for await (const info of infos) all.push(info)
    return all
  }

  /** Every space on the user's lists, and the spaces that hold those lists. Removed ones are among them, under a name that says so. */
  async everySpace(
    options: ListOptions,
  ): Promise<{ name: string; space: OpenSpace; volume: boolean; removed: boolean }[]> {
    const lists = await this.listsInUse()
    if (lists === undefined) return []
    const { keychain } = lists
    const [rows, listings] = [await lists.spaces.rows(options), await lists.volumes.all(options)]
    const found = new Map<string, Awaited<ReturnType<OwnSpaces['everySpace']>>[number]>()
    const note = (name: string, space: OpenSpace, volume: boolean, removed = false): void => {
      if (!found.has(space.keys.id)) found.set(space.keys.id, { name, space, volume, removed })
    }
    note('(your lists)', keychain.home, false)
    if (keychain.oldList !== undefined) note('(your list of spaces)', keychain.oldList, false)
    for (const { name, token } of rows.flatMap(({ spaces }) => spaces)) note(name, keychain.open(token), false)
    const others = [
      ...listings
        .flatMap(({ volumes }) => volumes)
        .map(({ name, token }) => ({ name, token, volume: true, removed: false })),
      ...rows
        .flatMap(({ removed }) => removed)
        .map(({ name, token }) => ({ name: `(removed space ${name})`, token, volume: false, removed: true })),
      ...listings
        .flatMap(({ removed }) => removed)
        .map(({ name, token }) => ({ name: `(removed volume ${name})`, token, volume: true, removed: true })),
    ]
    for (const { name, token, volume, removed } of others) {
      try {
        note(name, this.openVolume(token), volume, removed)
      } catch (error) {
        // A stolen device may have listed something that is no token.
        if (!(error instanceof RingstoreError)) throw error
      }
    }
    return [...found.values()]
  }

  /** Runs a change to the user's lists. From the first on, the user has to save the recovery secret. */
  changeLists<T>({ w }: ListWriteOptions, change: (lists: Lists) => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      const { host } = this
      if (!(await this.hasSecret())) {
        if (!host.remembers()) throw wouldBeLost()
        await host.user().update({ inUse: true })
        host.say?.('A recovery secret has been made. Save it: without it, your spaces are lost with this device.')
      }
      const result = await change(this.lists)
      await listThisDevice(this.lists.keychain, w).catch(() => host.wakeUpkeep())
      return result
    })
  }

  /** Waits, for at most this long, until the tokens that have been made are listed. */
  async flushShares(timeoutMs: number): Promise<void> {
    if (this.current?.unlisted.busy === true)
      await raceSignal(this.current.unlisted.flush(), AbortSignal.timeout(timeoutMs)).catch(this.host.onError)
  }

  inTurn<T>(change: () => Promise<T>): Promise<T> {
    return this.queue.run('', change)
  }

  /** The space of a token on a list. A volume made by the first release has a space's token, so both kinds are accepted. */
  openVolume(token: string): OpenSpace {
    return this.lists.keychain.open(parseToken(this.host.ringId(), token, TOKEN.matches(token) ? TOKEN : VOLUME_TOKEN))
  }

  /** Reads a token that a caller has given. */
  parse(pasted: string, form: PastedForm): Token {
    const token = parseToken(this.host.ringId(), pasted, form)
    if (token.chain === undefined || token.chain.grant !== undefined) return token
    throw new InvalidInputError('The token is malformed: it has no grant.')
  }

  sharing(space: OpenSpace, form: PastedForm, refusal: Error | undefined): Shareable {
    const { keychain, unlisted } = this.lists
    return sharingOf(keychain, unlisted, space, form, refusal)
  }

  /** The volume that the first release made in the space of this name, even if it has been removed since. */
  async volumeInSpace(name: Name, signal?: AbortSignal): Promise<{ volume?: ListedVolume; stale: boolean }> {
    try {
      const found = await (await this.listsInUse())?.spaces.findOld(name, signal)
      if (found === undefined) return { stale: false }
      const { id, token, own, listing, stale } = found
      if (!(await this.lists.keychain.open(token).history.hadVolume(signal))) return { stale }
      const listed = { id, name: listing.name, token: formatToken(token), public: token.readKey === undefined }
      return { volume: { ...listed, own, writable: own || token.seed !== undefined, inSpace: true }, stale }
    } catch (error) {
      if (error instanceof UnavailableError) return { stale: true }
      throw error
    }
  }

  async hasSecret(): Promise<boolean> {
    const user = this.host.user()
    await user.reload()
    return user.device.inUse
  }

  async secretState(): Promise<SecretState> {
    const user = this.host.user()
    const isAdmin = this.host.exchange().log.roster.admins?.rankOf(user.identity.user) !== undefined
    if (!(await this.hasSecret()) && !isAdmin) return 'unused'
    return this.host.remembers() && (await user.storedKeys()) !== undefined ? 'unsaved' : 'saved'
  }

  async secret(): Promise<string> {
    const user = this.host.user()
    await user.update({ inUse: true, secretShown: true })
    const keys = await user.keys()
    if (keys === undefined)
      throw new NotFoundError('This device does not keep the recovery secret, since you have it elsewhere.')
    this.secretSeen = true
    return formatSecret(keys.secret)
  }

  async refusals(found: ListedSpace, signal?: AbortSignal): Promise<Refusals> {
    if (!found.old || !found.own) return {}
    return this.lists.keychain.open(found.token).history.refusalsForSpace(found.listing.name, found.stale, signal)
  }

  /** The handle of a space whose token is known. It asks nobody. */
  space(token: Token, name?: string, refusals: Refusals = {}): Space {
    const space = this.lists.keychain.open(token)
    const { contents, keys } = space
    const readOnly = refusals.write && keys.readOnly(refusals.write)
    const usable = readOnly
      ? createContents(this.host, async () => readOnly, keys.cipher && readOnly).contents
      : contents
    return {
      ...usable,
      // Of the calls on pins, only `create` is refused. The others keep the writable keys, so that a volume's pin that
      // was ended by mistake can still be restored.
      pins: { ...contents.pins, create: (options) => usable.pins.create(options) },
      ...infoOf(token, name),
      writable: (readOnly ?? keys).writable,
      ...this.sharing(space, TOKEN, refusals.share),
      synced: alreadySynced,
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

/** `synced` for a handle that is not local, whose every call goes to the ring. */
export async function alreadySynced(options?: CallOptions): Promise<void> {
  checkOptions('synced', options)
  options?.signal?.throwIfAborted()
}

function infoOf({ publicKey, readKey, seed, chain }: Token, name: string | undefined): SpaceInfo {
  const own = chain !== undefined && chain.grant === undefined
  return { id: toHex(publicKey), name, public: readKey === undefined, own, writable: own || seed !== undefined }
}

function wouldBeLost(): InvalidInputError {
  return new InvalidInputError(
    'This node has no dataDir, so it would lose the space when it stops. Give it the option "secret", or first call spaces.secret() and save that.',
  )
}
