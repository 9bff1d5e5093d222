// Reads the versions of an object. The current one is the file's own row, and each of the others has a reserved row.
// Concurrent writes leave several in the file's row, until the next write to it. See "Versions" in protocols/volumes.md.

import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { InvalidInputError } from '../errors.ts'
import { quote } from '../files/path.ts'
import { textOf } from '../records/author.ts'
import type { Cell } from '../tables/chunks.ts'
import { dateOf, type Change } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { isStamp, latestFirst, stampOf, type Item } from './item.ts'
import { objectAt } from './object-rows.ts'
import type { Versioning } from './objects-api.ts'
import { hasReserved, reservedKey } from './reserved.ts'

/** The id of a version that was written while versioning was not enabled. A key has at most one. */
export const NULL_ID = 'null'
export const VERSIONING_KEY = reservedKey('policy', 'versioning')

export async function versioningIn(tree: Tree): Promise<Versioning | undefined> {
  const cell = hasReserved(tree) ? (await tree.get(VERSIONING_KEY))?.cells[0] : undefined
  return cell && (textOf(cell.value) === 'suspended' ? 'suspended' : 'enabled')
}

export function idOf(item: Item): string {
  return item.isNull ? NULL_ID : stampOf(item) || NULL_ID
}

/** When a version was made. Its `mtimeMs` does not tell, as a push or a restore brings along an earlier one. */
export function madeAtMs(item: Item): number {
  const writtenAtMs = dateOf(item.cell?.writtenAs?.dot ?? item.dot!)
  const stamp = stampOf(item)
  if (stamp === '') return item.keyed ? item.mtimeMs : writtenAtMs
  // A change of mode writes the row again. And a commit with a wrong date can push later stamps into the future.
  return Math.min(Number.parseInt(stamp.slice(0, 12), 16), writtenAtMs)
}

export function checkVersionId(id: string): void {
  if (id !== NULL_ID && !isStamp(id))
    throw new InvalidInputError(
      `${quote(String(id))} is not the id of a version. A listing of versions gives their ids.`,
    )
}

/** The key of a kept version's row. Stamps are inverted, so that the newest version of a key comes first. */
export function keptKey(key: string, id: string): Uint8Array {
  const place = id === NULL_ID ? id : id.replace(/./g, (digit) => (15 - Number.parseInt(digit, 16)).toString(16))
  return reservedKey('version', `${key}\0${place}`)
}

/**
 * The change that gives a version a reserved row, as it leaves the file's row. It is marked as a move, so the version
 * stays deleted if another node deletes it at the same time.
 */
export function keeping(key: string, item: Item): Change {
  const [from, cell] = [fromString(key), item.cell!]
  const { value, file, dot } = cell
  return {
    key: keptKey(key, idOf(item)),
    value,
    file,
    copyOf: { key: from, cell },
    movedFrom: { key: from, dots: [dot] },
  }
}

/** The versions among a row's cells, each once, and the newest first. */
export function versionsIn(key: string, cells: Cell[] = []): Item[] {
  return distinct(latestFirst(key, cells))
}

/** The versions in the file's own row. The first is the current one. */
export async function currentVersions(tree: Tree, key: string): Promise<Item[]> {
  const items = versionsIn(key, (await tree.get(fromString(key)))?.cells)
  // A plain folder is an object only while it is empty.
  return items[0]?.type === 'folder' && (await objectAt(tree, key)) === undefined ? [] : items
}

export async function versionAt(tree: Tree, key: string, id: string): Promise<Item | undefined> {
  return (await currentVersions(tree, key)).find((item) => idOf(item) === id) ?? keptVersion(tree, key, id)
}

/** The current version, or with none the newest that is kept, which is a delete marker. */
export async function latestAt(tree: Tree, key: string): Promise<Item | undefined> {
  const [current] = await currentVersions(tree, key)
  if (current !== undefined || !hasReserved(tree)) return current
  for await (const item of versionsOf(tree, key)) return item
  return undefined
}

/** A key's versions and delete markers, the newest first. With `olderThan`, a stamp, it reads none of the others. */
export async function* versionsOf(tree: Tree, key: string, olderThan?: string): AsyncGenerator<Item> {
  if (olderThan === '') return
  // These few are not stored in the order of their stamps, and are merged into those that are.
  const keptNull = await keptVersion(tree, key, NULL_ID)
  const others = distinct([...(await currentVersions(tree, key)), ...(keptNull ? [keptNull] : [])])
  const ids = new Set(others.map(idOf))
  const waiting = others
    .filter((item) => olderThan === undefined || stampOf(item) < olderThan)
    .sort((a, b) => Number(stampOf(a) < stampOf(b)) - Number(stampOf(a) > stampOf(b)))
  const gte = olderThan === undefined ? keptKey(key, '') : concat([keptKey(key, olderThan), Uint8Array.of(0)])
  for await (const row of hasReserved(tree) ? tree.rows({ gte, lt: keptKey(key, NULL_ID) }) : []) {
    const item = { ...latestFirst(key, row.cells)[0]!, keptAt: row.key }
    while (waiting.length > 0 && stampOf(waiting[0]!) > stampOf(item)) yield waiting.shift()!
    if (!ids.has(idOf(item))) yield item
  }
  yield* waiting
}

/** The object's key in the key of a kept version's row. */
export function keyInKept(rowKey: Uint8Array): Uint8Array {
  const end = rowKey.indexOf(0)
  return rowKey.subarray(2, end === -1 ? undefined : end)
}

async function keptVersion(tree: Tree, key: string, id: string): Promise<Item | undefined> {
  const row = hasReserved(tree) ? await tree.get(keptKey(key, id)) : undefined
  return row && { ...latestFirst(key, row.cells)[0]!, keptAt: row.key }
}

function distinct(items: Item[]): Item[] {
  return items.filter((item, index) => items.findIndex((other) => idOf(other) === idOf(item)) === index)
}
