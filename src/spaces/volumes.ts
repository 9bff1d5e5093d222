import { checkDuration } from '../access/grant.ts'
import type { PastedForm } from '../access/pasted.ts'
import { TOKEN, VOLUME_TOKEN, type Token } from '../access/space-token.ts'
import { InvalidInputError, NotAuthorizedError, NotFoundError, UnavailableError, unlessUnavailable } from '../errors.ts'
import { guarded } from '../options.ts'
import type { ListOptions } from '../pins/api.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { withLossChecks } from '../tables/lost-or-collected.ts'
import { isRemovedVolume, type State } from '../tables/state.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Undeleted, Volume, VolumeInfo, Volumes, VolumeUsage } from '../volumes/api.ts'
import { expireAndSay } from '../volumes/lifecycle.ts'
import { SPACES_AT_ONCE } from '../volumes/limits.ts'
import { OBJECTS_CALLS, UPLOADS_CALLS } from '../volumes/object-signatures.ts'
import type { Objects, Uploads } from '../volumes/objects-api.ts'
import { ObjectCalls } from '../volumes/objects.ts'
import { hasReserved } from '../volumes/reserved.ts'
import { VOLUME_CALLS } from '../volumes/signatures.ts'
import { isVolume, VolumeStore } from '../volumes/store.ts'
import { UploadCalls } from '../volumes/uploads.ts'
import { VolumeView } from '../volumes/view.ts'
import { VolumeCalls } from '../volumes/volume.ts'
import type { OpenSpace } from './keychain.ts'
import { checkNewName } from './space-names.ts'
import type { OwnSpaces } from './spaces.ts'
import type { SpaceTables } from './tables.ts'
import { undelete } from './undelete.ts'
import type { ListedVolume } from './volume-list.ts'
import { listedVolume, unprovenName, VolumeNames, type NameLookup } from './volume-names.ts'
import { destroyTables, finishRemoval } from './volume-tables.ts'

/** Each round of a create moves the list on by one volume. It takes two, unless the list has been lost or others race. */
const MAX_CREATE_ROUNDS = 32

/** How a call, and the handle that it gives, read and write. */
interface Access {
  allowStale?: boolean | undefined
  w?: number | undefined
  signal?: AbortSignal | undefined
}

interface Found {
  space: OpenSpace
  token: string
  /** One that was opened by token alone is not on the list. */
  listed: ListedVolume | undefined
  store: VolumeStore
  state: State
}

/** A user's volumes. Each has a space to itself, whose keys no other volume or space has had. */
export class OwnVolumes implements Volumes {
  private readonly names: VolumeNames

  constructor(private readonly spaces: OwnSpaces) {
    this.names = new VolumeNames(spaces)
  }

  async create(...[name, options = {}]: Parameters<Volumes['create']>): Promise<Volume> {
    const { keepMs, public: open = false, ...access } = options
    if (keepMs !== undefined) checkDuration('The time to keep snapshots', keepMs)
    checkNewName(name, 'volume')
    return this.spaces.changeLists(access, async ({ volumes }) => {
      let added: string | undefined
      for (let round = 0; round < MAX_CREATE_ROUNDS; round++) {
        const lookup = await this.lookUpToGive(name, access)
        const listed = lookup.volume ?? listedVolume(await this.newToken(lookup, open), lookup, true)
        if (!listed.own)
          throw new InvalidInputError(`You have opened someone else's volume as "${listed.name}". Pick another name.`)
        const found = await this.read(listed.token, listed, access)
        // Its removal broke off, or the list has been lost. Either way these keys are spent.
        if (wasRemoved(found.state)) {
          if (await finishRemoval(found.store, access.signal)) await this.unlist(lookup, found, access)
          continue
        }
        // The list may have missed its removal, and a caller who creates does not expect old tokens to work.
        if (lookup.stale && lookup.volume !== undefined && listed.id !== added)
          await checkInForce(found, lookup, access)
        if (listed.public !== open) {
          const kind = listed.public ? 'public' : 'private'
          throw new InvalidInputError(
            `You have a ${kind} volume named "${listed.name}" already, and that cannot change.`,
          )
        }
        await found.store.create(keepMs, access.signal)
        const made = await this.read(listed.token, listed, access)
        // The next round finds out whether another device has removed it, or given its name away, meanwhile.
        if (!isVolume(made.state)) continue
        if (lookup.volume !== undefined) return this.volume(made, access)
        await volumes.add(lookup, listed, access)
        added = listed.id
      }
      throw new UnavailableError(`The volume "${name}" was removed each time that it was made. Try again.`)
    })
  }

