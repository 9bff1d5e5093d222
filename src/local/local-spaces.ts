// Opens local spaces and volumes. The first time takes the ring. From then on the device has the token, the name and the
// replica, and asks nobody.

import { raceSignal } from 'race-signal'
import { fromString } from 'uint8arrays/from-string'
import { toString } from 'uint8arrays/to-string'
import { formatToken, TOKEN, VOLUME_TOKEN } from '../access/space-token.ts'
import type { CallOptions } from '../blocks/api.ts'
import type { DHash } from '../dhash/dhash.ts'
import { InvalidInputError, NotFoundError, QuotaExceededError, UnavailableError } from '../errors.ts'
import { checkOptions } from '../options.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Space, Synced } from '../spaces/api.ts'
import type { OpenSpace } from '../spaces/keychain.ts'
import { checkName, checkNewName } from '../spaces/space-names.ts'
import type { OwnSpaces } from '../spaces/spaces.ts'
import type { ListedVolume } from '../spaces/volume-list.ts'
import { isToken, OwnVolumes } from '../spaces/volumes.ts'
import { RECORDS_LOCK, type ReplicaStore } from '../storage/replica-store.ts'
import type { Volume, Volumes } from '../volumes/api.ts'
import { LocalSpace } from './local-space.ts'
import { SavedAccess } from './pb/local.ts'
import { namesIn, Replica, ROWS } from './replica.ts'

/** The rows of names begin with this in place of a space's id. */
const NAMES = '0'.repeat(64)
const ID_DIGITS = 64
/** Sorts after the kind of any row. */
const PAST_ROWS = 'ff'

/** What a name stood for when it was last opened with the ring. */
interface Listing {
  token: string
  name?: string | undefined
  /** Only for a volume on the user's list. */
  listed?: ListedVolume | undefined
}

/** One call of `open` or `create`. */
interface Request extends CallOptions {
  of: 'space' | 'volume'
  name: string | undefined
  token: string | undefined
  /** Makes the same call on the ring. */
  askRing(): Promise<Listing>
  /** The replica has turned out to be of a volume that was removed. */
  wasRemoved?: boolean
}

export class LocalSpaces {
  private readonly volumes: OwnVolumes
  /** By token. */
  private readonly running = new Map<string, { local: LocalSpace; started: Promise<void> }>()

  constructor(
    private readonly spaces: OwnSpaces,
    private readonly ring: DHash,
    private readonly store: ReplicaStore,
  ) {
    this.volumes = new OwnVolumes(spaces)
  }

  async createSpace(...[name, options = {}]: Parameters<OwnSpaces['create']>): Promise<Space> {
    checkNewName(name)
    const { signal } = options
    const askRing = async (): Promise<Listing> => this.spaceListing(await this.spaces.create(name, options), signal)
    const space = await this.space({ of: 'space', name, token: undefined, askRing, signal })
    return checkedAsCreated('space', space, options.public)
  }

  async openSpace(...[given, options = {}]: Parameters<OwnSpaces['open']>): Promise<Space> {
    const { signal } = options
    const byName = options.name === undefined && !isToken(given)
    // That call has the words for this mistake, and asks nobody.
    if (VOLUME_TOKEN.matches(given)) await this.spaces.open(given)
    const token = byName ? undefined : formatToken(this.spaces.parse(given, TOKEN))
    const askRing = async (): Promise<Listing> => {
      const space = await this.spaces.open(given, options)
      return space.name === undefined ? { token: token! } : this.spaceListing(space, signal)
    }
    return this.space({ of: 'space', name: byName ? given : options.name, token, askRing, signal })
  }

  async createVolume(...[name, options = {}]: Parameters<Volumes['create']>): Promise<Volume & Synced> {
    checkNewName(name, 'volume')
    const { signal, keepMs } = options
    const askRing = async (): Promise<Listing> => this.volumeListing(await this.volumes.create(name, options), signal)
    const request = { of: 'volume', name, token: undefined, askRing, signal } as const
    const volume = checkedAsCreated('volume', await this.volume(request), options.public)
    return keepMs === undefined || keepMs === volume.keepMs ? volume : this.volume(request, keepMs)
  }

