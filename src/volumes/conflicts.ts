// Concurrent writes to one path leave several versions in its row. The latest keeps the path, and each of the others is
// shown beside it as a conflict copy.

import { fromString } from 'uint8arrays/from-string'
import type { AuthorInfo } from '../access/api.ts'
import { conflictPath, NAME_BYTES } from '../files/path.ts'
import { textOf } from '../records/author.ts'
import { sha256, toHex } from '../ring/hash.ts'
import { signerOf } from '../tables/attestations.ts'
import type { Cell, Dot } from '../tables/chunks.ts'
import { dateOf, type Change } from '../tables/draft.ts'
import { carryOf, itemIn, latestFirst, sameContent, versionOf, type Item } from './item.ts'
import { COPY_MARK, isFolderKey, nameOf, parentOf } from './path.ts'

const COPY = new RegExp(`^(.*)${COPY_MARK.source}(\\.[^./]*)?$`, 's')

/** `report.txt` gives `report (conflict 2026-12-31 a1b2c3).txt`, after the version and the commit that wrote it. */
export function copyPath(item: Item, dot: Dot): string {
  const { actor, counter } = dot
  return conflictPath(item.path, dateOf(dot), toHex(sha256(actor, `${counter} ${versionOf(item)}`)))
}

/**
 * If `path` has the form of a conflict copy, the path of its original. A long name is cut to make room for the conflict
 * mark. If that may have happened, `start` is the part of the original's path that is certain.
 */
export function originalOf(path: string): { path: string; start: string | undefined } | undefined {
  const [, stem, extension = ''] = COPY.exec(path) ?? []
  if (stem === undefined) return undefined
  // A cut leaves out a whole character, of up to four bytes.
  return { path: stem + extension, start: fromString(nameOf(path)).length > NAME_BYTES - 4 ? stem : undefined }
}

/** Who wrote an item. Its signature is good for the path that it was written to, and for that path's conflict copies. */
export function authorOf({ rowKey, cell }: Item): AuthorInfo | undefined {
  if (cell === undefined || cell.rows !== undefined) return undefined
  const written = cell.writtenAs?.key
  return written === undefined || isCopyOf(rowKey!, textOf(written)) ? signerOf(cell) : undefined
}

/** Whether `copy` is a conflict copy of `path`, or of one of its copies. */
function isCopyOf(copy: string, path: string): boolean {
  const original = fromString(nameOf(copy)).length > NAME_BYTES ? undefined : originalOf(copy)
  if (original === undefined || parentOf(copy) !== parentOf(path)) return false
  if (original.path === path || (original.start !== undefined && path.startsWith(original.start))) return true
  return isCopyOf(original.path, path)
}

/** What a row shows. Its latest version has the row's own path, unless a folder has taken that. */
export function itemsOf(key: string, cells: Cell[], besideFolder = false): Item[] {
  if (isFolderKey(key)) return latestFirst(key, cells).slice(0, 1)
  const items: Item[] = []
  for (const item of latestFirst(key, cells)) {
    if (items.some((other) => sameContent(item, other))) continue
    items.push(items.length === 0 && !besideFolder ? item : { ...item, path: copyPath(item, item.dot!) })
  }
  return items
}

/**
 * The changes that give each conflict copy among a row's items a row of its own. The copies are marked as moved, and
 * the version that keeps the path is not rewritten. A version that counted as a new write would survive a deletion or
 * an edit that another device makes at the same time.
 */
export function separation(key: string, cells: Cell[], items: Item[]): Change[] {
  const row = fromString(key)
  const cellsOf = (item: Item): Cell[] => cells.filter((cell) => sameContent(item, itemIn(key, cell)))
  const copies = items
    .filter(({ path }) => path !== key)
    .map((item) => ({ ...carryOf(item), movedFrom: { key: row, dots: cellsOf(item).map(({ dot }) => dot) } }))
  return [{ key: row, kept: items.filter(({ path }) => path === key).flatMap(cellsOf) }, ...copies]
}
