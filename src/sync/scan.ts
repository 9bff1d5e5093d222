import { InvalidInputError, messageOf } from '../errors.ts'
import { namesToStore, quote } from '../files/path.ts'
import type { Progress, SyncParts } from './api.ts'
import {
  checkCount,
  diskPathOf,
  failureTo,
  isPartialName,
  parentOf,
  stampOf,
  statIfReachable,
  type LocalEntry,
} from './entries.ts'
import type { Ignores } from './ignores.ts'
import type { Watching } from './options.ts'
import { Yielder } from './yielder.ts'

/** Why a path is left alone. Only `broken` is a failure. */
export interface Fault {
  kind: 'broken' | 'skipped' | 'unsettled'
  message: string
}

/** A folder on disk, or the part of it that is in a focus. */
export interface Scan {
  /** By key, each folder before what is in it. */
  entries: Map<string, LocalEntry>
  /** By path. Whatever is at or under one is left alone, on both sides. */
  faults: Map<string, Fault>
  /** The keys that are ignored, without those under them. */
  ignored: string[]
  /** Files that an interrupted pull has left. */
  partials: string[]
}

interface Folder {
  key: string
  device: number
}

type Name = string | Uint8Array

const UNSETTLED: Fault = { kind: 'unsettled', message: 'It is still being changed.' }

export class Scanner {
  private readonly scan: Scan = { entries: new Map(), faults: new Map(), ignored: [], partials: [] }
  private readonly yielder: Yielder
  /** A bind mount may have the same device as the folder above it. */
  private readonly mounts: Set<string>
  private readonly spellings = new Map<string, Set<Name>>()

  constructor(
    private readonly parts: SyncParts,
    private readonly root: string,
    private readonly ignores: Ignores,
    private readonly watching: Watching | undefined,
    private readonly progress: Progress,
  ) {
    this.yielder = new Yielder(parts)
    this.mounts = parts.fs.mountsUnder?.(root) ?? new Set()
  }

  async run(): Promise<Scan> {
    const { root, watching, scan } = this
    const top = reading(root, () => this.parts.fs.stat(root))
    if (top === undefined) return scan
    const folder = { key: '', device: top.device }
    await (watching?.focus.whole === false ? this.visitFocus(folder) : this.visit(folder, this.list(folder)))
    if (watching === undefined) return scan

    // The watcher's news of what has changed during the scan is taken in first.
    await this.yielder.yieldNow()
    for (const path of watching.unsettledPaths()) {
      const isMissing = !scan.entries.has(path) && !scan.entries.has(`${path}/`) && !scan.faults.has(path)
      if (isMissing && watching.focus.has(path)) scan.faults.set(path, UNSETTLED)
    }
    return scan
  }

  private async visitFocus(top: Folder): Promise<void> {
    const folders = new Map([['', top]])
    for (const [path, deep] of this.watching!.focus.roots()) {
      // Nothing is looked for under what is missing, a link, or left alone.
      const parent = folders.get(parentOf(path))
      const inner = parent && (await this.visitName(parent, path.slice(parent.key.length), { listed: false, deep }))
      if (inner !== undefined) folders.set(inner.key, inner)
    }
  }

  private async visit(folder: Folder, names: Name[]): Promise<void> {
    for (const name of names) await this.visitName(folder, name, { listed: true, deep: true })
  }

  private async visitName(
    parent: Folder,
    name: Name,
    { listed, deep }: { listed: boolean; deep: boolean },
  ): Promise<Folder | undefined> {
    const { scan, yielder } = this
    const path = parent.key + (typeof name === 'string' ? name : new TextDecoder().decode(name))
    let [inner, names] = [undefined as Folder | undefined, [] as Name[]]
    try {
      const folder = this.look(parent, path, name, listed)
      if (folder !== undefined && deep) names = this.list(folder)
      inner = folder
    } catch (error) {
      scan.entries.delete(`${path}/`)
      scan.faults.set(path, { kind: 'broken', message: messageOf(error) })
    }
    checkCount(scan.entries.size)
    if (inner !== undefined) await this.visit(inner, names)
    if (yielder.isDue) {
      this.progress({ done: scan.entries.size })
      await yielder.yieldNow()
    }
    return inner
  }

