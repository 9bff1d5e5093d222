import { closeSync, openSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'

const PAGE_BYTES = 4096
/** It belongs to no table, and only writes use it. */
export const POINTER_MAP_PAGE = 2

export function indexOf(dataDir) {
  return join(dataDir, 'store', 'index.db')
}

/** The number of one page of each kind in the index of a stopped node, by names such as `contents leaf`. */
export function pagesByKind(dataDir) {
  const index = new DatabaseSync(indexOf(dataDir))
  const rows = index.prepare('SELECT name, pagetype, pageno, path FROM dbstat ORDER BY name, path').all()
  index.close()
  const pages = new Map([['pointer map', POINTER_MAP_PAGE]])
  rows.forEach(({ name, pagetype, pageno, path }, at) => {
    // SQLite follows a chain of overflow pages by their first bytes, so it notices nothing wrong with the last.
    const last = pagetype === 'overflow' && !rows[at + 1]?.path.startsWith(`${path.split('+')[0]}+`)
    const kind = [name, ...(last ? ['last'] : []), pagetype].join(' ')
    if (!pages.has(kind)) pages.set(kind, pageno)
  })
  return pages
}

/** All of a table's pages of one type, in the order of their rows. */
export function pagesOf(dataDir, table, type) {
  const index = new DatabaseSync(indexOf(dataDir))
  const rows = index.prepare('SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path').all(table, type)
  index.close()
  return rows.map(({ pageno }) => pageno)
}

export function zeroPage(dataDir, page) {
  const file = openSync(indexOf(dataDir), 'r+')
  writeSync(file, Buffer.alloc(PAGE_BYTES), 0, PAGE_BYTES, (page - 1) * PAGE_BYTES)
  closeSync(file)
}
