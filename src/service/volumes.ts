import { checkDuration } from '../access/grant.ts'
import { TOKEN } from '../access/space-keys.ts'
import { InvalidInputError, NotFoundError, UnavailableError } from '../errors.ts'
import type { ListOptions } from '../pins/api.ts'
import type { State } from '../tables/merge.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Volume, VolumeInfo, Volumes } from '../volumes/api.ts'
import { SPACES_AT_ONCE } from '../volumes/limits.ts'
import type { Objects, Uploads } from '../volumes/objects-api.ts'
import { ObjectCalls } from '../volumes/objects.ts'
import { isVolume, VolumeStore } from '../volumes/store.ts'
import { UploadCalls } from '../volumes/uploads.ts'
import { View } from '../volumes/view.ts'
import { VolumeCalls } from '../volumes/volume.ts'
import type { Space } from './api.ts'
import { guarded } from './guard.ts'
import type { OwnSpaces } from './spaces.ts'

const WRITING = 'mode mtimeMs flag encoding recursive metadata replaces onVersion'

interface Found {
  space: Space
  store: VolumeStore
  state: State
}

/** A user's volumes: those of their spaces that have a volume's table. */
export class OwnVolumes implements Volumes {
  constructor(private readonly spaces: OwnSpaces) {}

  async create(...[name, { keepMs, ...options } = {}]: Parameters<Volumes['create']>): Promise<Volume> {
    if (keepMs !== undefined) checkDuration('The time to keep snapshots', keepMs)
    const space = await this.spaces.create(name, options)
    await (await this.storeOf(space)).create(keepMs, options.signal)
    return this.volume(await this.read(space, options.signal))
  }

  async open(...[nameOrToken, { name, signal } = {}]: Parameters<Volumes['open']>): Promise<Volume> {
    if (name !== undefined) TOKEN.parse(nameOrToken)
    const found = await this.find(nameOrToken, signal)
    if (!isVolume(found.state)) throw noVolume(found)
    if (name === undefined) return this.volume(found)
    return this.volume(await this.read(await this.spaces.open(nameOrToken, { name, signal }), signal))
  }

  /** Reading a table is also what makes a writer collect it. */
  async list({ signal, onIncomplete }: ListOptions = {}): Promise<VolumeInfo[]> {
    const infos = readAhead(await this.spaces.list({ signal, onIncomplete }), {
      admits: (_space, queued) => queued < SPACES_AT_ONCE,
      load: async ({ name }) => {
        try {
          const found = await this.find(name!, signal)
          return isVolume(found.state) ? await this.infoOf(found) : undefined
        } catch (error) {
          // A volume that has lost a chunk should not hide the others.
          const unread = error instanceof NotFoundError ? new UnavailableError(`${name}: ${error.message}`) : error
          if (!(unread instanceof UnavailableError) || onIncomplete === undefined) throw error
          onIncomplete(unread)
          return undefined
        }
      },
    })
    const volumes: VolumeInfo[] = []
    for await (const info of infos) if (info !== undefined) volumes.push(info)
    return volumes
  }

  async remove(...[name, { ifEmpty, signal } = {}]: Parameters<Volumes['remove']>): Promise<{ freed: boolean }> {
    if (TOKEN.matches(name)) throw new InvalidInputError('A volume is removed by its name, and not by a token.')
    const found = await this.find(name, signal)
    const { space, store, state } = found
    // One that has been freed already may still have to come off the list.
    if (state.generation === 0) throw noVolume(found)
    const own = await this.spaces.owns(space)
    if (own && ifEmpty === true) await store.closeIfEmpty(name, signal)
    for (const table of own ? [store.table, store.uploads] : [])
      await table.host.withStore(signal, (records) => table.collector.destroy(records))
    if (!own || (await isEmpty(space, signal))) await this.spaces.unlist(name, signal)
    return { freed: own }
  }