  async openVolume(...[given, options = {}]: Parameters<Volumes['open']>): Promise<Volume & Synced> {
    const { signal } = options
    const byName = options.name === undefined && !isToken(given)
    const form = TOKEN.matches(given) ? TOKEN : VOLUME_TOKEN
    const token = byName ? undefined : formatToken(this.spaces.parse(given, form), form)
    const askRing = async (): Promise<Listing> => {
      const volume = await this.volumes.open(given, options)
      return volume.name === undefined ? { token: token! } : this.volumeListing(volume, signal)
    }
    return this.volume({ of: 'volume', name: byName ? given : options.name, token, askRing, signal })
  }

  /** Starts every replica that has unsent writes, by each token that may send them. */
  async resume(): Promise<void> {
    const { store } = this
    for (let after: string | undefined; ;) {
      const id = (await store.list('flagged', '', after, 1))[0]?.slice(0, ID_DIGITS)
      if (id === undefined) return
      for await (const row of namesIn(store, 'all', id + ROWS.access)) {
        const { token, filled } = SavedAccess.decode((await store.get(row)) ?? new Uint8Array(0))
        // One that fails, as a replica from a ring that this node has left does, holds up no other.
        const start = async (): Promise<unknown> => this.spaces.openVolume(token).keys.writable && this.start(token)
        if (filled) await start().catch(this.ring.onError)
      }
      after = id + PAST_ROWS
    }
  }

  /** Tells a job whether any write is unsent. No tab can write a record until the job has ended. */
  whileFrozen(job: (hasUnsent: boolean) => Promise<void>): Promise<void> {
    const { store } = this
    return store.locks.exclusive(RECORDS_LOCK, async () =>
      job((await store.list('flagged', '', undefined, 1)).length > 0),
    )
  }

  /** This device has taken a name off the user's list, so the name may soon stand for another. Unsent writes keep it. */
  async forgetName(of: Request['of'], name: string): Promise<void> {
    const row = this.rowOf(of, name)
    const listing = await this.listingIn(row)
    if (listing !== undefined && !(await this.replicaOf(listing).hasUnsent())) await this.store.delete(row)
  }

  /** Call it once the node has stopped. */
  close(): Promise<void> {
    return this.store.close()
  }

  private async spaceListing({ name }: Space, signal: AbortSignal | undefined): Promise<Listing> {
    return { token: formatToken((await this.spaces.find(checkName(name!), signal)).token), name }
  }

  private async volumeListing({ name }: Volume, signal: AbortSignal | undefined): Promise<Listing> {
    const listed = await this.volumes.listing(name!, signal)
    return { token: listed.token, name, listed }
  }

  private async space(request: Request): Promise<Space> {
    const { local, listing } = await this.find(request)
    const { records, tables } = local.view.contents
    const inRing = this.spaces.space(local.space.keys.token!, listing.name)
    const rollback: Space['rollback'] = async (...given) => {
      const signal = given[1]?.signal
      // A write that went out after the rollback would stand.
      if (await local.replica.hasUnsent()) await local.catchUp(signal instanceof AbortSignal ? signal : undefined)
      return inRing.rollback(...given)
    }
    return { ...inRing, records, tables, rollback, ...this.callsOf(local) }
  }

  private async volume(request: Request, keepMs?: number): Promise<Volume & Synced> {
    const { local, listing } = await this.find(request)
    const { view } = local
    const found = { token: listing.token, listed: listing.listed }
    const space = { ...local.space, tables: () => view.tables(), files: view.files }
    let volume: Volume
    try {
      volume = await this.volumes.openOn(space, found, { keepMs, signal: request.signal })
    } catch (error) {
      if (!(error instanceof NotFoundError) || request.wasRemoved === true) throw error
      return this.volume({ ...request, wasRemoved: true }, keepMs)
    }
    return {
      ...volume,
      checkpoint: async (options) => ({ ...(await volume.checkpoint(options)), stale: true }),
      ...this.callsOf(local),
    }
  }

  private callsOf(local: LocalSpace): Synced {
    return {
      async synced(options) {
        checkOptions('synced', options)
        return local.synced(options?.signal)
      },
      local: {
        async status(options) {
          checkOptions('local.status', options)
          return raceSignal(local.status(), options?.signal)
        },
        watch(options) {
          checkOptions('local.watch', options)
          return local.watch(options?.signal)
        },
        remove: async (options) => {
          checkOptions('local.remove', options, { force: 'boolean' })
          options?.signal?.throwIfAborted()
          await local.remove(options?.force === true)
          await this.forgetNames(local.replica.id)
        },
      },
    }
  }