  async open(...[nameOrToken, { name, ...access } = {}]: Parameters<Volumes['open']>): Promise<Volume> {
    const byName = name === undefined && !isToken(nameOrToken)
    if (!byName) this.spaces.parse(nameOrToken, TOKEN.matches(nameOrToken) ? TOKEN : VOLUME_TOKEN)
    const lookup = byName ? await this.names.lookUp(nameOrToken, access.signal) : undefined
    const listed = lookup && (await this.required(lookup, nameOrToken))
    const found = await this.read(listed?.token ?? nameOrToken, listed, access)
    // That there is no volume needs proof, whatever the caller accepts otherwise.
    if (!isVolume(found.state)) found.state = await found.store.table.read(access.signal)
    if (!isVolume(found.state)) throw lookup?.stale === true ? unprovenName(lookup) : noVolume(found)
    return this.volume(name === undefined ? found : await this.keep(found, name, access), access)
  }

  /** The listing of one of the user's volumes. */
  async listing(name: string, signal: AbortSignal | undefined): Promise<ListedVolume> {
    return this.required(await this.names.lookUp(name, signal), name)
  }

  /** Opens a volume on other tables and files than the ring's, as those of a replica. It asks nobody. */
  async openOn(
    space: OpenSpace,
    { token, listed }: Pick<Found, 'token' | 'listed'>,
    { keepMs, signal }: { keepMs?: number | undefined; signal?: AbortSignal | undefined },
  ): Promise<Volume> {
    if (keepMs !== undefined) checkDuration('The time to keep snapshots', keepMs)
    const found = await this.read(token, listed, { signal }, space)
    if (!isVolume(found.state)) throw noVolume(found)
    if (keepMs === undefined) return this.volume(found, { signal })
    await found.store.create(keepMs, signal)
    return this.openOn(space, found, { signal })
  }

  /** Reading a table is also what makes a writer collect it. */
  list(options: ListOptions = {}): Promise<VolumeInfo[]> {
    return this.readAll(options)
  }

  private async readAll({ signal, onIncomplete }: ListOptions, onRead?: (found: Found) => void): Promise<VolumeInfo[]> {
    const unless = (name: string) => (error: unknown) => {
      // A volume that has lost a chunk should not hide the others.
      const unread = error instanceof NotFoundError ? new UnavailableError(`${name}: ${error.message}`) : error
      if (!(unread instanceof UnavailableError) || onIncomplete === undefined) throw error
      onIncomplete(unread)
      return []
    }
    const infosOf = async (listed: ListedVolume): Promise<VolumeInfo[]> => {
      const found = await this.read(listed.token, listed, { signal }).catch((error: unknown) => {
        if (error instanceof NotAuthorizedError && !listed.own) return undefined
        throw error
      })
      // Its token has been revoked. It is still listed, so that the user can see that, and remove it.
      if (found === undefined)
        return [
          {
            id: listed.id,
            name: listed.name,
            public: listed.public,
            writable: false,
            own: false,
            keepMs: 0,
            createdAtMs: 0,
            revoked: true,
          },
        ]
      if (hasLostRoot(found)) throw noVolume(found)
      onRead?.(found)
      return isVolume(found.state) ? [await infoOf(found)] : []
    }
    const infos = readAhead(await this.names.all({ signal, onIncomplete }), {
      admits: (_name, queued) => queued < SPACES_AT_ONCE,
      load: async (name) => {
        const lookup = await this.names.lookUp(name, signal)
        const found = await Promise.all(lookup.volumes.map((each) => infosOf(each).catch(unless(each.name))))
        return lookup.stale && found.flat().length === 0 ? unless(name)(unprovenName(lookup)) : found.flat()
      },
    })
    const volumes: VolumeInfo[] = []
    for await (const some of infos) volumes.push(...some)
    return volumes.sort((a, b) => a.name!.localeCompare(b.name!))
  }

