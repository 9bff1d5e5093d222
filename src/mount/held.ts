// Root may mount from a data folder that belongs to a service's user, who can swap any name in it for a link at any time.
import { closeSync, constants, fstatSync, mkdirSync, openSync } from 'node:fs'
import { join } from 'node:path'
import { InvalidInputError } from '../errors.ts'
import { hasCode } from '../system-errors.ts'

const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants

/** A folder that is open. `held` leads to it whatever becomes of `path`, which is for messages. */
export interface HeldFolder {
  path: string
  held: string
  fd: number
}

export function isRoot(): boolean {
  return process.geteuid?.() === 0
}

export function heldPath(fd: number): string {
  return `/proc/self/fd/${fd}`
}

/** For a path that the user has given, which may lead through links. */
export function holdFolder(path: string): HeldFolder {
  const fd = openSync(path, O_RDONLY | O_DIRECTORY)
  return { path, held: heldPath(fd), fd }
}

export function holdWithin(parent: HeldFolder, name: string, { create = false } = {}): HeldFolder {
  const [path, held] = [join(parent.path, name), join(parent.held, name)]
  try {
    if (create) mkdirSync(held, { mode: 0o700 })
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error
  }
  try {
    const fd = openSync(held, O_RDONLY | O_DIRECTORY | (isRoot() ? O_NOFOLLOW : 0))
    return { path, held: heldPath(fd), fd }
  } catch (error) {
    if (!hasCode(error, 'ELOOP', 'ENOTDIR')) throw error
    throw new InvalidInputError(`${path} has to be a folder, and for root not a link to one. Move it away.`)
  }
}

/** Opens a file that is in the folder itself, and gives its descriptor. */
export function openWithin(folder: HeldFolder, name: string, flags: number = O_RDONLY): number {
  const refusal = (): Error => new Error(`${JSON.stringify(name)} is not a plain file in ${folder.path}.`)
  if (name.includes('/')) throw refusal()
  let fd: number
  try {
    // Opening a named pipe would otherwise wait for good.
    fd = openSync(join(folder.held, name), flags | O_NOFOLLOW | O_NONBLOCK)
  } catch (error) {
    throw hasCode(error, 'ELOOP') ? refusal() : error
  }
  const stats = fstatSync(fd)
  if (stats.isFile() && (stats.nlink === 1 || !isRoot())) return fd
  closeSync(fd)
  throw refusal()
}

/** Lends a path that leads to that very file, for the calls that take no descriptor. */
export async function withFile<T>(folder: HeldFolder, name: string, use: (held: string) => Promise<T>): Promise<T> {
  const fd = openWithin(folder, name)
  try {
    return await use(heldPath(fd))
  } finally {
    closeSync(fd)
  }
}