  private async find(request: Request): Promise<{ local: LocalSpace; listing: Listing }> {
    const { of, name, signal } = request
    signal?.throwIfAborted()
    const row = name === undefined ? undefined : this.rowOf(of, name)
    const saved = await this.savedListing(request, row)
    const known = saved && { local: await this.start(saved.token), listing: saved }
    if (known !== undefined) {
      // Once a space is removed or its token revoked, its name may stand for another. Unsent writes stay in reach, though.
      const { localKeys, replica } = known.local
      const isRefused = row !== undefined && (await localKeys.refusal()) !== undefined && !(await replica.hasUnsent())
      if (!isRefused && request.wasRemoved !== true) return known
    }
    try {
      const listing = await request.askRing()
      const local = await raceSignal(this.start(listing.token), signal)
      // It has been undeleted, and the replica has yet to hear of that.
      if (local === known?.local) await local.catchUp(signal)
      if (row !== undefined) await this.store.put(row, fromString(JSON.stringify(listing)), { frees: true })
      return { local, listing }
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error
      if (known !== undefined) return known
      throw new UnavailableError(
        `This device has no replica of that ${of} yet, and making one takes the ring. ${error.message}`,
        error,
      )
    }
  }

  /** What this device has for a request, if it has filled that replica. */
  private async savedListing({ token }: Request, row: string | undefined): Promise<Listing | undefined> {
    const listing = row === undefined ? { token: token! } : await this.listingIn(row)
    if (listing === undefined) return undefined
    const space = this.spaces.openVolume(listing.token)
    // A new token for a name has to go on the user's list, unless the space is the user's own.
    const isOwn = token !== undefined && space.keys.own && this.spaces.openVolume(token).keys.id === space.keys.id
    if (token !== undefined && token !== listing.token && !isOwn) return undefined
    const saved = await this.store.get(this.replicaOf(listing).accessRow(space.keys))
    return saved !== undefined && SavedAccess.decode(saved).filled ? listing : undefined
  }

  private async listingIn(row: string): Promise<Listing | undefined> {
    const bytes = await this.store.get(row)
    return bytes && (JSON.parse(toString(bytes)) as Listing)
  }

  private replicaOf({ token }: Listing): Replica {
    return new Replica(this.store, this.spaces.openVolume(token).keys.id, this.ring.clock)
  }

  private rowOf(of: Request['of'], name: string): string {
    const { key, suffix } = checkName(name, of)
    return NAMES + toHex(sha256(`${this.spaces.host.user().identity.user} ${of} ${key}${suffix}`))
  }

  private async forgetNames(id: string): Promise<void> {
    for await (const row of namesIn(this.store, 'all', NAMES)) {
      const listing = await this.listingIn(row)
      if (listing !== undefined && this.replicaOf(listing).id === id) await this.store.delete(row)
    }
  }

  private async start(token: string): Promise<LocalSpace> {
    const space = this.spaces.openVolume(token)
    if (space.keys.old)
      throw new InvalidInputError(
        'A space or volume of the first release cannot be local. Copy its data into a new one.',
      )
    const name = formatToken(space.keys.token!)
    let entry = this.running.get(name)
    if (entry === undefined || entry.local.signal.aborted) this.running.set(name, (entry = this.begin(space)))
    await entry.started
    return entry.local
  }

  private begin(space: OpenSpace): { local: LocalSpace; started: Promise<void> } {
    const local = new LocalSpace(this.spaces.host, space, this.ring, this.store)
    const started = local.start().catch(async (error: unknown) => {
      local.close(error)
      // A replica that does not fit gives back its room. After any other failure, the next try goes on from there.
      if (error instanceof QuotaExceededError) await local.replica.eraseIfNeverFilled()
      throw error
    })
    return { local, started }
  }
}

/** `create` opens what the user has already, but only if it is of the kind that was asked for. */
function checkedAsCreated<T extends Space | Volume>(of: Request['of'], found: T, open = false): T {
  if (!found.own)
    throw new InvalidInputError(`You have opened someone else's ${of} as "${found.name}". Pick another name.`)
  if (found.public === open) return found
  const kind = found.public ? 'public' : 'private'
  throw new InvalidInputError(`You have a ${kind} ${of} named "${found.name}" already, and that cannot change.`)
}