  /** Adds one entry. For a folder, it gives what is needed to go into it. */
  private look(parent: Folder, path: string, name: Name, listed: boolean): Folder | undefined {
    const { scan, watching } = this
    const { fs, dataDir } = this.parts
    const diskPath = diskPathOf(this.root, path)
    if (typeof name !== 'string') {
      if (this.ignores.has(path) || this.ignores.has(`${path}/`)) return void scan.ignored.push(path)
      throw notUtf8(diskPath, 'its name')
    }
    const entry = reading(diskPath, () => fs.stat(diskPath))
    if (!listed && (entry === undefined || !this.isSpeltSo(parent, name))) return undefined
    if (entry === undefined && watching !== undefined) return void scan.faults.set(path, UNSETTLED)
    if (entry === undefined) throw failureTo('read', diskPath, 'it has just been moved or removed')
    const { type, device } = entry
    const key = type === 'folder' ? `${path}/` : path
    if (type !== 'folder' && isPartialName(name)) return void scan.partials.push(diskPath)
    if (this.ignores.has(key)) return void scan.ignored.push(key)
    if (type !== 'file' && type !== 'folder' && type !== 'symlink')
      return void scan.faults.set(path, { kind: 'skipped', message: `${quote(diskPath)} is a ${type}.` })
    if (diskPath === dataDir) {
      const message = `${quote(diskPath)} is the node's data folder, and holds its keys. It is left alone.`
      return void scan.faults.set(path, { kind: watching === undefined ? 'broken' : 'skipped', message })
    }
    namesToStore(path)

    const local: LocalEntry = stampOf(entry)
    if (type !== 'folder' && watching?.isUnsettled(path, local) === true) return void scan.faults.set(path, UNSETTLED)
    if (type === 'symlink') {
      const target = reading(diskPath, () => fs.readLink(diskPath))
      if (typeof target !== 'string') throw notUtf8(diskPath, 'the target of this link')
      local.target = target
    }
    if (type === 'folder' && (device !== parent.device || this.mounts.has(diskPath)))
      local.mount = fs.identityOf(diskPath)
    if (type === 'folder' && local.mount === undefined) this.checkNotUnmounted(key, diskPath)
    scan.entries.set(key, local)
    return type === 'folder' ? { key, device } : undefined
  }

  private list({ key }: Folder): Name[] {
    const diskPath = diskPathOf(this.root, key)
    this.watching?.watch(key, 'listing')
    return reading(diskPath, () => this.parts.fs.list(diskPath))
  }

  /** A folder that is kept in step waits for such a disk. Otherwise it would fill the one underneath with that disk's files. */
  private checkNotUnmounted(key: string, diskPath: string): void {
    if (this.watching?.synced.all.entries.get(key)?.mount === undefined || this.parts.fs.list(diskPath).length > 0)
      return
    throw new InvalidInputError(
      `The disk that was at ${quote(diskPath)} is not mounted. Mount it, or remove that empty folder to fetch its files.`,
    )
  }

  /** Some file systems find `README` when they are asked for `readme`, and a rename from one to the other would not show. */
  private isSpeltSo({ key }: Folder, name: string): boolean {
    const { fs } = this.parts
    const others = [name.toLowerCase(), name.toUpperCase(), name.normalize('NFC'), name.normalize('NFD')]
    const exists = (other: string): boolean => statIfReachable(fs, diskPathOf(this.root, key + other)) !== undefined
    if (!others.some((other) => other !== name && exists(other))) return true
    if (!this.spellings.has(key)) this.spellings.set(key, new Set(fs.list(diskPathOf(this.root, key))))
    return this.spellings.get(key)!.has(name)
  }
}

function reading<Result>(diskPath: string, read: () => Result): Result {
  try {
    return read()
  } catch (error) {
    throw failureTo('read', diskPath, error)
  }
}

function notUtf8(diskPath: string, what: string): Error {
  return new InvalidInputError(
    `Cannot store ${quote(diskPath)}: ${what} is not valid UTF-8. Change it, or add a tar archive of the folder.`,
  )
}
