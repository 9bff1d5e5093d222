import { closeSync, constants, fsync, openSync, realpathSync } from 'node:fs'
import { dirname } from 'node:path'
import { promisify } from 'node:util'
import { explained, hasCode } from '../system-errors.ts'

/** Flushes that wait together share a commit of the file system's journal. Each holds a file open. */
const FLUSHES_AT_ONCE = 32

/** Windows flushes only what is open for writing. Elsewhere, a link is not followed and a pipe is not waited for. */
const FLAGS =
  process.platform === 'win32' ? constants.O_RDWR : constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK

/** It has gone, has become a link, or may not be opened, as a folder on Windows. No program could flush it. */
const CANNOT_OPEN = ['ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES', 'EPERM', 'EISDIR', 'EROFS', 'EBUSY']
/** Read-only file systems, and some network and FUSE ones, have no such call. */
const CANNOT_FLUSH = ['EINVAL', 'ENOTSUP', 'ENOSYS', 'EROFS', 'EPERM']

const flushDescriptor = promisify(fsync)

/** Makes the content of these files, and the names in these folders, survive a power cut. */
export async function flushAll(paths: string[]): Promise<void> {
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
