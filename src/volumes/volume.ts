import { concat } from 'uint8arrays/concat'
import { checkDuration } from '../access/grant.ts'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { textOf } from '../records/author.ts'
import type { WithStore } from '../records/store.ts'
import { formatCheckpoint, includesCheckpoint, parseCheckpoint } from '../tables/checkpoint.ts'
import { acceptLoss } from '../tables/damage.ts'
import { abortable } from '../tables/reader.ts'
import type { Tree } from '../tables/tree.ts'
import type { ByteRange, OpenEntry, Volume, VolumeEvent, VolumeStats } from './api.ts'
import { changedSince } from './changed-paths.ts'
import { check } from './check.ts'
import { authorOf } from './conflicts.ts'
import { findVersion } from './find-version.ts'
import { eventsBetween, restore } from './history.ts'
import { entryOf, marksOf, statsOf, type Item } from './item.ts'
import { versioningRenewal } from './keep-versions.ts'
import { log } from './log.ts'
import { pastVolume } from './past.ts'
import { checkRange, cleanPath, folderKey, fsError, nameOf, parentOf, type Doing } from './path.ts'
import { itemsAt, readMany } from './read-many.ts'
import { readableOf } from './streams.ts'
import { filesOfOpenUploads } from './uploads.ts'
import { usage } from './usage.ts'
import { VolumeView } from './view.ts'
import { writeMany } from './write-many.ts'
import { checkEncoding, VolumeWrites } from './writes.ts'

type OptionsOf<Call extends 'open' | 'walk' | 'watch'> = NonNullable<Parameters<Volume[Call]>[1]>

/** The calls of an open volume, but for those that change one path, which it inherits. */
export class VolumeCalls extends VolumeWrites {
  async readFile(
    path: string,
    options: ByteRange & { encoding?: string } = {},
  ): Promise<Uint8Array<ArrayBuffer> | string> {
    const { encoding } = options
    checkEncoding(encoding, path)
    const pieces: Uint8Array[] = []
    for await (const piece of this.read(path, options)) pieces.push(piece)
    const bytes = new Uint8Array(concat(pieces))
    return encoding === undefined ? bytes : textOf(bytes)
  }

  createReadStream(path: string, options: ByteRange = {}): ReadableStream<Uint8Array<ArrayBuffer>> {
    return readableOf(this.read(path, options))
  }

  async readdir(
    given = '',
    { withFileTypes, recursive, signal }: CallOptions & { withFileTypes?: boolean; recursive?: boolean } = {},
  ): Promise<(string | VolumeStats)[]> {
    const { view, path } = await this.folder({ syscall: 'scandir', path: given }, signal)
    const found: (string | VolumeStats)[] = []
    for await (const item of abortable(recursive === true ? view.walk(path) : view.children(path), signal))
      found.push(withFileTypes === true ? statsOf(item, authorOf(item)) : item.path.slice(folderKey(path).length))
    const pathOf = (entry: string | VolumeStats): string => (typeof entry === 'string' ? entry : entry.path)
    return found.sort((a, b) => (pathOf(a) < pathOf(b) ? -1 : 1))
  }

  async stat(path: string, { signal }: CallOptions = {}): Promise<VolumeStats> {
    const item = await this.item({ syscall: 'stat', path }, signal)
    return statsOf(item, authorOf(item))
  }

  async open(path: string, { version, signal }: OptionsOf<'open'> = {}): Promise<OpenEntry> {
    const { store } = this
    const doing = { syscall: 'open', path }
    const item =
      version === undefined
        ? await this.item(doing, signal)
        : await findVersion(await store.state(signal), cleanPath(doing), version, signal)
    if (item === undefined) throw fsError('ENOENT', doing, 'no recent snapshot has that version')
    return {
      ...entryOf(item),
      async *read(range = {}) {
        checkRange(range, doing)
        if (item.type === 'file') yield* store.read(item, range)
      },
    }
  }

  async readlink(path: string, { signal }: CallOptions = {}): Promise<string> {
    const doing = { syscall: 'readlink', path }
    const { target } = await this.item(doing, signal)
    if (target === undefined) throw fsError('EINVAL', doing, 'it is not a link')
    return textOf(target)
  }

  async *watch(given = '', { recursive, onReady, signal }: OptionsOf<'watch'> = {}): AsyncGenerator<VolumeEvent> {
    const doing = { syscall: 'watch', path: given }
    const path = cleanPath(doing)
    const prefix = folderKey(path)
    let shown: Tree | undefined
    for await (const { rows } of this.store.table.watch(signal, this.store.access)) {
      if (shown === undefined) {
        await new VolumeView(rows).require(path, doing)
        onReady?.()
      }
      for await (const { eventType, filename } of eventsBetween(shown ?? rows, rows)) {
        if (filename === path) yield { eventType, filename: nameOf(path) }
        else if (recursive === true ? filename.startsWith(prefix) : parentOf(filename) === path)
          yield { eventType, filename: filename.slice(prefix.length) }
      }
      shown = rows
    }
  }

