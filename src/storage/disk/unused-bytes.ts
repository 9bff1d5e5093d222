/**
 * Zeroes the bytes of an index's pages that no row uses. SQLite leaves copies of a row there when it moves the row
 * between pages, even with `secure_delete`. The layout is at https://sqlite.org/fileformat2.html.
 *
 * No byte that is in use changes and the file does not grow, so this is safe in a power cut and on a full disk.
 */
import { closeSync, fstatSync, fsyncSync, openSync, readSync, writeSync } from 'node:fs'
import { DamageError, PAGE_BYTES } from './database.ts'
import { LINK_BYTES, localBytesOf, TABLE_LEAF, varint } from './page-scan.ts'

const INDEX_INTERIOR = 0x02
const TABLE_INTERIOR = 0x05
const INDEX_LEAF = 0x0a
/** Where a page's header has each of its fields. */
const AT = { firstFreeBlock: 1, cellCount: 3, cellsStart: 5, fragmentBytes: 7, lastChild: 8 }
/** The first page has the file's own header before that. */
const FILE_HEADER_BYTES = 100
/** A free block begins with the place of the next and its own size. No cell is smaller. */
const FREE_HEADER_BYTES = 4
const MOST_LOCAL_INDEX_BYTES = Math.floor(((PAGE_BYTES - 12) * 64) / 255) - 23
const ZEROS = Buffer.alloc(PAGE_BYTES)

type Range = [start: number, end: number]

interface Layout {
  unused: Range[]
  children: number[]
  /** The rest of each row that is too long for the page. */
  overflows: { first: number; lengthBytes: number }[]
}

/** Wipes the trees that begin at the pages `roots`. The index must be closed, and have no write-ahead log. */
export function wipeUnusedBytes(path: string, roots: number[]): void {
  const file = openSync(path, 'r+')
  try {
    const pages = fstatSync(file).size / PAGE_BYTES
    const page = Buffer.alloc(PAGE_BYTES)
    let visits = 0
    const load = (number: number): void => {
      if (number < 1 || number > pages || ++visits > pages) throw malformed()
      readSync(file, page, 0, PAGE_BYTES, (number - 1) * PAGE_BYTES)
    }
    const wipe = (number: number, [start, end]: Range): void => {
      if (page.compare(ZEROS, start, end, start, end) !== 0)
        writeSync(file, ZEROS, start, end - start, (number - 1) * PAGE_BYTES + start)
    }
    const waiting = [...roots]
    for (let number; (number = waiting.pop()) !== undefined;) {
      load(number)
      const { unused, children, overflows } = layoutOf(page, number === 1 ? FILE_HEADER_BYTES : 0)
      for (const range of unused) wipe(number, range)
      waiting.push(...children)
      for (let { first: last, lengthBytes } of overflows) {
        for (load(last); lengthBytes > PAGE_BYTES - LINK_BYTES; lengthBytes -= PAGE_BYTES - LINK_BYTES)
          load((last = page.readUInt32BE(0)))
        if (page.readUInt32BE(0) !== 0) throw malformed()
        wipe(last, [LINK_BYTES + lengthBytes, PAGE_BYTES])
      }
    }
    fsyncSync(file)
  } catch (error) {
    throw error instanceof RangeError ? malformed() : error
  } finally {
    closeSync(file)
  }
}

function layoutOf(page: Buffer, headerAt: number): Layout {
  const kind = page[headerAt]
  const interior = kind === INDEX_INTERIOR || kind === TABLE_INTERIOR
  if (!interior && kind !== INDEX_LEAF && kind !== TABLE_LEAF) throw malformed()
  const pointersAt = headerAt + AT.lastChild + (interior ? LINK_BYTES : 0)
  const pointersEnd = pointersAt + 2 * page.readUInt16BE(headerAt + AT.cellCount)
  const cellsStart = page.readUInt16BE(headerAt + AT.cellsStart)
  const layout: Layout = { unused: [[pointersEnd, cellsStart]], children: [], overflows: [] }
  if (interior) layout.children.push(page.readUInt32BE(headerAt + AT.lastChild))

  const taken: Range[] = []
  for (let pointer = pointersAt; pointer < pointersEnd; pointer += 2) {
    const start = page.readUInt16BE(pointer)
    if (interior) layout.children.push(page.readUInt32BE(start))
    let [totalBytes, end] = varint(page, start + (interior ? LINK_BYTES : 0))
    if (kind === TABLE_LEAF) end = varint(page, end)[1]
    // A table's interior cell has only a row's number, and none of its bytes.
    if (kind === TABLE_INTERIOR) totalBytes = 0
    const localBytes = localBytesOf(totalBytes, kind === TABLE_LEAF ? undefined : MOST_LOCAL_INDEX_BYTES)
    end += localBytes
    if (localBytes < totalBytes) {
      layout.overflows.push({ first: page.readUInt32BE(end), lengthBytes: totalBytes - localBytes })
      end += LINK_BYTES
    }
    taken.push([start, Math.max(end, start + FREE_HEADER_BYTES)])
  }
  for (let start = page.readUInt16BE(headerAt + AT.firstFreeBlock); start !== 0; start = page.readUInt16BE(start)) {
    const end = start + page.readUInt16BE(start + 2)
    if (end < start + FREE_HEADER_BYTES || taken.length > PAGE_BYTES) throw malformed()
    taken.push([start, end])
    layout.unused.push([start + FREE_HEADER_BYTES, end])
  }

  // On a damaged page, what seems unused could be a row. So every byte has to be accounted for, exactly once.
  let reached = cellsStart
  let fragmentBytes = 0
  for (const [start, end] of [...taken.sort(([a], [b]) => a - b), [PAGE_BYTES, PAGE_BYTES] as const]) {
    if (start < reached) throw malformed()
    fragmentBytes += start - reached
    reached = end
  }
  if (pointersEnd > cellsStart || fragmentBytes !== page[headerAt + AT.fragmentBytes]) throw malformed()
  return layout
}

function malformed(): DamageError {
  return new DamageError('some of its pages were malformed')
}