  private async find(nameOrToken: string, signal: AbortSignal | undefined): Promise<Found> {
    const space = await this.spaces.open(nameOrToken, { signal }).catch((error: unknown) => {
      throw error instanceof NotFoundError ? absent(error.message.replace('no space', 'no volume')) : error
    })
    return this.read(space, signal)
  }

  private async read(space: Space, signal: AbortSignal | undefined): Promise<Found> {
    const store = await this.storeOf(space)
    return { space, store, state: await store.table.read(signal) }
  }

  private async storeOf(space: Space): Promise<VolumeStore> {
    const wired = this.spaces.partsOf(space)
    const tables = await wired.tables()
    return new VolumeStore(tables.store('volume', ''), wired.files, tables.store('uploads', ''))
  }

  private async infoOf({ space, state }: Found): Promise<VolumeInfo> {
    const { id, name, public: open, writable } = space
    const createdAtMs = (await new View(state.rows).find(''))!.mtimeMs
    return { id, name, public: open, writable, own: await this.spaces.owns(space), keepMs: state.keepMs, createdAtMs }
  }

  private async volume(found: Found): Promise<Volume> {
    const calls = guarded<Pick<VolumeCalls, keyof VolumeCalls>>('volume', new VolumeCalls(found.store), {
      readFile: [1, 'encoding start end'],
      writeFile: [2, WRITING],
      createReadStream: [1, 'start end', 'direct'],
      createWriteStream: [1, WRITING, 'direct'],
      readdir: [1, 'withFileTypes recursive'],
      stat: [1, ''],
      open: [1, 'version'],
      cp: [2, 'recursive'],
      updateMetadata: [2, ''],
      readlink: [1, ''],
      mkdir: [1, 'mode mtimeMs recursive'],
      symlink: [2, ''],
      rename: [2, 'replaces'],
      rm: [1, 'recursive force replaces'],
      rmdir: [1, ''],
      chmod: [2, ''],
      utimes: [3, ''],
      watch: [1, 'recursive onReady', 'direct'],
      walk: [1, 'recursive', 'direct'],
      readMany: [1, '', 'direct'],
      writeMany: [1, 'onReceipt', 'direct'],
      log: [0, '', 'direct'],
      restore: [1, ''],
    })
    return {
      ...(await this.infoOf(found)),
      ...calls,
      objects: guarded<Objects>('volume.objects', new ObjectCalls(found.store), {
        get: [1, ''],
        put: [2, 'metadata'],
        copy: [2, 'metadata'],
        remove: [1, ''],
        list: [0, 'prefix after delimiter', 'direct'],
      }),
      uploads: guarded<Uploads>('volume.uploads', new UploadCalls(found.store), {
        begin: [1, 'metadata'],
        get: [1, ''],
        list: [0, ''],
        putPart: [3, 'metadata'],
        parts: [1, ''],
        complete: [2, 'metadata'],
        abort: [1, ''],
      }),
      // As in `node:fs`, an encoding may stand in for the options.
      readFile: (path, options) => calls.readFile(path, typeof options === 'string' ? { encoding: options } : options),
      writeFile: (path, content, options) =>
        calls.writeFile(path, content, options === 'utf8' || options === 'utf-8' ? {} : options),
      share: (options) => found.space.share(options),
    } as Volume
  }
}

function noVolume({ space, state }: Found): NotFoundError {
  const which = space.name === undefined ? 'of that token' : JSON.stringify(space.name)
  return absent(state.generation > 0 ? `The volume ${which} has been removed.` : `The space ${which} holds no volume.`)
}

/** The code tells it from a volume that has lost a chunk. */
function absent(message: string): NotFoundError {
  return Object.assign(new NotFoundError(message), { code: 'ENOENT' })
}

/** A space that holds anything besides its volume stays on the list. */
async function isEmpty({ pins, records }: Space, signal: AbortSignal | undefined): Promise<boolean> {
  for await (const _ of records.list({ signal })) return false
  return (await pins.list({ signal })).length === 0
}
