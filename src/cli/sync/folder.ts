import { createHash, randomBytes, type Hash } from 'node:crypto'
import { lstatSync, realpathSync, statSync, type Stats } from 'node:fs'
import { basename, dirname, join, resolve, sep } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { InvalidInputError, NotFoundError, TooLargeError } from '../../errors.ts'
import { namesToStore, quote } from '../../files/path.ts'
import { describeFailure } from '../failure.ts'
import { ENTRIES_PER_TURN, entriesUnder } from '../read-tree.ts'
import { STAGE_PREFIX } from '../tree-writer.ts'
import type { Stamp } from './seen.ts'

/** A push or pull holds up to 1 KiB for each entry, and Node's heap may be as small as 2 GiB. */
const MAX_ENTRIES = 2_000_000

export interface Local extends Stamp {
  /** Only a link has one. */
  target?: string | undefined
  /** Only a folder on which another file system is mounted has one: the identity of that. */
  mount?: string | undefined
}

/** A folder on disk. Its entries are known by key: the path, with a `/` after that of a folder. */
export interface Scan {
  entries: Map<string, Local>
  /** Paths that cannot be read or stored, and why. Whatever is at or under one is left alone, on both sides. */
  faults: Map<string, string>
  /** Files that an interrupted pull has left. */
  partials: string[]
}

export function newPartialName(): string {
  return STAGE_PREFIX + randomBytes(8).toString('hex')
}

/** Whether a file's name is one that `newPartialName` gives. Any other is the user's. */
export function isPartialName(name: string): boolean {
  return name.startsWith(STAGE_PREFIX) && /^[\da-f]{16}$/.test(name.slice(STAGE_PREFIX.length))
}

/**
 * Tells a folder from others that have been at its path. An inode's number is used again, so its time of birth goes
 * with it. A device's number may change at a restart, so it serves only where that time is not kept.
 */
export function identityOf(path: string): string {
  const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false })
  return stats === undefined ? '' : `${stats.ino} ${stats.birthtimeNs || stats.dev}`
}

export function isFolderKey(key: string): boolean {
  return key.endsWith('/')
}

export function pathOf(key: string): string {
  return isFolderKey(key) ? key.slice(0, -1) : key
}

/** The keys of the folders above an entry, from the top down. */
export function* foldersAbove(key: string): Generator<string> {
  for (let at = key.indexOf('/'); at !== -1 && at < key.length - 1; at = key.indexOf('/', at + 1))
    yield key.slice(0, at + 1)
}

export function stampOf({ size, mode, mtimeMs, ctimeMs }: Stamp): Stamp {
  return { size, mode: mode & 0o7777, mtimeMs, ctimeMs }
}

export function sameStamp(a: Stamp, b: Stamp): boolean {
  return a.size === b.size && a.mode === b.mode && a.mtimeMs === b.mtimeMs && a.ctimeMs === b.ctimeMs
}

export function newHash(): Hash {
  return createHash('sha256')
}

/** 128 bits tell a file from its own earlier versions. */
export function digestOf(hash: Hash): string {
  return hash.digest().toString('base64url', 0, 16)
}

export function hashOfLink(target: string): string {
  return `>${digestOf(newHash().update(target))}`
}

export function checkCount(entries: number): void {
  if (entries > MAX_ENTRIES)
    throw new TooLargeError(`A push or pull takes up to ${MAX_ENTRIES} entries. Split them over several volumes.`)
}

/** The folder's real path. One that is pulled into need not be there yet. */
export function rootOf(given: string, dataDir: string, mustExist: boolean): string {
  const stats = statSync(given, { throwIfNoEntry: false })
  if (stats === undefined && mustExist) throw new NotFoundError(`There is no folder ${quote(given)}.`)
  if (stats?.isDirectory() === false) throw new InvalidInputError(`${quote(given)} is not a folder.`)
  const root = realPathOf(given)
  if (`${root}${sep}`.startsWith(`${realPathOf(dataDir)}${sep}`))
    throw new InvalidInputError(`${quote(given)} is in the node's data folder, which holds its keys. Choose another.`)
  return root
}

function realPathOf(path: string): string {
  if (statSync(path, { throwIfNoEntry: false }) !== undefined) return realpathSync.native(path)
  return join(realPathOf(dirname(resolve(path))), basename(resolve(path)))
}

export async function scanFolder(
  root: string,
  { dataDir, signal, onProgress }: { dataDir: string; signal: AbortSignal; onProgress: (entries: number) => void },
): Promise<Scan> {
  const scan: Scan = { entries: new Map(), faults: new Map(), partials: [] }
  if (lstatSync(root, { throwIfNoEntry: false }) === undefined) return scan
  const dataFolder = realPathOf(dataDir)
  let stats: Stats
  const entries = entriesUnder(root, {
    admits({ header: { type, path }, diskPath }) {
      if (type !== 'folder' && isPartialName(basename(diskPath))) {
        scan.partials.push(diskPath)
        return false
      }
      if (diskPath === dataFolder)
        throw new InvalidInputError(
          `${quote(diskPath)} is the node's data folder, and holds its keys. It is left alone.`,
        )
      namesToStore(path)
      stats = lstatSync(diskPath)
      return true
    },
    onFault(path, error) {
      if (path === '') throw error
      scan.entries.delete(`${path}/`)
      scan.faults.set(path, describeFailure(error))
    },
  })
  const devices = new Map<string, number>()
  for (const { header, diskPath } of entries) {
    if (header.type === 'folder') devices.set(diskPath, stats!.dev)
    if (header.path === '') continue
    const local: Local = stampOf(stats!)
    if (header.type === 'symlink') local.target = header.target
    if (header.type === 'folder' && stats!.dev !== devices.get(dirname(diskPath))) local.mount = identityOf(diskPath)
    scan.entries.set(header.type === 'folder' ? `${header.path}/` : header.path, local)
    if (scan.entries.size % ENTRIES_PER_TURN !== 0) continue
    checkCount(scan.entries.size)
    onProgress(scan.entries.size)
    await setImmediate(undefined, { signal })
  }
  return scan
}
