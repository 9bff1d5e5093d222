import type { Hash } from 'node:crypto'
import {
  chmodSync,
  closeSync,
  fchmodSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { InvalidInputError } from '../../errors.ts'
import { checkLocalName } from '../tree-writer.ts'
import type { Remote } from './comparison.ts'
import {
  digestOf,
  foldersAbove,
  hashOfLink,
  isFolderKey,
  isPartialName,
  newHash,
  newPartialName,
  pathOf,
  sameStamp,
  stampOf,
  type Local,
} from './folder.ts'
import { PERMISSIONS } from './modes.ts'

interface Partial {
  key: string
  remote: Remote
  path: string
  /** Where it goes when it is whole. */
  place: string
  descriptor?: number | undefined
  hash: Hash
  bytes: number
}

/**
 * Changes a folder in place, one entry at a time. A file is written under a hidden name and renamed when it is whole.
 * It writes only in real folders that the scan found or that it has made, and replaces only what the scan saw.
 */
export class FolderWriter {
  readonly #root: string
  readonly #entries: Map<string, Local>
  readonly #partialName = newPartialName()
  readonly #beforeChangeIn: (folder: string) => void
  #partial: Partial | undefined
  #checkedParent: string | undefined

  /** It keeps `entries` up to date. */
  constructor(root: string, entries: Map<string, Local>, beforeChangeIn: (folder: string) => void) {
    this.#beforeChangeIn = beforeChangeIn
    this.#root = root
    this.#entries = entries
  }

  remove(key: string): void {
    const path = this.#placeToChange(key)
    if (isFolderKey(key)) rmdirSync(path)
    else {
      this.#checkUnchanged(key, path)
      unlinkSync(path)
    }
    this.#entries.delete(key)
    this.#checkedParent = undefined
  }

  /** It stays private and writable until `adjust`. */
  makeFolder(key: string): void {
    const path = this.#placeToChange(key)
    this.#checkUnchanged(key, path)
    mkdirSync(path, 0o700)
    this.#entries.set(key, stampOf(lstatSync(path)))
  }

  /** Gives a file or folder that is there its mode and time. */
  adjust(key: string, mode: number, mtimeMs: number): Local {
    const path = this.#placeOf(key)
    if (!isFolderKey(key)) this.#checkUnchanged(key, path)
    else if (!lstatSync(path).isDirectory()) throw new InvalidInputError('it is no longer a folder.')
    if (mode !== this.#entries.get(key)?.mode) chmodSync(path, mode)
    // A folder that is only implied has no time.
    if (mtimeMs !== 0 || !isFolderKey(key)) setTime(path, mtimeMs)
    return stampOf(lstatSync(path))
  }

  begin(key: string, remote: Remote): void {
    const place = this.#placeToChange(key)
    const path = dirname(place) + sep + this.#partialName
    this.#partial = { key, remote, path, place, hash: newHash(), bytes: 0 }
    if (remote.target === undefined) this.#partial.descriptor = openSync(path, 'wx', 0o600)
    else symlinkSync(remote.target, path)
  }

  append(piece: Uint8Array): void {
    const partial = this.#partial!
    partial.bytes += piece.length
    if (partial.descriptor === undefined || partial.bytes > partial.remote.size) throw wrongSize()
    writeFileSync(partial.descriptor, piece)
    partial.hash.update(piece)
  }

  /** Puts the file or link in its place. */
  finish(): { local: Local; hash: string } {
    const partial = this.#partial!
    const { key, remote, descriptor, place } = partial
    if (descriptor !== undefined) {
      if (partial.bytes !== remote.size) throw wrongSize()
      fchmodSync(descriptor, remote.mode & PERMISSIONS)
      partial.descriptor = undefined
      closeSync(descriptor)
    }
    setTime(partial.path, remote.mtimeMs)
    this.#checkUnchanged(key, place)
    renameSync(partial.path, place)
    this.#partial = undefined
    const hash = remote.target === undefined ? digestOf(partial.hash) : hashOfLink(remote.target)
    const local: Local = stampOf(lstatSync(place))
    if (remote.target !== undefined) local.target = remote.target
    this.#entries.set(key, local)
    return { local, hash }
  }

  /** Removes a file that was begun and not finished. */
  abandon(): void {
    const partial = this.#partial
    this.#partial = undefined
    if (partial?.descriptor !== undefined) closeSync(partial.descriptor)
    if (partial !== undefined) rmSync(partial.path, { force: true })
  }

  #placeToChange(key: string): string {
    const place = this.#placeOf(key)
    this.#beforeChangeIn(this.#checkedParent!)
    return place
  }

  #placeOf(key: string): string {
    const path = pathOf(key)
    const parent = path.slice(0, path.lastIndexOf('/') + 1)
    const name = path.slice(parent.length)
    checkLocalName(name)
    if (!isFolderKey(key) && isPartialName(name))
      throw new InvalidInputError('such names are kept for unfinished files.')
    if (parent !== this.#checkedParent) {
      for (const folder of foldersAbove(key)) {
        if (!this.#entries.has(folder) || !lstatSync(join(this.#root, pathOf(folder))).isDirectory())
          throw new InvalidInputError('a folder above it could not be made, or has been replaced.')
      }
      this.#checkedParent = parent
    }
    return join(this.#root, path)
  }

  #checkUnchanged(key: string, path: string): void {
    const [stats, scanned] = [lstatSync(path, { throwIfNoEntry: false }), this.#entries.get(key)]
    if (stats === undefined || (scanned !== undefined && sameStamp(scanned, stampOf(stats)))) return
    throw new InvalidInputError(
      scanned === undefined
        ? 'this file system takes it for another name in its folder, or it has just been made here.'
        : 'it has just been changed here.',
    )
  }
}

function setTime(path: string, mtimeMs: number): void {
  // Seconds are cut down to microseconds, so half of one keeps a whole millisecond whole. Only a Date can be before 1970.
  const time = mtimeMs < 0 ? new Date(mtimeMs) : (mtimeMs + 0.0005) / 1000
  lutimesSync(path, time, time)
}

function wrongSize(): Error {
  return new InvalidInputError('its content does not have the size that the volume gives for it.')
}
