import type { DiskEntry, FileSystem, OpenFile } from '../../sync/index.ts'
import type { Clock } from '../../time/clock.ts'

const MEAN_FLUSH_MS = 20
const NOTHING = new Uint8Array(0)

/** What a file or folder holds at one moment. It is never changed, only replaced. */
interface State extends Pick<DiskEntry, 'mode' | 'mtimeMs' | 'ctimeMs'> {
  content: Uint8Array
  names: ReadonlyMap<string, Inode>
}

interface Inode {
  number: number
  type: 'file' | 'folder' | 'symlink'
  now: State
  /** What a power cut can take it back to. */
  flushed: State
}

/**
 * The file system under a synced folder. Only what was flushed is sure to survive a power cut. Each file and each
 * folder goes back or not on its own, so a file can come back with its new name and none of its bytes, as on ext4.
 */
export class SimulatedFiles implements FileSystem {
  private readonly root: Inode
  private inodes = 0
  private changes = 0
  private readonly watchers = new Map<Inode, Set<(name: string | undefined) => void>>()
  /** How many more folders can be watched. */
  spareWatches = Infinity
  /** While it is set, events are dropped, as when the system's queue is full. */
  private overflowing = false

  /** `clock` returns the clock of the machine's current process, which changes at each restart. */
  constructor(private readonly clock: () => Clock) {
    this.root = this.newInode('folder', 0o755)
  }

  cutPower(inode = this.root, found = new Set<Inode>()): void {
    const chance = this.clock().random()
    const { now, flushed } = inode
    if (chance < 0.5) inode.now = flushed
    else if (chance < 0.6 && inode.type === 'file' && now.content.length > flushed.content.length)
      inode.now = { ...now, content: now.content.subarray(0, (flushed.content.length + now.content.length) >> 1) }
    // A file that was moved may come back in both folders. The two names are then separate files, and no hard link.
    const names = new Map(inode.now.names)
    for (const [name, child] of names) {
      if (child.type === 'file' && found.has(child)) names.set(name, { ...child, number: ++this.inodes })
      found.add(child)
    }
    inode.flushed = inode.now = { ...inode.now, names }
    for (const child of names.values()) this.cutPower(child, found)
  }

  /** Writes a file in place, or removes it, as a careful editor does: once this returns, no power cut undoes it. */
  save(path: string, content: Uint8Array | undefined): void {
    if (content === undefined) this.removeFile(path)
    else this.change(this.find(path) ?? this.add(path, 'file', 0o644), { content, mtimeMs: this.timeMs() })
    this.report(path)
    this.flushAbove(path)
  }

  /** Like `save`, for a rename. */
  move(from: string, to: string): void {
    this.rename(from, to)
    for (const path of [from, to]) this.flushAbove(path)
  }

  /** Like `save`, for a file, or a folder with all that is in it. */
  removeTree(path: string): void {
    if (this.require(path).type === 'folder') for (const name of this.list(path)) this.removeTree(`${path}/${name}`)
    this.link(path, undefined)
    this.flushAbove(path)
  }

  flushAbove(path: string): void {
    for (let each = path; each !== ''; each = parentOf(each)) this.flushNow(each)
    this.flushNow('')
  }

  /** The content of each file under a folder, by its path from there. */
  filesUnder(path: string): Map<string, Uint8Array> {
    const files = new Map<string, Uint8Array>()
    for (const [name, { type, now }] of this.require(path).now.names) {
      if (type === 'file') files.set(name, now.content)
      for (const [inner, content] of type === 'folder' ? this.filesUnder(`${path}/${name}`) : [])
        files.set(`${name}/${inner}`, content)
    }
    return files
  }

  stat(path: string): DiskEntry | undefined {
    const inode = this.find(path)
    if (inode === undefined) return undefined
    const { content, mode, mtimeMs, ctimeMs } = inode.now
    return { type: inode.type, size: content.length, mode, mtimeMs, ctimeMs, device: 1 }
  }

  identityOf(path: string): string {
    return `${this.find(path)?.number ?? ''}`
  }

  list(path: string): string[] {
    return [...this.require(path).now.names.keys()].sort()
  }

  readLink(path: string): string {
    return new TextDecoder().decode(this.require(path).now.content)
  }

  read(path: string, start = 0): Iterable<Uint8Array> {
    const content = this.require(path).now.content.subarray(start)
    return content.length === 0 ? [] : [new Uint8Array(content)]
  }

  open(path: string, how: 'create' | 'append', mode = 0o600): OpenFile {
    const inode = (how === 'append' ? this.find(path) : undefined) ?? this.add(path, 'file', mode & 0o755)
    return {
      write: (bytes) =>
        this.change(inode, { content: Buffer.concat([inode.now.content, bytes]), mtimeMs: this.timeMs() }),
      close: () => undefined,
    }
  }

