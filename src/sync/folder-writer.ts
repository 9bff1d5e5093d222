import { InvalidInputError } from '../errors.ts'
import type { FileSystem, OpenFile, Stamp, SyncParts } from './api.ts'
import {
  ContentHash,
  diskPathOf,
  foldersAbove,
  hashOfLink,
  isFolderKey,
  isPartialName,
  newPartialName,
  parentOf,
  pathOf,
  sameStamp,
  stampAt,
  stampOf,
  type LocalEntry,
  PERMISSIONS,
} from './entries.ts'
import type { RemoteEntry } from './entries.ts'

/** A file has to be opened again to be flushed, which takes one of these, depending on the system. */
const OWNER_READS_AND_WRITES = 0o600
/** What another user wrote into an unfinished file would pass for the volume's content. */
const OTHERS_WRITE = 0o022

/** A file or link that is whole, and still has its hidden name. */
export interface Staged {
  key: string
  remote: RemoteEntry
  path: string
  hash: string
  /** Its stamp when it was known to have that hash. */
  stamp: Stamp
}

interface UnfinishedFile extends Omit<Staged, 'hash' | 'stamp'> {
  file?: OpenFile | undefined
  hash: ContentHash
  bytes: number
}

/**
 * Changes a folder in place. A file is written under a hidden name, and gets its own only when it is whole and flushed.
 * It writes only in real folders that the scan found or that it has made, and replaces only what the scan saw.
 */
export class FolderWriter {
  private readonly fs: FileSystem
  /** The paths of hidden files that have not been put in place. */
  private readonly hidden = new Set<string>()
  private partial: UnfinishedFile | undefined
  private checkedParent: string | undefined

  /** It keeps `entries` up to date. */
  constructor(
    private readonly parts: Pick<SyncParts, 'fs' | 'clock'>,
    private readonly root: string,
    private readonly entries: Map<string, LocalEntry>,
    private readonly hooks: { beforeChangeIn(folder: string): void; isInUse(key: string): boolean },
  ) {
    this.fs = parts.fs
  }

  remove(key: string): void {
    const path = this.placeToChange(key)
    if (isFolderKey(key)) this.fs.removeFolder(path)
    else {
      this.checkUnchanged(key, path)
      this.fs.removeFile(path)
    }
    this.entries.delete(key)
    this.checkedParent = undefined
  }

  /** It stays private and writable until `adjust`. */
  makeFolder(key: string): void {
    const path = this.placeToChange(key)
    this.checkUnchanged(key, path)
    this.fs.makeFolder(path, 0o700)
    this.entries.set(key, stampAt(this.fs, path))
  }

  /** Gives a file or folder that is there its mode and time. */
  adjust(key: string, mode: number, mtimeMs: number): LocalEntry {
    const path = this.placeOf(key)
    if (!isFolderKey(key)) this.checkUnchanged(key, path)
    else if (this.fs.stat(path)?.type !== 'folder') throw new InvalidInputError('it is no longer a folder.')
    if (mode !== this.entries.get(key)?.mode) this.fs.setMode(path, mode)
    // A folder that is only implied has no time.
    if (mtimeMs !== 0 || !isFolderKey(key)) this.fs.setTime(path, mtimeMs)
    // Setting a file's time would hide an edit made just before, so the next run compares its content.
    return isFolderKey(key) ? stampAt(this.fs, path) : inDoubt(stampAt(this.fs, path))
  }

  /**
   * Takes a file that is to be removed, and that has the content which `key` is to get, and gives it a hidden name in
   * `folder`. It can then be put in place like one that was fetched.
   */
  setAside(from: string, folder: string, { key, remote, hash }: Omit<Staged, 'path' | 'stamp'>): Staged {
    const source = this.placeToChange(from)
    const name = newPartialName(this.parts.clock)
    // The key of a folder, since a file may not have such a name.
    const path = this.placeToChange(`${folder}${name}/`)
    this.checkUnchanged(from, source)
    const stamp = stampOf(this.entries.get(from)!)
    this.fs.rename(source, path)
    this.hidden.add(path)
    this.entries.delete(from)
    return { key, remote, path, hash, stamp }
  }

  /** Throws unless a file could be given this name now. */
  checkPlace(key: string): void {
    this.checkUnchanged(key, this.placeToChange(key))
  }

  begin(key: string, remote: RemoteEntry): void {
    this.placeToChange(key)
    const path = diskPathOf(this.root, parentOf(key) + newPartialName(this.parts.clock))
    let file: OpenFile | undefined
    if (remote.target === undefined) file = this.fs.open(path, 'create', modeWhileHidden(remote) & ~OTHERS_WRITE)
    else this.fs.makeLink(path, remote.target)
    this.hidden.add(path)
    this.partial = { key, remote, path, file, hash: new ContentHash(), bytes: 0 }
  }

