import { closeSync, fsyncSync, openSync } from 'node:fs'
import { mkdir, open, stat } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { codeOf, QuotaExceededError } from '../../errors.ts'

/** Writes a file that only its owner can read, and flushes its contents. Its name still needs `syncFolder`. */
export async function writeFlushed(path: string, bytes: Uint8Array): Promise<void> {
  const file = await open(path, 'w', 0o600)
  try {
    // `writeFile` would cut the bytes into pieces of 512 KiB, each with its own trip to the thread pool.
    for (let done = 0; done < bytes.length;) done += (await file.write(bytes, done)).bytesWritten
    await file.datasync()
  } finally {
    await file.close()
  }
}

/** Makes the names in a folder survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  // Windows cannot flush a folder, and NTFS journals names by itself.
  if (process.platform === 'win32') return
  const folder = await open(path, 'r')
  try {
    await folder.sync()
  } catch (error) {
    ignoreUnsupported(error)
  } finally {
    await folder.close()
  }
}

/** `syncFolder` for a thread that may block. */
export function syncFolderNow(path: string): void {
  if (process.platform === 'win32') return
  const folder = openSync(path, 'r')
  try {
    fsyncSync(folder)
  } catch (error) {
    ignoreUnsupported(error)
  } finally {
    closeSync(folder)
  }
}

/** Some network and FUSE file systems cannot flush a folder. */
function ignoreUnsupported(error: unknown): void {
  if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error
}

/** Creates a folder and any missing parents, for their owner only, so that they survive a power cut. */
export async function makeFolder(path: string): Promise<void> {
  const parent = dirname(resolve(path))
  // Node's recursive `mkdir` never returns where a parent exists but takes no children, as under /proc.
  if (parent !== resolve(path)) await stat(parent).catch(() => makeFolder(parent))
  try {
    await mkdir(path, { mode: 0o700 })
  } catch (error) {
    if ((await stat(path).catch(() => undefined))?.isDirectory()) return
    throw error
  }
  await syncFolder(parent)
}

export function isFullDisk(error: unknown): boolean {
  return codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT'
}

export function fullDiskError(path: string): QuotaExceededError {
  return new QuotaExceededError(`The disk that holds ${path} is full. Free some space on it, and try again.`)
}