  async *watchCheckpoints({ signal }: CallOptions = {}): AsyncGenerator<string> {
    for await (const state of this.store.table.watch(signal, this.store.access)) yield formatCheckpoint(state)
  }

  async *walk(
    given = '',
    { recursive = true, since, only, signal }: OptionsOf<'walk'> = {},
  ): ReturnType<Volume['walk']> {
    const commits = since === undefined ? undefined : parseCheckpoint(since).commits
    const hadSeen = commits && (await this.withStore(signal, async (records) => records.coverageOf(commits)))
    const { view, path } = await this.folder({ syscall: 'scandir', path: given }, signal)
    const items = only === undefined ? (recursive ? view.walk(path) : view.children(path)) : itemsAt(view, path, only)
    for await (const item of items) {
      signal?.throwIfAborted()
      if (hadSeen === undefined) yield entryOf(item)
      else {
        const newer = item.dot !== undefined && !(await hadSeen(item.dot))
        yield { ...entryOf(item), newer, ...marksOf(item, view.tree.gaps) }
      }
    }
  }

  readMany(...[paths, options]: Parameters<Volume['readMany']>): ReturnType<Volume['readMany']> {
    return readMany(this.store, paths, options?.signal)
  }

  writeMany(...given: Parameters<Volume['writeMany']>): ReturnType<Volume['writeMany']> {
    return writeMany(this.store, ...given)
  }

  log(...[options = {}]: Parameters<Volume['log']>): ReturnType<Volume['log']> {
    return abortable(log(this.store, options), options.signal)
  }

  at(...[moment, options]: Parameters<Volume['at']>): ReturnType<Volume['at']> {
    return pastVolume(this.store, moment, options?.signal, (store) => new VolumeCalls(store))
  }

  async restore(...[moment, options = {}]: Parameters<Volume['restore']>): ReturnType<Volume['restore']> {
    return { changed: await restore(this.store, moment, options) }
  }

  async checkpoint({ signal }: CallOptions = {}): ReturnType<Volume['checkpoint']> {
    const { state, doubt } = await this.store.reading(signal)
    return { checkpoint: formatCheckpoint(state), stale: doubt !== undefined }
  }

  async includes(checkpoint: string, { signal }: CallOptions = {}): Promise<boolean> {
    const state = await this.store.state(signal)
    return this.withStore(signal, (records) => includesCheckpoint(records, state, checkpoint))
  }

  changedSince(checkpoint: string | undefined, { signal }: CallOptions = {}): ReturnType<Volume['changedSince']> {
    return changedSince(this.store, checkpoint, signal)
  }

  check({ only, signal }: Parameters<Volume['check']>[0] = {}): ReturnType<Volume['check']> {
    return check(this.store, only, signal)
  }

  async acceptLoss({ signal }: CallOptions = {}): Promise<Receipt> {
    const { store } = this
    await store.commit(signal, (_view, draft) => versioningRenewal(draft), { proven: true })
    return acceptLoss(store.table, signal, store.access)
  }

  async usage({ signal }: CallOptions = {}): ReturnType<Volume['usage']> {
    return usage(await this.store.state(signal), signal)
  }

  async prune({ keepMs = 0, signal }: CallOptions & { keepMs?: number } = {}): ReturnType<Volume['prune']> {
    const { store } = this
    if (keepMs !== 0) checkDuration('The time to keep snapshots', keepMs)
    await store.state(signal)
    const parts = (): Promise<Uint8Array[]> => filesOfOpenUploads(store, signal)
    const collector = store.table.collector.withCopies(store.access.w)
    return { snapshots: await this.withStore(signal, (records) => collector.prune(records, keepMs, parts)) }
  }

  private get withStore(): WithStore {
    return this.store.table.host.withStore
  }

  private async *read(path: string, range: ByteRange): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    const doing = { syscall: 'open', path }
    checkRange(range, doing)
    const item = await this.item(doing, range.signal)
    if (item.type !== 'file') throw fsError(item.type === 'folder' ? 'EISDIR' : 'ELOOP', doing)
    yield* this.store.read(item, range)
  }

  private async item(doing: Doing, signal: AbortSignal | undefined): Promise<Item> {
    const path = cleanPath(doing)
    return (await this.store.view(signal)).require(path, doing)
  }

  private async folder(doing: Doing, signal: AbortSignal | undefined): Promise<{ view: VolumeView; path: string }> {
    const path = cleanPath(doing)
    const view = await this.store.view(signal)
    await view.requireFolder(path, doing)
    return { view, path }
  }
}