  append(piece: Uint8Array): void {
    const partial = this.partial!
    partial.bytes += piece.length
    if (partial.file === undefined || partial.bytes > partial.remote.size) throw wrongSize()
    partial.file.write(piece)
    partial.hash.update(piece)
  }

  /** Ends the file or link that was begun. */
  finish(): Staged {
    const partial = this.partial!
    const { key, remote, path, file } = partial
    if (file !== undefined) {
      if (partial.bytes !== remote.size) throw wrongSize()
      partial.file = undefined
      file.close()
    }
    this.fs.setTime(path, remote.mtimeMs)
    let stamp = stampAt(this.fs, path)
    if (file !== undefined && stamp.mode !== modeWhileHidden(remote)) {
      this.fs.setMode(path, modeWhileHidden(remote))
      stamp = stampAt(this.fs, path)
    }
    this.partial = undefined
    const hash = remote.target === undefined ? partial.hash.digest() : hashOfLink(remote.target)
    return { key, remote, path, hash, stamp }
  }

  /** A file system may record a rename long before the content, so this has to come before `place`. */
  async flush(batch: Staged[]): Promise<void> {
    await this.fs.flush(batch.filter(({ remote }) => remote.target === undefined).map(({ path }) => path))
    // The wait was long enough for a folder to be replaced.
    this.checkedParent = undefined
  }

  /** Gives a file or link its name. `flushed` is false if its mode could only be set after the flush. */
  place({ key, remote, path, stamp }: Staged): { local: LocalEntry; flushed: boolean } {
    const place = this.placeOf(key)
    const flushed = remote.target !== undefined || (remote.mode & OWNER_READS_AND_WRITES) === OWNER_READS_AND_WRITES
    if (!flushed) this.fs.setMode(path, remote.mode & PERMISSIONS)
    const staged = flushed ? stamp : { ...stamp, mode: stampAt(this.fs, path).mode }
    this.checkUnchanged(key, place)
    this.fs.rename(path, place)
    this.hidden.delete(path)
    // A rename moves the time of change, so the stamp has to be taken again. But from the rename on anyone can edit the
    // file, and the stamp of such an edit must not be recorded as that of the volume's version.
    const placed = stampAt(this.fs, place)
    const local: LocalEntry = sameStamp(inDoubt(staged), inDoubt(placed)) ? placed : inDoubt(staged)
    if (remote.target !== undefined) local.target = remote.target
    this.entries.set(key, local)
    return { local, flushed }
  }

  /** Removes a file that was begun and not finished. */
  abandon(): void {
    const partial = this.partial
    this.partial = undefined
    partial?.file?.close()
    if (partial !== undefined) this.discard(partial.path)
  }

  /** Removes all that has not been put in place. */
  cleanUp(): void {
    this.abandon()
    for (const path of this.hidden) this.discard(path)
  }

  private discard(path: string): void {
    this.hidden.delete(path)
    if (this.fs.stat(path) !== undefined) this.fs.removeFile(path)
  }

  private placeToChange(key: string): string {
    const place = this.placeOf(key)
    this.hooks.beforeChangeIn(parentOf(key))
    return place
  }

  private placeOf(key: string): string {
    const parent = parentOf(key)
    const name = pathOf(key).slice(parent.length)
    this.fs.checkName?.(name)
    if (!isFolderKey(key) && isPartialName(name))
      throw new InvalidInputError('such names are kept for unfinished files.')
    if (parent !== this.checkedParent) {
      for (const folder of foldersAbove(key)) {
        if (!this.entries.has(folder) || this.fs.stat(diskPathOf(this.root, folder))?.type !== 'folder')
          throw new InvalidInputError('a folder above it could not be made, or has been replaced.')
      }
      this.checkedParent = parent
    }
    return diskPathOf(this.root, key)
  }

  private checkUnchanged(key: string, path: string): void {
    const isInUse = this.entries.has(key) && !isFolderKey(key) && this.hooks.isInUse(key)
    if (isInUse) throw new InvalidInputError('a program has just opened it here.')
    const [found, scanned] = [this.fs.stat(path), this.entries.get(key)]
    if (found === undefined || (scanned !== undefined && sameStamp(scanned, stampOf(found)))) return
    throw new InvalidInputError(
      scanned === undefined
        ? 'this file system takes it for another name in its folder, or it has just been made here.'
        : 'it has just been changed here.',
    )
  }
}

function modeWhileHidden({ mode }: RemoteEntry): number {
  return (mode & PERMISSIONS) | OWNER_READS_AND_WRITES
}

/** No file has this time of change, so one that is recorded with it is compared by its content. */
function inDoubt(stamp: Stamp): Stamp {
  return { ...stamp, ctimeMs: 0 }
}

function wrongSize(): Error {
  return new InvalidInputError('its content does not have the size that the volume gives for it.')
}
