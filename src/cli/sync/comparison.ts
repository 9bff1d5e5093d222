import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { messageOf, NotAuthorizedError } from '../../errors.ts'
import { namesToStore } from '../../files/path.ts'
import type { VolumeEntry } from '../../index.ts'
import type { Context } from '../context.ts'
import { keepHeapSmall } from '../heap.ts'
import { counted } from '../output.ts'
import { withProgress } from '../progress.ts'
import { contentOf } from '../read-tree.ts'
import {
  checkCount,
  digestOf,
  foldersAbove,
  hashOfLink,
  identityOf,
  isFolderKey,
  newHash,
  pathOf,
  rootOf,
  sameStamp,
  scanFolder,
  type Local,
  type Scan,
} from './folder.ts'
import { samePermissions } from './modes.ts'
import { Report } from './report.ts'
import { SeenFile, type Seen } from './seen.ts'

export interface SyncFlags {
  delete?: boolean
  dryRun?: boolean
  force?: boolean
}

export type Remote = Omit<VolumeEntry, 'path' | 'type'>

type Agreed = Pick<Seen, 'version' | 'volumeMode' | 'hash' | 'copy'>

/** How long hashing may keep Ctrl-C waiting. */
const TURN_MS = 100

/** A folder, a volume, and what the one has seen of the other. Both push and pull start from this. */
export class Comparison {
  readonly report = new Report()
  readonly remote = new Map<string, Remote>()
  /** Keys whose content or mode has changed here since they were seen, that never were, or whose conflict copy is gone. */
  readonly edited = new Set<string>()
  /** Paths in the volume that no folder could hold, and why. */
  readonly unfit = new Map<string, string>()
  #turnAt = performance.now()

  private constructor(
    readonly context: Context,
    readonly volume: string,
    readonly isPublic: boolean,
    readonly root: string,
    readonly local: Scan,
    readonly seen: SeenFile,
  ) {}

  static async run(
    context: Context,
    { verb, folder, volume, dryRun = false }: SyncFlags & { verb: 'push' | 'pull'; folder: string; volume: string },
    work: (comparison: Comparison) => Promise<void>,
  ): Promise<void> {
    keepHeapSmall()
    const { dataDir, signal } = context
    const info = await context.call('volumeOpen', { params: { volume } })
    if (verb === 'push' && !info.writable)
      throw new NotAuthorizedError('This volume was opened with a read token. Ask its owner for a write token.')
    const root = rootOf(folder, dataDir, verb === 'push')
    if (verb === 'pull' && !dryRun) mkdirSync(root, { recursive: true })
    const seen = new SeenFile(dataDir, `${identityOf(root)} ${root}`, info, dryRun)
    await seen.load()
    const looking = { label: 'Looking at', describe: (done: number) => counted(done, 'file') }
    const local = await withProgress(looking, (report) =>
      scanFolder(root, { dataDir, signal, onProgress: (done) => report({ done }) }),
    )
    const comparison = new Comparison(context, volume, info.public, root, local, seen)
    try {
      await withProgress({ ...looking, label: 'Comparing' }, (report) =>
        comparison.#compare((done) => report({ done })),
      )
      await work(comparison)
    } finally {
      seen.close()
    }
    await comparison.report.finish(context, verb, dryRun)
  }

  diskPath(key: string): string {
    return join(this.root, pathOf(key))
  }

  /** The path at or above a key that could not be read. */
  faultAt(key: string): string | undefined {
    const { faults } = this.local
    return faults.size === 0 ? undefined : [...foldersAbove(key), key].map(pathOf).find((path) => faults.has(path))
  }

  /** Whether the volume's version is the one that this folder has seen. */
  knows(key: string): boolean {
    const version = this.remote.get(key)?.version
    return version !== undefined && version === this.seen.entries.get(key)?.version
  }

  /** Whether the volume's file at `copy` has been here, and had the content that was seen at `key`. */
  isCopiedTo(key: string, copy: string): boolean {
    return this.knows(copy) && this.seen.entries.get(copy)?.hash === this.seen.entries.get(key)?.hash
  }

  record(key: string, { size, mode, mtimeMs, ctimeMs }: Local, { version, volumeMode, hash, copy }: Agreed): void {
    const mount = this.local.entries.get(key)?.mount
    this.seen.set(key, { size, mode, mtimeMs, ctimeMs, version, volumeMode, hash, copy, mount })
  }

  /** Notes that a folder's mode is a pull's doing, and that it has yet to get the volume's. */
  recordUnfinished(key: string, folder: Local): void {
    this.record(key, folder, { version: '', hash: '' })
  }

  async #compare(onProgress: (entries: number) => void): Promise<void> {
    const { remote, local, seen } = this
    await this.context.call('volumeWalk', {
      params: { volume: this.volume },
      onItem: ({ path, type, size, mode, mtimeMs, version, target }) => {
        try {
          namesToStore(path || '/')
        } catch (error) {
          return void this.unfit.set(path, messageOf(error).replace('Cannot store', 'Refusing to write'))
        }
        remote.set(type === 'folder' ? `${path}/` : path, { size, mode, mtimeMs, version, target })
        checkCount(remote.size)
        onProgress(remote.size)
      },
    })
    this.#forgetOtherMounts()
    for (const key of seen.entries.keys())
      if (!local.entries.has(key) && !remote.has(key) && this.faultAt(key) === undefined) seen.set(key, undefined)
    for (const [key, entry] of local.entries) if (await this.#isEdited(key, entry)) this.edited.add(key)
    await this.#findEqual()
  }

