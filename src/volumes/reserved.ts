// A volume's table has rows that are not files: its settings, the versions that it keeps of objects, and their notes.
// Their keys begin with the byte 255, which UTF-8 never has, so they sort after every path and no path can name one.

import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { LostPartError } from '../tables/chunks.ts'
import type { KeyRange, Tree } from '../tables/tree.ts'

const RESERVED = Uint8Array.of(0xff)

/** The keys of all files and folders. */
export const FILE_KEYS: KeyRange = { lt: RESERVED }

/** The second byte of a reserved key says what the row is. */
const AREAS = { parts: 'p', setting: 's', tags: 't', version: 'v', policy: 'z' } as const

export function reservedKey(area: keyof typeof AREAS, name = ''): Uint8Array {
  return concat([RESERVED, fromString(AREAS[area] + name)])
}

export function isReserved(key: Uint8Array): boolean {
  return key[0] === RESERVED[0]
}

/** The keys that begin with these bytes and go on in UTF-8. */
export function startingWith(start: Uint8Array): { gte: Uint8Array; lt: Uint8Array } {
  return { gte: start, lt: concat([start, RESERVED]) }
}

/** It reads no chunk, so a volume that has only files pays nothing for the look-ups that this saves. */
export function hasReserved({ top, gaps }: Tree): boolean {
  return (top !== undefined && isReserved(top.last)) || gaps.some(({ last }) => isReserved(last))
}

/** How many files, links and folders have rows. If a lost chunk hides where they end, all rows are counted. */
export async function entriesIn(rows: Tree): Promise<number> {
  let count = rows.top?.count ?? 0
  try {
    if (hasReserved(rows)) count = await rows.count(FILE_KEYS)
  } catch (error) {
    if (!(error instanceof LostPartError)) throw error
  }
  // The root has a row too.
  return Math.max(0, count - 1)
}
