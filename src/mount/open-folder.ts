// Root may mount from a data folder that belongs to a service's user. That user can swap any name in it for a link at
// any time, and so steer root's reads and writes to other files. So each folder is opened once, and is reached through
// its descriptor from then on.
import { closeSync, constants, fstatSync, mkdirSync, openSync } from 'node:fs'
import { join } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { hasCode } from '../system-errors.ts'

const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants

/** A folder that is open. `fdPath` leads to it whatever becomes of `path`, which is only for messages. */
export interface OpenFolder {
  path: string
  fdPath: string
  fd: number
}

export function isRoot(): boolean {
  return process.geteuid?.() === 0
}

export function pathOfFd(fd: number): string {
  return `/proc/self/fd/${fd}`
}

/** For a path that the user has given, which may lead through links. */
export function openFolder(path: string): OpenFolder {
  const fd = openSync(path, O_RDONLY | O_DIRECTORY)
  return { path, fdPath: pathOfFd(fd), fd }
}

export function openSubfolder(parent: OpenFolder, name: string, { create = false } = {}): OpenFolder {
  const [path, fdPath] = [join(parent.path, name), join(parent.fdPath, name)]
  try {
    if (create) mkdirSync(fdPath, { mode: 0o700 })
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error
  }
  try {
    const fd = openSync(fdPath, O_RDONLY | O_DIRECTORY | (isRoot() ? O_NOFOLLOW : 0))
    return { path, fdPath: pathOfFd(fd), fd }
  } catch (error) {
    if (!hasCode(error, 'ELOOP', 'ENOTDIR')) throw error
    throw new InvalidInputError(`${path} has to be a folder, and for root not a link to one. Move it away.`)
  }
}

/** Opens a file that is in the folder itself, and gives its descriptor. */
export function openWithin(folder: OpenFolder, name: string, flags: number = O_RDONLY): number {
  const refusal = (): Error => new Error(`${JSON.stringify(name)} is not a plain file in ${folder.path}.`)
  if (name.includes('/')) throw refusal()
  let fd: number
  try {
    // Opening a named pipe would otherwise wait for good.
    fd = openSync(join(folder.fdPath, name), flags | O_NOFOLLOW | O_NONBLOCK)
  } catch (error) {
    throw hasCode(error, 'ELOOP') ? refusal() : error
  }
  const stats = fstatSync(fd)
  if (stats.isFile() && (stats.nlink === 1 || !isRoot())) return fd
  closeSync(fd)
  throw refusal()
}

/** Gives `use` a path that leads to the very file that was checked, for the calls that take no descriptor. */
export async function withFile<T>(folder: OpenFolder, name: string, use: (fdPath: string) => Promise<T>): Promise<T> {
  const fd = openWithin(folder, name)
  try {
    return await use(pathOfFd(fd))
  } finally {
    closeSync(fd)
  }
}