  makeFolder(path: string, mode: number): void {
    this.add(path, 'folder', mode & 0o755)
  }

  makeLink(path: string, target: string): void {
    const inode = this.add(path, 'symlink', 0o777)
    inode.now = inode.flushed = { ...inode.now, content: new TextEncoder().encode(target) }
  }

  rename(from: string, to: string): void {
    const inode = this.require(from)
    if (this.find(to)?.type === 'folder') throw failure('EISDIR', to)
    this.link(to, inode)
    this.link(from, undefined)
    this.change(inode, {})
  }

  removeFile(path: string): void {
    if (this.require(path).type === 'folder') throw failure('EISDIR', path)
    this.link(path, undefined)
  }

  removeFolder(path: string): void {
    if (this.list(path).length > 0) throw failure('ENOTEMPTY', path)
    this.link(path, undefined)
  }

  setMode(path: string, mode: number): void {
    this.change(this.require(path), { mode })
    this.report(path)
  }

  setTime(path: string, mtimeMs: number): void {
    this.change(this.require(path), { mtimeMs })
    this.report(path)
  }

  async flush(paths: string[]): Promise<void> {
    const clock = this.clock()
    await new Promise<void>((resolve) => clock.after(2 * MEAN_FLUSH_MS * clock.random(), resolve))
    for (const path of paths) this.flushNow(path)
  }

  watch(path: string, onChange: (name: string | undefined) => void): () => void {
    const folder = this.require(path)
    if (this.spareWatches <= 0) throw failure('ENOSPC', path)
    this.spareWatches--
    const listeners = this.watchers.get(folder) ?? new Set()
    this.watchers.set(folder, listeners.add(onChange))
    return () => {
      if (listeners.delete(onChange)) this.spareWatches++
    }
  }

  /** A process's watches end with it. */
  dropWatches(): void {
    for (const listeners of this.watchers.values()) this.spareWatches += listeners.size
    this.watchers.clear()
    this.overflowing = false
  }

  /** Drops all events for a while, and then says so. */
  overflow(durationMs: number): void {
    this.overflowing = true
    this.clock().after(durationMs, () => {
      this.overflowing = false
      for (const listeners of this.watchers.values()) for (const listener of listeners) listener(undefined)
    })
  }

  /** Tells the watchers of a path's folder, a moment later. */
  private report(path: string): void {
    const listeners = this.overflowing ? undefined : this.watchers.get(this.find(parentOf(path))!)
    const name = path.slice(path.lastIndexOf('/') + 1)
    for (const listener of listeners ?? []) this.clock().after(0, () => listeners!.has(listener) && listener(name))
  }

  private flushNow(path: string): void {
    const inode = this.find(path)
    if (inode !== undefined) inode.flushed = inode.now
  }

  /** A real disk counts nanoseconds, so no two changes have the same time. */
  private timeMs(): number {
    return this.clock().wallMs() + (++this.changes % 1000) / 1000
  }

  private newInode(type: Inode['type'], mode: number): Inode {
    const atMs = this.timeMs()
    const state = { mode, mtimeMs: atMs, ctimeMs: atMs, content: NOTHING, names: new Map<string, Inode>() }
    return { number: ++this.inodes, type, now: state, flushed: state }
  }

  private add(path: string, type: Inode['type'], mode: number): Inode {
    if (this.find(path) !== undefined) throw failure('EEXIST', path)
    const inode = this.newInode(type, mode)
    this.link(path, inode)
    return inode
  }

  private link(path: string, inode: Inode | undefined): void {
    const folder = this.require(parentOf(path))
    if (folder.type !== 'folder') throw failure('ENOTDIR', path)
    const name = path.slice(path.lastIndexOf('/') + 1)
    const names = new Map(folder.now.names)
    if (inode === undefined) names.delete(name)
    else names.set(name, inode)
    this.change(folder, { names, mtimeMs: this.timeMs() })
    this.report(path)
  }

  private change(inode: Inode, changes: Partial<State>): void {
    inode.now = { ...inode.now, ...changes, ctimeMs: this.timeMs() }
  }

  private find(path: string): Inode | undefined {
    const names = path.split('/').filter((name) => name !== '')
    return names.reduce<Inode | undefined>((inode, name) => inode?.now.names.get(name), this.root)
  }

  private require(path: string): Inode {
    const inode = this.find(path)
    if (inode === undefined) throw failure('ENOENT', path)
    return inode
  }
}

function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/'))
}

function failure(code: string, path: string): Error {
  return Object.assign(new Error(`${code} at ${path}`), { code })
}
