import { concat } from 'uint8arrays/concat'
import { checkDuration } from '../access/grant.ts'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { worstOf } from '../dhash/client/write.ts'
import { finishing } from '../errors.ts'
import type { FileContent } from '../files/api.ts'
import { textOf } from '../records/author.ts'
import type { WithStore } from '../records/store.ts'
import { formatCheckpoint, includesCheckpoint, parseCheckpoint } from '../tables/checkpoint.ts'
import { LostPartError } from '../tables/chunks.ts'
import { acceptLoss } from '../tables/damage.ts'
import type { Change, Draft } from '../tables/draft.ts'
import { abortable } from '../tables/reader.ts'
import type { Tree } from '../tables/tree.ts'
import type {
  ByteRange,
  EntryOptions,
  OpenEntry,
  Replacing,
  Volume,
  VolumeEvent,
  VolumeStats,
  WriteFileOptions,
} from './api.ts'
import { changedSince } from './changed-paths.ts'
import { check } from './check.ts'
import { authorOf } from './conflicts.ts'
import * as edits from './edits.ts'
import { findVersion } from './find-version.ts'
import { eventsBetween, restore } from './history.ts'
import { checkedOptions, entryOf, marksOf, newItem, statsOf, versionOf, type Item } from './item.ts'
import { log } from './log.ts'
import { checkedMetadata } from './metadata.ts'
import type { Metadata } from './objects-api.ts'
import { pastVolume } from './past.ts'
import { checkRange, cleanPath, folderKey, fsError, nameOf, parentOf, type Doing } from './path.ts'
import { itemsAt, readMany } from './read-many.ts'
import { linkItem, type VolumeStore } from './store.ts'
import { readableOf, writableInto } from './streams.ts'
import { filesOfOpenUploads } from './uploads.ts'
import { usage } from './usage.ts'
import { rangeOf, VolumeView } from './view.ts'
import { writeMany } from './write-many.ts'

type OptionsOf<Call extends 'mkdir' | 'open' | 'rm' | 'walk' | 'watch'> = NonNullable<Parameters<Volume[Call]>[1]>

/** The calls of an open volume. */
export class VolumeCalls {
  constructor(private readonly store: VolumeStore) {}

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

  async writeFile(given: string, content: FileContent, options: WriteFileOptions = {}): Promise<Receipt> {
    const { store } = this
    const { signal, replaces, flag = 'w' } = options
    const doing = { syscall: 'open', path: given }
    const path = cleanPath(doing)
    const facts = checkedOptions(options, doing)
    checkEncoding(options.encoding, given)
    const metadata = checkedMetadata(options.metadata)
    if (flag !== 'w' && flag !== 'wx') throw fsError('EINVAL', doing, 'the flag is "w" or "wx"')
    if (given.endsWith('/')) throw fsError('EISDIR', doing)
    let before: VolumeView | undefined
    const pinFor = async (): Promise<string> => {
      const { state, doubt } = await store.readingToWrite(signal)
      before = new VolumeView(state.rows)
      // Try the write on the present rows first, so that one which is bound to fail does so before its content is sent.
      // If this read is not proven, or the rows are lost, the check is left to the commit.
      if (doubt === undefined) await unlessLost(edits.put(before, newItem('file', path, 0), options, doing))
      return state.pins[0] ?? store.pin(signal)
    }
    return store.write(path, content, { pinFor, signal }, async ({ receipt, ...stored }) => {
      const item = { ...newItem('file', path, store.nowMs(), facts), ...stored, metadata }
      let written = item
      const edit = async (view: VolumeView, { dot }: Draft): Promise<Change[]> => {
        const changes = await edits.put(view, item, options, doing)
        written = { ...item, mode: facts.mode ?? (await view.find(path))?.mode ?? item.mode }
        if (replaces === undefined && before === undefined) return changes
        // Another writer may have changed the path while the content was being stored. A version that this call has not
        // seen must not be overwritten, so it is kept as a conflict copy.
        const seen = replaces === undefined ? await unlessLost(before!.find(path)) : replaces
        return [...changes, ...(await edits.keepUnseen(view, item, seen, dot))]
      }
      return finishing(store.commit(signal, edit, { transaction: flag === 'wx' }), (committed) => {
        options.onVersion?.(versionOf(written))
        return worstOf(committed, receipt)
      })
    })
  }

  createReadStream(path: string, options: ByteRange = {}): ReadableStream<Uint8Array<ArrayBuffer>> {
    return readableOf(this.read(path, options))
  }