  /**
   * Reads every volume, which starts the collector of any that has something to free, and applies its lifecycle rules.
   * Removed volumes are checked too: a writer that was cut off during a removal brings its blocks back with it, and
   * nothing else would free them.
   */
  async collectAll(options: ListOptions, onError: (error: unknown) => void): Promise<void> {
    const mayHaveRules: [name: string, VolumeStore][] = []
    await this.readAll(options, ({ space, listed, store, state }) => {
      if (space.keys.writable && isVolume(state) && hasReserved(state.rows)) mayHaveRules.push([listed!.name, store])
    }).catch(onError)
    for (const [name, store] of mayHaveRules)
      await expireAndSay(store, name, this.spaces.host.say, options.signal).catch(onError)
    const listings = (await (await this.spaces.listsInUse())?.volumes.all(options)) ?? []
    for (const listed of listings.flatMap(({ removed }) => removed))
      await unlessUnavailable(this.finishRemoval(listed, options)).catch(onError)
  }

  private async finishRemoval(listed: ListedVolume, { signal }: ListOptions): Promise<void> {
    const { store, state } = await this.read(listed.token, listed, { signal })
    if (!isRemovedVolume(state)) return
    const pinsInForce = await store.table.host.withStore(signal, (records) => store.table.pins.inForce(records))
    if (state.pins.length + pinsInForce.length > 0) await finishRemoval(store, signal)
  }

  async remove(...[name, { ifEmpty, ...access } = {}]: Parameters<Volumes['remove']>): Promise<{ freed: boolean }> {
    if (isToken(name)) throw new InvalidInputError('A volume is removed by its name, and not by a token.')
    const lookup = await this.names.lookUp(name, access.signal)
    const listed = await this.required(lookup, name)
    // Someone else's volume need not be read, and cannot be once its token has been revoked.
    if (!listed.own && !listed.inSpace && !lookup.stale) {
      await this.spaces.changeLists(access, ({ volumes }) => volumes.remove(lookup, listed, access))
      return { freed: false }
    }
    const found = await this.read(listed.token, listed, access)
    // Whatever `w` is, nothing is freed or given up on the strength of a state that may be stale.
    if (access.w !== undefined) found.state = await found.store.table.read(access.signal)
    if (lookup.stale && !isVolume(found.state)) throw unprovenName(lookup)
    if (listed.own && ifEmpty === true && isVolume(found.state)) await found.store.closeIfEmpty(name, access.signal)
    await this.spaces.changeLists(access, () => this.end(lookup, found, access))
    return { freed: listed.own }
  }

  undelete(...[name, options = {}]: Parameters<Volumes['undelete']>): Promise<Undeleted> {
    return undelete(this.spaces, name, options)
  }

  /** With `hasGarbage`, whatever else its space holds is waiting to be collected, as the blocks of dropped snapshots do. */
  async measure(name: string, signal: AbortSignal | undefined): Promise<VolumeUsage & { hasGarbage: boolean }> {
    const listed = await this.required(await this.names.lookUp(name, signal), name)
    const { store, state } = await this.read(listed.token, listed, { signal })
    const hasGarbage = VOLUME_TOKEN.matches(listed.token) && (state.hasGarbage || state.pins.length > 1)
    return { ...(await new VolumeCalls(store).usage({ signal })), hasGarbage }
  }

