import { isUtf8 } from 'node:buffer'
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
  statSync,
  type Dirent,
  type Stats,
} from 'node:fs'
import { sep } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { InvalidInputError } from '../errors.ts'
import { namesToStore, quote } from '../files/path.ts'
import { explained } from '../system-errors.ts'
import { READ_BYTES } from './limits.ts'
import type { AddHeader } from './tree-headers.ts'

// The calls here are synchronous because this process has nothing else to do, and for small files
// they are several times as fast as a trip through the thread pool.

interface Found {
  header: AddHeader
  diskPath: string
}

interface Walk {
  /** An entry that is not admitted is passed over, with all that is in it. */
  admits?(found: Found): boolean
  /** Hears of an entry that cannot be read or stored. The walk goes on without it. */
  onFault?(path: string, error: unknown): void
}

/** How many entries are looked at between chances for Ctrl-C to be noticed. */
const ENTRIES_PER_TURN = 500

/** Sizes up a tree, and finds what cannot be stored before any of it has been sent. */
export async function surveyTree(
  root: string,
  { dataDir, signal, onProgress }: { dataDir: string; signal: AbortSignal; onProgress: (entries: number) => void },
): Promise<{ bytes: number }> {
  const dataFolder = statSync(dataDir, { bigint: true })
  let bytes = 0
  let entries = 0
  for (const { header, diskPath } of entriesUnder(root)) {
    namesToStore(header.path)
    const stats = reading(diskPath, () => lstatSync(diskPath, { bigint: true }))
    if (stats.ino === dataFolder.ino && stats.dev === dataFolder.dev) {
      throw new InvalidInputError(
        `${quote(diskPath)} is the node's data folder, and holds its keys. Add a path that does not include it.`,
      )
    }
    if (header.type === 'file') bytes += Number(stats.size)
    if (++entries % ENTRIES_PER_TURN === 0) {
      onProgress(entries)
      await setImmediate(undefined, { signal })
    }
  }
  return { bytes }
}

/** Each entry's header, and after a file's header its content. */
export function* readTree(root: string, onNote: (message: string) => void): Generator<AddHeader | Uint8Array> {
  for (const { header, diskPath } of entriesUnder(root)) {
    yield header
    if (header.type !== 'file') continue
    yield* contentOf(diskPath, () =>
      onNote(`warning: ${quote(diskPath)} changed while it was being read, so its copy may mix old and new content.`),
    )
  }
}

/** Each folder comes before what is in it. By default the first fault ends the walk. */
export function entriesUnder(root: string, walk: Walk = {}): Generator<Found> {
  return visit(
    root,
    '',
    reading(root, () => lstatSync(root)),
    walk,
  )
}

function* visit(diskPath: string, path: string, kind: Stats | Dirent<Buffer>, walk: Walk): Generator<Found> {
  let children: Dirent<Buffer>[] = []
  try {
    if ('name' in kind && !isUtf8(kind.name)) throw notUtf8(diskPath, 'its name')
    const found = { diskPath, header: headerOf(diskPath, path, kind) }
    if (walk.admits?.(found) === false) return
    yield found
    if (kind.isDirectory())
      children = reading(diskPath, () => readdirSync(diskPath, { withFileTypes: true, encoding: 'buffer' }))
  } catch (error) {
    if (walk.onFault === undefined) throw error
    walk.onFault(path, error)
  }
  for (const child of children) {
    const name = child.name.toString()
    // Not `join`, which would resolve a ".." in the root without regard to links.
    const childPath = diskPath.endsWith(sep) ? diskPath + name : diskPath + sep + name
    yield* visit(childPath, path === '' ? name : `${path}/${name}`, child, walk)
  }
}

function headerOf(diskPath: string, path: string, kind: Stats | Dirent<Buffer>): AddHeader {
  if (kind.isFile()) return { type: 'file', path }
  if (kind.isDirectory()) return { type: 'folder', path }
  if (kind.isSymbolicLink()) {
    const target = reading(diskPath, () => readlinkSync(diskPath, 'buffer'))
    if (!isUtf8(target)) throw notUtf8(diskPath, 'the target of this link')
    return { type: 'symlink', path, target: target.toString() }
  }
  const what = kind.isFIFO() ? 'a named pipe' : kind.isSocket() ? 'a socket' : 'a device'
  const advice = path === '' ? 'To store what it gives, pipe that to "ringstore add -".' : 'Move it out of the folder.'
  throw new InvalidInputError(
    `Cannot store ${quote(diskPath)}: it is ${what}, and only files, folders and links can be stored. ${advice}`,
  )
}

/** `onChanged` hears, after the last piece, if the file was written to meanwhile. */
export function* contentOf(diskPath: string, onChanged: () => void, start = 0): Generator<Uint8Array> {
  // If the file has been swapped for a link or a pipe since it was listed, neither follow the one nor wait on the other.
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK
  const file = reading(diskPath, () => openSync(diskPath, flags))
  try {
    const before = fstatSync(file)
    if (!before.isFile())
      throw new InvalidInputError(`${quote(diskPath)} stopped being a file while it was being read.`)
    // The size only guides the buffers. Files under /proc, for one, claim to be empty.
    for (let left = before.size - start; ;) {
      const buffer = Buffer.allocUnsafe(left < 0 ? READ_BYTES : Math.min(left || 1, READ_BYTES))
      const length = reading(diskPath, () =>
        readSync(file, buffer, { position: start > 0 ? before.size - left : null }),
      )
      if (length === 0) break
      left -= length
      yield buffer.subarray(0, length)
    }
    if (fstatSync(file).mtimeMs !== before.mtimeMs) onChanged()
  } finally {
    closeSync(file)
  }
}

function reading<Result>(diskPath: string, read: () => Result): Result {
  try {
    return read()
  } catch (error) {
    throw explained(error, `Cannot read ${quote(diskPath)}`)
  }
}

function notUtf8(diskPath: string, what: string): InvalidInputError {
  return new InvalidInputError(
    `Cannot store ${quote(diskPath)}: ${what} is not valid UTF-8. Change it, or add a tar archive of the folder.`,
  )
}