  createWriteStream(path: string, options?: WriteFileOptions): WritableStream<Uint8Array> {
    return writableInto((pieces) => this.writeFile(path, pieces, options))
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

  mkdir(path: string, { recursive = false, signal, ...facts }: OptionsOf<'mkdir'> = {}): Promise<Receipt> {
    const doing = { syscall: 'mkdir', path }
    const folder = newItem('folder', cleanPath(doing), this.store.nowMs(), checkedOptions(facts, doing))
    return this.store.commitInOrder({ paths: [folder.path] }, signal, (view) =>
      edits.mkdir(view, folder, recursive, doing),
    )
  }

  symlink(target: string, path: string, { signal }: CallOptions = {}): Promise<Receipt> {
    const doing = { syscall: 'symlink', path }
    const link = linkItem(cleanPath(doing), target, this.store.nowMs(), {}, doing)
    return this.store.commitInOrder({ paths: [link.path] }, signal, (view) =>
      edits.put(view, link, { flag: 'wx' }, doing),
    )
  }

  rename(path: string, dest: string, { replaces, signal }: CallOptions & Replacing = {}): Promise<Receipt> {
    const doing = { syscall: 'rename', path, dest }
    const [from, to] = [cleanPath(doing), cleanPath(doing, dest ?? null)]
    return this.store.commitInOrder({ paths: [from, to], deep: true }, signal, async (view, draft) => {
      await checkWhole(draft, from)
      const changes = await edits.rename(view, from, to, doing)
      if (replaces === undefined) return changes
      const moved = { ...(await view.require(from, doing)), path: to }
      return [...changes, ...(await edits.keepUnseen(view, moved, replaces, draft.dot))]
    })
  }

  cp(
    path: string,
    dest: string,
    { recursive = false, replaces, signal }: Omit<OptionsOf<'rm'>, 'force'> = {},
  ): Promise<Receipt> {
    const doing = { syscall: 'cp', path, dest }
    const [from, to] = [cleanPath(doing), cleanPath(doing, dest ?? null)]
    return this.store.commitInOrder({ paths: [from, to], deep: true }, signal, async (view, draft) => {
      await checkWhole(draft, from)
      const changes = await edits.copy(view, from, to, recursive, doing)
      if (replaces === undefined) return changes
      const copied = { ...(await view.require(from, doing)), path: to }
      return [...changes, ...(await edits.keepUnseen(view, copied, replaces, draft.dot))]
    })
  }

  updateMetadata(
    given: string,
    change: (metadata: Metadata) => Metadata,
    { signal }: CallOptions = {},
  ): Promise<Receipt> {
    const doing = { syscall: 'updateMetadata', path: given }
    const path = cleanPath(doing)
    return this.store.commitInOrder({ paths: [path] }, signal, (view) =>
      edits.updateMetadata(view, path, change, doing),
    )
  }

  rm(given: string, { recursive, force, replaces, signal }: OptionsOf<'rm'> = {}): Promise<Receipt> {
    const doing = { syscall: 'rm', path: given }
    const path = cleanPath(doing)
    if (given.endsWith('/.')) throw fsError('EINVAL', doing)
    return this.store.commitInOrder({ paths: [path], deep: true }, signal, async (view) => {
      if (force === true && (await view.find(path)) === undefined) return []
      const item = await view.require(path, doing)
      if (item.type === 'folder' && recursive !== true)
        throw Object.assign(fsError('EISDIR', doing, 'it is a folder, which needs { recursive: true }'), {
          code: 'ERR_FS_EISDIR',
        })
      if (replaces !== undefined && item.type !== 'folder' && versionOf(item) !== replaces) return []
      return edits.remove(view, item, doing)
    })
  }

  rmdir(given: string, { signal }: CallOptions = {}): Promise<Receipt> {
    const doing = { syscall: 'rmdir', path: given }
    const path = cleanPath(doing)
    return this.store.commitInOrder({ paths: [path], deep: true }, signal, async (view, draft) => {
      await view.requireFolder(path, doing)
      if (!(await view.isEmpty(path))) throw fsError('ENOTEMPTY', doing)
      await checkWhole(draft, path)
      return edits.remove(view, await view.require(path, doing), doing)
    })
  }

  chmod(path: string, mode: number, options: CallOptions & Replacing = {}): Promise<Receipt> {
    return this.amend({ syscall: 'chmod', path }, { mode: mode ?? NaN }, options)
  }

  utimes(path: string, _atime: unknown, mtime: Date | number, options: CallOptions & Replacing = {}): Promise<Receipt> {
    return this.amend({ syscall: 'utime', path }, { mtimeMs: mtime instanceof Date ? +mtime : mtime * 1000 }, options)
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

  acceptLoss({ signal }: CallOptions = {}): Promise<Receipt> {
    return acceptLoss(this.store.table, signal, this.store.access)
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

  private amend(doing: Doing, given: EntryOptions, { replaces, signal }: CallOptions & Replacing): Promise<Receipt> {
    const [path, facts] = [cleanPath(doing), checkedOptions(given, doing)]
    return this.store.commitInOrder({ paths: [path] }, signal, (view) =>
      edits.amend(view, path, { ...facts, replaces }, doing),
    )
  }
}

/**
 * Fails if the path is a folder whose rows may be partly lost. A rename, copy or `rmdir` acts on everything in the
 * folder, and would otherwise miss the lost entries without saying so.
 */
async function checkWhole(draft: Draft, path: string): Promise<void> {
  const rows = await draft.rowsWithGaps()
  if (rows.gaps.length > 0 && (await rows.hasRowIn(rangeOf(path)))) rows.checkNoGap(rangeOf(path))
}

async function unlessLost<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading
  } catch (error) {
    if (error instanceof LostPartError) return undefined
    throw error
  }
}

function checkEncoding(encoding: string | undefined, path: string): void {
  if (encoding !== undefined && !/^utf-?8$/i.test(encoding))
    throw fsError('EINVAL', { syscall: 'open', path }, 'the only encoding is "utf8"')
}
