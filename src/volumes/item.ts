import { compare } from 'uint8arrays/compare'
import { equals } from 'uint8arrays/equals'
import { fromString } from 'uint8arrays/from-string'
import type { AuthorInfo } from '../access/api.ts'
import { decoding } from '../access/signatures.ts'
import { quote } from '../files/path.ts'
import { textOf } from '../records/author.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Cell, Dot, Link } from '../tables/chunks.ts'
import type { Change } from '../tables/draft.ts'
import type { EntryOptions, EntryOrigin, VolumeEntry, VolumeStats, VolumeVersion } from './api.ts'
import { DEFAULT_MODES } from './limits.ts'
import { NO_METADATA } from './metadata.ts'
import { cleanPath, folderKey, fsError, isFolderKey, nameOf, type Doing } from './path.ts'
import { Entry } from './pb/volumes.ts'

export const NOTHING = new Uint8Array(0)

/** A file, link or folder, with all that it takes to write its row. */
export interface Item extends Entry {
  path: string
  type: VolumeEntry['type']
  /** The CID of its content, unless that is in the row. */
  file?: Uint8Array | undefined
  /** The pin that the content has just been stored under. */
  pin?: string | undefined
  /** The key of the row that the item was read from. For a conflict copy, that differs from `path`. */
  rowKey?: string
  /** The commit that wrote the item. */
  dot?: Dot
  /** The version that the item was read from. */
  cell?: Cell
  /** For a version that is no longer in its file's row, the key of the reserved row that it was read from. */
  keptAt?: Uint8Array
}

export function newItem(type: Item['type'], path: string, nowMs: number, { mode, mtimeMs }: EntryOptions = {}): Item {
  const empty = {
    size: 0,
    content: NOTHING,
    metadata: NO_METADATA,
    keyed: false,
    stamp: '',
    isNull: false,
    deleted: false,
  }
  return { type, path, mode: mode ?? DEFAULT_MODES[type], mtimeMs: mtimeMs ?? Math.floor(nowMs), ...empty }
}

/** A mode may come straight from `stat` of `node:fs`, with the type in its upper bits. */
export function checkedOptions({ mode, mtimeMs }: EntryOptions, doing: Doing): EntryOptions {
  if (mode !== undefined && !(Number.isInteger(mode) && mode >= 0))
    throw fsError('EINVAL', doing, 'a mode is a whole number such as 0o644')
  if (mtimeMs !== undefined && (typeof mtimeMs !== 'number' || Number.isNaN(new Date(mtimeMs).getTime())))
    throw fsError('EINVAL', doing, 'the time is not a valid one')
  return { mode: mode === undefined ? undefined : mode & 0o7777, mtimeMs }
}

export function itemIn(key: string, cell: Cell): Item {
  const { value, file, dot } = cell
  const entry = decoding(`The entry of ${quote(key)}`, () => Entry.decode(value))
  if (isFolderKey(key)) return { ...entry, type: 'folder', path: key.slice(0, -1), file, rowKey: key, dot, cell }
  return { ...entry, type: entry.target === undefined ? 'file' : 'symlink', path: key, file, rowKey: key, dot, cell }
}

export function isStamp(text: unknown): boolean {
  return typeof text === 'string' && /^[\da-f]{26}$/.test(text)
}

/** Orders the versions of one key. It is empty for one that was written before versioning began. */
export function stampOf({ stamp }: Item): string {
  return isStamp(stamp) ? stamp : ''
}

/**
 * A row's cells as items. Cells are in the order of their commits. But an old version that has just become current again
 * must not displace a put that was made at the same time, so stamps count first.
 */
export function latestFirst(key: string, cells: Cell[]): Item[] {
  const items = cells.map((cell) => itemIn(key, cell))
  return items.sort((a, b) => Number(stampOf(a) < stampOf(b)) - Number(stampOf(a) > stampOf(b)))
}

export function keyOf({ type, path, keyed }: Item): string {
  // The object "/" has an empty path too, and must not be taken for the root.
  if (type === 'folder' && keyed) return `${path}/`
  return type === 'folder' ? folderKey(path) : path
}

export function putOf(item: Item): Change {
  return { key: fromString(keyOf(item)), value: Entry.encode(item), file: item.file, pin: item.pin }
}

/** Writes a version that was read, and has not been changed, so that it keeps its author. */
export function carryOf(item: Item): Change {
  const { rowKey, cell } = item
  if (cell === undefined) return putOf(item)
  return {
    key: fromString(keyOf(item)),
    value: cell.value,
    file: cell.file,
    copyOf: { key: fromString(rowKey!), cell },
  }
}

export function removalOf(key: string): Change {
  return { key: fromString(key) }
}

export function sameContent(a: Item, b: Item): boolean {
  return (['content', 'file', 'target'] as const).every((field) => equals(a[field] ?? NOTHING, b[field] ?? NOTHING))
}

/** A sync asks for a row's version when it lists the row and again when it reads it, and the hash covers the content. */
const knownVersions = new WeakMap<Cell, string>()

/** An item's version. The path and the commit are left out of the hash, so a rename or a restore keeps it. */
export function versionOf({ type, mode, mtimeMs, content, file, target }: Item): string {
  return toHex(sha256(`${type} ${mode} ${mtimeMs} ${file !== undefined}\n`, target ?? file ?? content).subarray(0, 12))
}

/** The same for an item that is as it was read. */
function versionAsRead(item: Item): string {
  const { cell } = item
  if (cell === undefined) return versionOf(item)
  if (!knownVersions.has(cell)) knownVersions.set(cell, versionOf(item))
  return knownVersions.get(cell)!
}

export function isVersion(text: unknown): boolean {
  return typeof text === 'string' && /^[\da-f]{24}$/.test(text)
}

export function checkedVersion(field: string, given: VolumeVersion | undefined, doing: Doing): VolumeVersion {
  if (typeof given?.path !== 'string' || !isVersion(given.version))
    throw fsError('EINVAL', doing, `"${field}" is { path, version }, with a version that stat or walk has given`)
  return { path: cleanPath(doing, given.path), version: given.version }
}

/** The part of an item's origin that needs no checkpoint. `gaps` are those of the rows that it was read from. */
export function marksOf({ resent, dot, rowKey = '' }: Item, gaps: Link[]): EntryOrigin {
  const spans = ({ key, last }: Link): boolean =>
    compare(key, fromString(rowKey)) <= 0 && compare(fromString(rowKey), last) <= 0
  return {
    // A rename or a restore copies the mark, and is a new write all the same.
    ...(resent !== undefined && resent.atMs === dot?.atMs && { resends: resent.version }),
    ...(gaps.some(spans) && { amongLost: true }),
  }
}

/** For an item that is as it was read. */
export function entryOf(item: Item): VolumeEntry {
  const { path, type, size, mode, mtimeMs, target, metadata } = item
  return {
    path,
    type,
    // An object whose key ends in a slash may have content.
    size: type === 'file' ? size : 0,
    mode,
    mtimeMs,
    ...(target && { target: textOf(target) }),
    version: versionAsRead(item),
    ...(metadata.size > 0 && { metadata: Object.fromEntries(metadata) }),
  }
}

export function statsOf(item: Item, author: AuthorInfo | undefined): VolumeStats {
  const { type } = item
  return {
    ...entryOf(item),
    name: nameOf(item.path),
    mtime: new Date(item.mtimeMs),
    ...(author && { author }),
    isFile: () => type === 'file',
    isDirectory: () => type === 'folder',
    isSymbolicLink: () => type === 'symlink',
  }
}
