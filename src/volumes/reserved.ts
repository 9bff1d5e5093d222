// A volume's table has rows that are not files: its settings, and the versions that it keeps of objects. Their keys begin
// with the byte 255, which UTF-8 never has, so they sort after every path and no path can name one.

import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import type { KeyRange } from '../tables/tree.ts'

const RESERVED = Uint8Array.of(0xff)

/** The keys of all files and folders. */
export const FILE_KEYS: KeyRange = { lt: RESERVED }

/** The second byte of a reserved key says what the row is. */
export const AREAS = { setting: 's', version: 'v', policy: 'z' } as const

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
