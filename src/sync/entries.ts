// A folder's entries are known by key: the path, with a `/` after that of a folder.
import { createHash, hash, type Hash } from 'node:crypto'
import { messageOf, TooLargeError } from '../errors.ts'
import { quote } from '../files/path.ts'
import type { Clock } from '../time/clock.ts'
import type { DiskEntry, FileSystem, Stamp, ListedEntry } from './api.ts'
import { MAX_ENTRIES } from './limits.ts'

/** How the name of anything that is still being written begins. */
export const STAGE_PREFIX = '.ringstore-partial-'

export interface LocalEntry extends Stamp {
  /** Only a link has one. */
  target?: string | undefined
  /** Only a folder on which another file system is mounted has one: the identity of that. */
  mount?: string | undefined
}

/** An entry as the volume lists it. */
export type RemoteEntry = Omit<ListedEntry, 'path' | 'type'>

/** A volume's other writers do not get to make a program here run as its owner. */
export const PERMISSIONS = 0o777

export function randomHex(clock: Clock, digits: number): string {
  let hex = ''
  while (hex.length < digits)
    hex += Math.floor(clock.random() * 2 ** 16)
      .toString(16)
      .padStart(4, '0')
  return hex.slice(0, digits)
}

export function newPartialName(clock: Clock): string {
  return STAGE_PREFIX + randomHex(clock, 16)
}

/** Whether a file's name is one that `newPartialName` gives. Any other is the user's. */
export function isPartialName(name: string): boolean {
  return name.startsWith(STAGE_PREFIX) && /^[\da-f]{16}$/.test(name.slice(STAGE_PREFIX.length))
}

export function isFolderKey(key: string): boolean {
  return key.endsWith('/')
}

export function pathOf(key: string): string {
  return isFolderKey(key) ? key.slice(0, -1) : key
}

/** The key of the folder that an entry is in. The root's is empty. */
export function parentOf(key: string): string {
  return key.slice(0, pathOf(key).lastIndexOf('/') + 1)
}

/** The keys of the folders above an entry, from the top down. */
export function* foldersAbove(key: string): Generator<string> {
  for (let at = key.indexOf('/'); at !== -1 && at < key.length - 1; at = key.indexOf('/', at + 1))
    yield key.slice(0, at + 1)
}

export function diskPathOf(root: string, key: string): string {
  return key === '' ? root : `${root.replace(/\/$/, '')}/${pathOf(key)}`
}

/** Makes a folder and those above it, so that they survive a power cut. */
export async function makeFolders(fs: FileSystem, path: string, mode: number): Promise<void> {
  if (fs.stat(path) !== undefined) return
  const parent = path.slice(0, path.lastIndexOf('/')) || '/'
  if (parent !== path) await makeFolders(fs, parent, mode)
  try {
    fs.makeFolder(path, mode)
  } catch (error) {
    // Another push or pull may just have made it.
    if (fs.stat(path)?.type !== 'folder') throw failureTo('write', path, error)
  }
  await fs.flush([parent])
}

/** Says what was being done when the disk failed. */
export function failureTo(verb: 'read' | 'write', diskPath: string, cause: unknown): Error {
  return new Error(`Cannot ${verb} ${quote(diskPath)}: ${messageOf(cause).replace(/\.$/, '')}.`, { cause })
}

export function stampOf({ size, mode, mtimeMs, ctimeMs }: Stamp): Stamp {
  return { size, mode: mode & 0o7777, mtimeMs, ctimeMs }
}

/** The stamp of something that has to be there. */
export function stampAt(fs: FileSystem, diskPath: string): Stamp {
  const entry = fs.stat(diskPath)
  if (entry === undefined) throw new Error('it has just been removed here.')
  return stampOf(entry)
}

/** For a look ahead of the scan, which reports any failure. A folder above the path may be a file, or closed to this user. */
export function statIfReachable(fs: FileSystem, diskPath: string): DiskEntry | undefined {
  try {
    return fs.stat(diskPath)
  } catch {
    return undefined
  }
}

export function sameStamp(a: Stamp, b: Stamp): boolean {
  return a.size === b.size && a.mode === b.mode && a.mtimeMs === b.mtimeMs && a.ctimeMs === b.ctimeMs
}

/** The hash of a file's content. It keeps the pieces that it is given, so they must not change. */
export class ContentHash {
  /** Most files come in one piece, and hashing that in one call is much cheaper than making a hash object. */
  private only: Uint8Array | undefined
  private running: Hash | undefined

  update(piece: Uint8Array): void {
    if (this.only === undefined && this.running === undefined) return void (this.only = piece)
    this.running ??= createHash('sha256').update(this.only!)
    this.running.update(piece)
    this.only = undefined
  }

  /** 128 bits tell a file from its own earlier versions. */
  digest(): string {
    return shortDigest(this.running?.digest() ?? hash('sha256', this.only ?? '', 'buffer'))
  }
}

function shortDigest(digest: Buffer): string {
  return digest.toString('base64url', 0, 16)
}

/** A short name that stands for a text, and is safe as a file's name. */
export function idOf(text: string): string {
  return hash('sha256', text).slice(0, 32)
}

export function hashOfLink(target: string): string {
  return `>${shortDigest(hash('sha256', target, 'buffer'))}`
}

export function checkCount(entries: number): void {
  if (entries > MAX_ENTRIES)
    throw new TooLargeError(`A push or pull takes up to ${MAX_ENTRIES} entries. Split them over several volumes.`)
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

export function samePermissions(a: number, b: number): boolean {
  return (a & PERMISSIONS) === (b & PERMISSIONS)
}