  /** Frees a volume of the user's own, and takes any off the list. That comes last, so that a second try finds it. */
  private async end(lookup: NameLookup, found: Found, access: Access): Promise<void> {
    if (found.listed!.own) await destroyTables(found.store, access.signal)
    await this.unlist(lookup, found, access)
  }

  private async unlist(lookup: NameLookup, found: Found, access: Access): Promise<void> {
    const { spaces, volumes } = this.spaces.lists
    const listed = found.listed!
    const { signal } = access
    // A space that has held anything besides its volume stays on its list.
    if (listed.inSpace && (!listed.own || (await found.space.history.hadOtherContents(signal)) === false)) {
      const space = await spaces.findOld(lookup.name, signal)
      if (space?.id === listed.id) await spaces.remove(lookup.name, space, undefined, access)
    }
    await volumes.remove(lookup, listed, access)
  }

  /** Puts a volume that was opened by its token on the list. */
  private async keep(found: Found, name: string, access: Access): Promise<Found> {
    checkNewName(name, 'volume')
    const { id, token } = found.space.keys
    return this.spaces.changeLists(access, async ({ volumes }) => {
      let lookup = await this.lookUpToGive(name, access)
      const { volume } = lookup
      const isNews =
        volume === undefined ||
        (volume.id === id && !(await this.spaces.isAsGood(this.spaces.openVolume(volume.token).keys.token!, token!)))
      if (isNews) {
        await volumes.add(lookup, listedVolume(token!, lookup, false, formOf(found)), access)
        lookup = await this.lookUpToGive(name, access)
      }
      if (lookup.volume?.id === id) return this.read(lookup.volume.token, lookup.volume, access)
      throw new InvalidInputError(`You have another volume named "${lookup.name.shown}". Pick another name.`)
    })
  }

  /**
   * The keys follow from the name and from how many volumes have had it, so two devices that create it at once make the
   * same volume. A count that may be stale could give those of a removed one, so then they are random.
   */
  private async newToken({ name, removals, stale }: NameLookup, open: boolean): Promise<Token> {
    const { host, lists } = this.spaces
    // An open ring forgets the count when its lease runs out, which is never in the period in which it was written.
    const period = await host.serve(undefined, async ({ clock, leaseMs }) =>
      Math.floor(clock.wallMs() / (leaseMs ?? Infinity)),
    )
    return lists.keychain.newToken(stale ? undefined : `volume ${toHex(sha256(name.key))} ${removals} ${period}`, open)
  }

  /** Looks up a name that is about to be given. Only a caller who has lowered `w` takes the chance that it is in use. */
  private async lookUpToGive(name: string, { w, signal }: Access): Promise<NameLookup> {
    const lookup = await this.names.lookUp(name, signal)
    if (lookup.stale && lookup.volume === undefined && w === undefined) throw unprovenName(lookup)
    return lookup
  }

  private async required(lookup: NameLookup, name: string): Promise<ListedVolume> {
    if (lookup.volume !== undefined) return lookup.volume
    if (lookup.stale) throw unprovenName(lookup)
    const advice = (await this.spaces.hasSecret()) ? '' : ' If it was made on another device, recover its secret here.'
    throw absent(`You have no volume named "${name.trim()}".${advice}`)
  }

  private async read(
    token: string,
    listed: ListedVolume | undefined,
    { signal, ...access }: Access,
    space = this.spaces.openVolume(token),
  ): Promise<Found> {
    // Writes to a name that seems to be the user's own must never go to someone else's volume.
    if (listed?.own === true && !this.spaces.lists.keychain.isOwn(space.keys.token!)) {
      throw new InvalidInputError(
        `Your list has another's volume in place of "${listed.name}", as a stolen device may have put it. Undelete yours, with the option "as".`,
      )
    }
    const tables = await space.tables()
    const store = new VolumeStore(tables.store('volume', ''), space.files, tables.store('uploads', ''), access)
    return { space, token, listed, store, state: await store.stateAtOpening(signal) }
  }