  /** What was seen on a file system says nothing of another in its place, or of the bare mount point. */
  #forgetOtherMounts(): void {
    const { local, seen } = this
    for (const [folder, { mount }] of seen.entries) {
      if (!isFolderKey(folder) || mount === local.entries.get(folder)?.mount || this.faultAt(folder) !== undefined)
        continue
      for (const key of seen.entries.keys()) if (key.startsWith(folder)) seen.set(key, undefined)
    }
  }

  /** Until a pull has fetched the copy and compared it, its time stands for its content. */
  #hasLostCopy(key: string, { copy, mtimeMs }: Seen): boolean {
    if (copy === undefined) return false
    return this.knows(copy) ? !this.isCopiedTo(key, copy) : this.remote.get(copy)?.mtimeMs !== mtimeMs
  }

  async #isEdited(key: string, local: Local): Promise<boolean> {
    const seen = this.seen.entries.get(key)
    if (seen === undefined || seen.mode !== local.mode || this.#hasLostCopy(key, seen)) return true
    if (isFolderKey(key) || sameStamp(seen, local)) return false
    if (seen.size !== local.size || seen.hash !== (await this.#hashOf(key, local))) return true
    // Only its times have moved. A new time of modification is left for a push to find.
    if (seen.mtimeMs === local.mtimeMs) this.record(key, local, seen)
    return false
  }

  /** What is new on both sides may be the same, as after an interruption, or in a folder that was copied. */
  async #findEqual(): Promise<void> {
    const paths: { path: string }[] = []
    for (const key of this.edited) {
      const [local, remote] = [this.local.entries.get(key)!, this.remote.get(key)]
      if (remote === undefined || this.knows(key) || local.target !== remote.target) continue
      if (local.target !== undefined) this.#agree(key, hashOfLink(local.target))
      else if (isFolderKey(key) && !this.seen.entries.has(key)) this.#agree(key, '')
      else if (!isFolderKey(key) && local.size === remote.size) paths.push({ path: key })
    }
    if (paths.length === 0) return
    let [hash, version] = [newHash(), '']
    await this.context.call('volumeRead', {
      params: { volume: this.volume },
      body: paths,
      onItem: async (item) => {
        if (item instanceof Uint8Array) return void hash.update(item)
        if (item.type !== 'end') return void ([hash, version] = [newHash(), item.type === 'file' ? item.version : ''])
        if (item.failure !== undefined || version !== this.remote.get(item.path)?.version) return
        const ours = await this.#hashOf(item.path, this.local.entries.get(item.path)!)
        if (ours === digestOf(hash)) this.#agree(item.path, ours)
      },
    })
  }

  /** Both sides have this content. A mode that either has changed since it was seen is still to be moved. */
  #agree(key: string, hash: string): void {
    const [local, remote, before] = [this.local.entries.get(key)!, this.remote.get(key)!, this.seen.entries.get(key)]
    const settled = before === undefined || local.target !== undefined || samePermissions(local.mode, remote.mode)
    const { mode, volumeMode } = settled ? { mode: local.mode, volumeMode: remote.mode } : before
    this.record(key, { ...local, mode }, { version: remote.version, volumeMode, hash })
    if (mode === local.mode) this.edited.delete(key)
  }

  /** A file that cannot be read has none, and so counts as changed. */
  async #hashOf(key: string, { target }: Local): Promise<string | undefined> {
    if (target !== undefined) return hashOfLink(target)
    const hash = newHash()
    let whole = true
    try {
      for (const piece of contentOf(this.diskPath(key), () => (whole = false))) {
        hash.update(piece)
        if (performance.now() - this.#turnAt < TURN_MS) continue
        await setImmediate(undefined, { signal: this.context.signal })
        this.#turnAt = performance.now()
      }
    } catch {
      this.context.signal.throwIfAborted()
      whole = false
    }
    return whole ? digestOf(hash) : undefined
  }
}

/**
 * The key in the way of writing this one: a folder where it is a file, or a file where it or a folder above it is to be.
 */
export function obstacleTo(key: string, stays: (key: string) => boolean): string | undefined {
  return [...[...foldersAbove(key)].map(pathOf), isFolderKey(key) ? pathOf(key) : `${key}/`].find(stays)
}

/** Of the keys that are to go, those that can: a folder stays if anything in it does. */
export function removable(all: Iterable<string>, goes: (key: string) => boolean): Set<string> {
  const going = new Set<string>()
  const staying: string[] = []
  for (const key of all) {
    if (goes(key)) going.add(key)
    else staying.push(key)
  }
  if (going.size > 0) for (const key of staying) for (const folder of foldersAbove(key)) going.delete(folder)
  return going
}
