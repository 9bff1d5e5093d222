import { sha256, toHex } from '../ring/hash.ts'
import type { Cell, Dot } from '../tables/chunks.ts'
import { itemIn, sameContent, type Item } from './item.ts'
import { isFolderKey, nameOf } from './path.ts'

const COPY = /^(.*) \(conflict \d{4}-\d\d-\d\d [\da-f]{6}\)(\.[^./]*)?$/s
/** The end of the year 9999. A writer's clock may say anything. */
const LAST_MS = 253_402_300_799_999

/** `report.txt` gives `report (conflict 2026-12-31 a1b2c3).txt`, after the commit that wrote the version. */
export function copyPath(path: string, { actor, counter, atMs }: Dot): string {
  const name = nameOf(path)
  const extension = name.lastIndexOf('.') > 0 ? name.slice(name.lastIndexOf('.')) : ''
  const day = new Date(Math.min(atMs, LAST_MS)).toISOString().slice(0, 10)
  const mark = toHex(sha256(actor, `${counter}`)).slice(0, 6)
  return `${path.slice(0, path.length - extension.length)} (conflict ${day} ${mark})${extension}`
}

/** The path that this one would be a conflict copy of. */
export function originalOf(path: string): string | undefined {
  const [, stem, extension = ''] = COPY.exec(path) ?? []
  return stem === undefined ? undefined : stem + extension
}

/** What a row shows. Its latest version has the row's own path, unless a folder has taken that. */
export function itemsOf(key: string, cells: Cell[], besideFolder = false): Item[] {
  if (isFolderKey(key)) return cells.slice(0, 1).map((cell) => itemIn(key, cell))
  const items: Item[] = []
  for (const cell of cells) {
    const item = itemIn(key, cell)
    if (items.some((other) => sameContent(item, other))) continue
    items.push(items.length === 0 && !besideFolder ? item : { ...item, path: copyPath(key, cell.dot) })
  }
  return items
}
