import { closeSync, constants, fchownSync, fstatSync, openSync, readdirSync, realpathSync, statSync } from 'node:fs'
import { dirname, join, resolve, sep } from 'node:path'

export const VERSION_FILE = 'ringstore.version'

interface Owner {
  uid: number
  gid: number
  /** The real path of the data folder. Nothing outside it is ever given away. */
  root: string
}

/**
 * If root runs a command in another user's data folder, the files that it creates are closed to that user, whose node
 * would then fail. So call this on whatever is created there. It gives the path, everything under it and the folders
 * above it to the data folder's user. For anyone but root it does nothing.
 */
export function keepOwner(dataDir: string, path: string): void {
  const owner = process.geteuid?.() === 0 ? ownerOf(dataDir) : undefined
  if (owner === undefined) return
  give(path, owner, true)
  for (let above = dirname(resolve(path)); above.startsWith(resolve(dataDir) + sep); above = dirname(above))
    give(above, owner, false)
}

/** The folder itself may be root's and open to a group, so the version file is the better sign of who uses it. */
function ownerOf(dataDir: string): Owner | undefined {
  const found = [join(dataDir, VERSION_FILE), dataDir]
    .map((path) => statSync(path, { throwIfNoEntry: false }))
    .find((stats) => stats !== undefined && stats.uid !== 0)
  return found && { uid: found.uid, gid: found.gid, root: realpathSync(dataDir) }
}

function give(path: string, owner: Owner, withContents: boolean): void {
  let descriptor: number | undefined
  try {
    // The user can put links in the folder. Root must not follow one, and hand over a file of the system.
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK)
    const opened = realpathSync(process.platform === 'linux' ? `/proc/self/fd/${descriptor}` : path)
    if (!opened.startsWith(owner.root + sep)) return
    const stats = fstatSync(descriptor)
    if (stats.uid === 0 && (stats.isDirectory() || stats.nlink === 1)) fchownSync(descriptor, owner.uid, owner.gid)
    if (withContents && stats.isDirectory()) for (const name of readdirSync(path)) give(join(path, name), owner, true)
  } catch {
    // It is a link, or has gone, or is on a file system that has no owners.
  } finally {
    if (descriptor !== undefined) closeSync(descriptor)
  }
}
