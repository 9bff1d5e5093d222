import { InvalidInputError, messageOf } from '../errors.ts'
import { namesToStore, quote } from '../files/path.ts'
import type { Progress, SyncParts } from './api.ts'
import { checkCount, diskPathOf, failureTo, isPartialName, stampOf, type LocalEntry } from './entries.ts'
import { Yielder } from './yielder.ts'

/** A folder on disk. */
export interface Scan {
  /** By key, each folder before what is in it. */
  entries: Map<string, LocalEntry>
  /** Paths that cannot be read or stored, and why. Whatever is at or under one is left alone, on both sides. */
  faults: Map<string, string>
  /** Files that an interrupted pull has left. */
  partials: string[]
}

export async function scanFolder(parts: SyncParts, root: string, progress: Progress): Promise<Scan> {
  const { fs, dataDir } = parts
  const scan: Scan = { entries: new Map(), faults: new Map(), partials: [] }
  const yielder = new Yielder(parts)

  /** Adds one entry. For a folder, it gives what is needed to go into it. */
  function look(path: string, name: string | Uint8Array, parentDevice: number): Folder | undefined {
    const diskPath = diskPathOf(root, path)
    if (typeof name !== 'string') throw notUtf8(diskPath, 'its name')
    const entry = reading(diskPath, () => fs.stat(diskPath))
    if (entry === undefined) throw failureTo('read', diskPath, 'it has just been moved or removed')
    const { type, device } = entry
    if (type !== 'file' && type !== 'folder' && type !== 'symlink')
      throw cannotStore(
        diskPath,
        `it is a ${type}, and only files, folders and links can be stored. Move it out of the folder.`,
      )
    if (type !== 'folder' && isPartialName(name)) return void scan.partials.push(diskPath)
    if (diskPath === dataDir)
      throw new InvalidInputError(`${quote(diskPath)} is the node's data folder, and holds its keys. It is left alone.`)
    namesToStore(path)

    const local: LocalEntry = stampOf(entry)
    if (type === 'symlink') {
      const target = reading(diskPath, () => fs.readLink(diskPath))
      if (typeof target !== 'string') throw notUtf8(diskPath, 'the target of this link')
      local.target = target
    }
    if (type !== 'folder') return void scan.entries.set(path, local)
    if (device !== parentDevice) local.mount = fs.identityOf(diskPath)
    const names = reading(diskPath, () => fs.list(diskPath))
    scan.entries.set(`${path}/`, local)
    return { key: `${path}/`, names, device }
  }

  async function visit({ key, names, device }: Folder): Promise<void> {
    for (const name of names) {
      const path = key + (typeof name === 'string' ? name : new TextDecoder().decode(name))
      let inner: Folder | undefined
      try {
        inner = look(path, name, device)
      } catch (error) {
        scan.faults.set(path, messageOf(error))
      }
      checkCount(scan.entries.size)
      if (inner !== undefined) await visit(inner)
      if (!yielder.isDue) continue
      progress({ done: scan.entries.size })
      await yielder.yieldNow()
    }
  }

  const top = reading(root, () => fs.stat(root))
  if (top !== undefined) await visit({ key: '', names: reading(root, () => fs.list(root)), device: top.device })
  return scan
}

interface Folder {
  key: string
  names: (string | Uint8Array)[]
  device: number
}

function reading<Result>(diskPath: string, read: () => Result): Result {
  try {
    return read()
  } catch (error) {
    throw failureTo('read', diskPath, error)
  }
}

function notUtf8(diskPath: string, what: string): Error {
  return cannotStore(diskPath, `${what} is not valid UTF-8. Change it, or add a tar archive of the folder.`)
}

function cannotStore(diskPath: string, why: string): Error {
  return new InvalidInputError(`Cannot store ${quote(diskPath)}: ${why}`)
}