  private async volume(found: Found, { signal }: Access): Promise<Volume> {
    const { space, listed } = found
    const ownInSpace = listed?.own === true && listed.inSpace === true
    const refusal = ownInSpace ? await space.history.refusalForVolume(listed.name, signal) : undefined
    const calls = guarded<Pick<VolumeCalls, keyof VolumeCalls>>(
      'volume',
      withLossChecks(found.store.table, new VolumeCalls(found.store), ['log', 'restore']),
      VOLUME_CALLS,
    )
    return {
      ...(await infoOf(found)),
      ...calls,
      objects: guarded<Objects>(
        'volume.objects',
        withLossChecks(found.store.table, new ObjectCalls(found.store)),
        OBJECTS_CALLS,
      ),
      uploads: guarded<Uploads>('volume.uploads', new UploadCalls(found.store), UPLOADS_CALLS),
      // As in `node:fs`, an encoding may stand in for the options.
      readFile: (path, options) => calls.readFile(path, typeof options === 'string' ? { encoding: options } : options),
      writeFile: (path, content, options) =>
        calls.writeFile(path, content, options === 'utf8' || options === 'utf-8' ? {} : options),
      ...this.spaces.sharing(space, formOf(found), refusal),
    } as Volume
  }
}

export async function hasVolume(tables: SpaceTables, signal: AbortSignal | undefined): Promise<boolean> {
  return isVolume(await tables.store('volume', '').read(signal))
}

/** It takes proof, whatever the caller accepts otherwise. */
async function checkInForce({ store }: Found, { name }: NameLookup, { signal }: Access): Promise<void> {
  try {
    if (isVolume(await store.table.read(signal))) return
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error
  }
  throw new UnavailableError(
    `You had a volume named "${name.shown}", and too few hosts answered to be sure that it has not been removed. ` +
      'To go on with that one, open it. For a new one, pick another name or wait for the hosts.',
  )
}

function wasRemoved(state: State): boolean {
  return state.generation > 0 && !isVolume(state)
}

export function isToken(text: string): boolean {
  return VOLUME_TOKEN.matches(text) || TOKEN.matches(text)
}

/** Someone else's space may hold more than its volume, so what came as a space's token is passed on as one. */
function formOf({ token, listed }: Found): PastedForm {
  return TOKEN.matches(token) && listed?.own !== true ? TOKEN : VOLUME_TOKEN
}

async function infoOf({ space: { keys }, listed, state }: Found): Promise<VolumeInfo> {
  const { id, writable, cipher } = keys
  const createdAtMs = (await new VolumeView(state.rows).find(''))!.mtimeMs
  const own = listed?.own ?? false
  return { id, name: listed?.name, public: cipher === undefined, writable, own, keepMs: state.keepMs, createdAtMs }
}

/** A volume is made before it is listed, so one that is listed and has no root has lost it. */
function hasLostRoot({ listed, state }: Found): boolean {
  return listed !== undefined && state.generation === 0
}

function noVolume(found: Found): NotFoundError {
  const { listed, state } = found
  if (hasLostRoot(found)) {
    const message = `The ring has lost the root of the volume "${listed!.name}". Push the original again, or remove it.`
    return Object.assign(new NotFoundError(message), { code: 'ELOST', public: listed!.public })
  }
  const which = listed === undefined ? 'of that token' : JSON.stringify(listed.name)
  return absent(wasRemoved(state) ? `The volume ${which} has been removed.` : `The space ${which} holds no volume.`)
}

/** The code tells it from a volume that has lost a chunk. */
function absent(message: string): NotFoundError {
  return Object.assign(new NotFoundError(message), { code: 'ENOENT' })
}
