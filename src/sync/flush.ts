import { execFile } from 'node:child_process'
import { closeSync, constants, fsync, openSync, realpathSync, statfsSync, statSync } from 'node:fs'
import { release } from 'node:os'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import { explained, hasCode } from '../system-errors.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import { mountsUnder } from './disk-watch.ts'

/** Flushes that wait together share a commit of the file system's journal. Each holds a file open. */
const FLUSHES_AT_ONCE = 32

/** Windows flushes only what is open for writing. Elsewhere, a link is not followed and a pipe is not waited for. */
const FLAGS =
  process.platform === 'win32' ? constants.O_RDWR : constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK

/** It has gone, has become a link, or may not be opened, as a folder on Windows. No program could flush it. */
const CANNOT_OPEN = ['ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES', 'EPERM', 'EISDIR', 'EROFS', 'EBUSY']
/** Read-only file systems, and some network and FUSE ones, have no such call. */
const CANNOT_FLUSH = ['EINVAL', 'ENOTSUP', 'ENOSYS', 'EROFS', 'EPERM']

/** From this many paths on, flushing their whole file system is cheaper than flushing each. */
const MANY_PATHS = 256
/** What `statfs` calls ext4, XFS and Btrfs. On these, Linux's `syncfs` makes every file durable. */
const FLUSHED_WHOLE = new Set([0xef53, 0x58465342, 0x9123683e])

/** Linux before 5.17 does not report every write that has failed to `syncfs`. */
let mayFlushWhole = process.platform === 'linux' && release().localeCompare('5.17', 'en', { numeric: true }) >= 0
/** A failed write is reported to one caller only, who may not be its writer. So they take turns, and one failure ends it. */
const wholeFlushes = new KeyedQueue()

const run = promisify(execFile)
const flushDescriptor = promisify(fsync)

/** Makes the content of these files, and the names in these folders, survive a power cut. */
export async function flushAll(paths: string[]): Promise<void> {
  if (paths.length >= MANY_PATHS && (await wholeFlushes.run('', () => flushFileSystemsOf(paths)))) return
  const waiting = paths.values()
  async function work(): Promise<void> {
    for (const path of waiting) {
      await flushOne(path).catch((error: unknown) => {
        throw explained(error, `Cannot write ${JSON.stringify(path)}`)
      })
    }
  }
  await Promise.all(Array.from({ length: Math.min(paths.length, FLUSHES_AT_ONCE) }, work))
}

/** The real paths of a folder and of those above it, as far as `top`. */
export function foldersUpTo(folder: string, top: string): string[] {
  const above = folder.length <= top.length ? [] : foldersUpTo(dirname(folder), top)
  return [realpathSync(folder), ...above]
}

/** Says whether that worked. If not, flushing each path finds out which is at fault. */
async function flushFileSystemsOf(paths: string[]): Promise<boolean> {
  if (!mayFlushWhole) return false
  try {
    const mounts = mountsUnder('/')
    const folders = new Set(paths.map((path) => (mounts.has(path) ? path : dirname(path))))
    const byDevice = new Map(Array.from(folders, (folder) => [statSync(folder).dev, folder]))
    if (![...byDevice.values()].every((folder) => FLUSHED_WHOLE.has(statfsSync(folder).type))) return false
    await run('sync', ['-f', '--', ...byDevice.values()]).catch(() => (mayFlushWhole = false))
    return mayFlushWhole
  } catch {
    return false
  }
}

async function flushOne(path: string): Promise<void> {
  let descriptor: number
  try {
    descriptor = openSync(path, FLAGS)
  } catch (error) {
    if (hasCode(error, ...CANNOT_OPEN)) return
    throw error
  }
  try {
    await flushDescriptor(descriptor)
  } catch (error) {
    if (!hasCode(error, ...CANNOT_FLUSH)) throw error
  } finally {
    closeSync(descriptor)
  }
}
