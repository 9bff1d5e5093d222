import { isUtf8 } from 'node:buffer'
import * as fs from 'node:fs'
import { basename, dirname, join, resolve, sep } from 'node:path'
import { InvalidInputError, NotFoundError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { keepOwner } from '../storage/data-folder.ts'
import { systemReason } from '../system-errors.ts'
import type { DiskEntry, FileSystem } from './api.ts'
import { mountsUnder, openForWriting, watchFolder, WATCHES_DEEPLY } from './disk-watch.ts'
import { flushAll } from './flush.ts'
import { contentOf } from './read-tree.ts'
import { sparseWriter } from './sparse.ts'
import { checkLocalName } from './tree-writer.ts'

/** This machine's disks, for push and pull. The calls are synchronous, which is several times as fast for small files. */
export const disk: FileSystem = {
  stat: plain((path) => {
    const stats = fs.lstatSync(path, { throwIfNoEntry: false })
    if (stats === undefined) return undefined
    const { size, mode, mtimeMs, ctimeMs, dev } = stats
    return { type: typeOf(stats), size, mode, mtimeMs, ctimeMs, device: dev }
  }),
  // An inode's number is used again, so its time of birth goes with it. A device's number may change at a restart, so
  // it serves only where that time is not kept.
  identityOf: plain((path) => {
    const { ino, birthtimeNs, dev } = fs.lstatSync(path, { bigint: true })
    return `${ino} ${birthtimeNs || dev}`
  }),
  // The device tells a folder from its snapshots, which have the same inode and time of birth.
  lastingIdentityOf: plain((path) => {
    const { ino, birthtimeNs, dev } = fs.lstatSync(path, { bigint: true })
    return birthtimeNs > 0 ? `${dev} ${ino} ${birthtimeNs}` : undefined
  }),
  list: plain((path) => fs.readdirSync(path, 'buffer').map(textIfUtf8)),
  readLink: plain((path) => textIfUtf8(fs.readlinkSync(path, 'buffer'))),
  *read(path, start) {
    try {
      yield* contentOf(path, () => {}, start)
    } catch (error) {
      throw withPlainMessage((error as Error).cause ?? error)
    }
  },
  open: plain((path, how, mode = 0o600) => {
    const descriptor = fs.openSync(path, how === 'create' ? 'wx' : 'a', mode)
    return {
      write: plain(
        how === 'create' ? sparseWriter(descriptor) : (bytes: Uint8Array) => fs.writeFileSync(descriptor, bytes),
      ),
      close: plain(() => fs.closeSync(descriptor)),
    }
  }),
  makeFolder: plain((path, mode) => fs.mkdirSync(path, mode)),
  makeLink: plain((path, target) => fs.symlinkSync(target, path)),
  rename: plain((from, to) => fs.renameSync(from, to)),
  removeFile: plain((path) => fs.unlinkSync(path)),
  removeFolder: plain((path) => fs.rmdirSync(path)),
  setMode: plain((path, mode) => fs.chmodSync(path, mode)),
  setTime: plain((path, mtimeMs) => {
    // Seconds are cut down to microseconds, so half of one keeps a whole millisecond whole. Only a Date can be before 1970.
    const time = mtimeMs < 0 ? new Date(mtimeMs) : (mtimeMs + 0.0005) / 1000
    fs.lutimesSync(path, time, time)
  }),
  flush: flushAll,
  checkName: checkLocalName,
  watch: plain(watchFolder),
  watchesDeeply: WATCHES_DEEPLY,
  mountsUnder,
  openForWriting,
}

/** The folder's real path. One that is pulled into need not be there yet. */
export function rootOf(given: string, dataDir: string, mustExist: boolean): string {
  const stats = fs.statSync(given, { throwIfNoEntry: false })
  if (stats === undefined && mustExist) throw new NotFoundError(`There is no folder ${quote(given)}.`)
  if (stats?.isDirectory() === false) throw new InvalidInputError(`${quote(given)} is not a folder.`)
  const root = realPathOf(given)
  if (`${root}/`.startsWith(`${realPathOf(dataDir)}/`))
    throw new InvalidInputError(`${quote(given)} is in the node's data folder, which holds its keys. Choose another.`)
  return root
}

/** With `/` between names, on every system. */
export function realPathOf(path: string): string {
  const real =
    fs.statSync(path, { throwIfNoEntry: false }) === undefined
      ? join(realPathOf(dirname(resolve(path))), basename(resolve(path)))
      : fs.realpathSync.native(path)
  return real.replaceAll(sep, '/')
}

function typeOf(stats: fs.Stats): DiskEntry['type'] {
  if (stats.isFile()) return 'file'
  if (stats.isDirectory()) return 'folder'
  if (stats.isSymbolicLink()) return 'symlink'
  return stats.isFIFO() ? 'named pipe' : stats.isSocket() ? 'socket' : 'device'
}

function textIfUtf8(bytes: Buffer): string | Uint8Array {
  return isUtf8(bytes) ? bytes.toString() : bytes
}

function plain<Given extends unknown[], Result>(call: (...given: Given) => Result): (...given: Given) => Result {
  return (...given) => {
    try {
      return call(...given)
    } catch (error) {
      throw withPlainMessage(error)
    }
  }
}

/** Leaves only the reason in a system error's message, as the caller says what was being done, and to what. */
function withPlainMessage(error: unknown): unknown {
  return error instanceof Error ? Object.assign(error, { message: systemReason(error) }) : error
}

/** What root makes in the data folder has to belong to the node's user, who could otherwise never push again. */
export function diskKeepingOwnerOf(dataDir: string): FileSystem {
  function handOver(path: string): void {
    if (path.startsWith(`${dataDir}/`)) keepOwner(dataDir, path)
  }
  return {
    ...disk,
    makeFolder(path, mode) {
      disk.makeFolder(path, mode)
      handOver(path)
    },
    open(path, how, mode) {
      const file = disk.open(path, how, mode)
      handOver(path)
      return file
    },
  }
}
