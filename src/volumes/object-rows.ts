import { compare } from 'uint8arrays/compare'
import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { textOf } from '../records/author.ts'
import type { Row } from '../tables/chunks.ts'
import type { Change } from '../tables/draft.ts'
import { keyRange } from '../tables/keys.ts'
import type { Tree } from '../tables/tree.ts'
import { itemsOf } from './conflicts.ts'
import { carryOf, keyOf, latestFirst, newItem, putOf, removalOf, type Item } from './item.ts'
import { LISTING_ROWS } from './limits.ts'
import type { ObjectListOptions } from './objects-api.ts'
import { isFolderKey } from './path.ts'

// A table's rows as objects, and the changes that put and remove them.

export function newObject(key: string, nowMs: number): Item {
  const item = isFolderKey(key) ? newItem('folder', key.slice(0, -1), nowMs) : newItem('file', key, nowMs)
  return { ...item, keyed: true }
}

/** A link reads as its target. */
export function asObject(item: Item): Item {
  return item.target === undefined ? item : { ...item, content: item.target, size: item.target.length }
}

export async function objectAt(tree: Tree, key: string): Promise<Item | undefined> {
  const row = await tree.get(fromString(key))
  return row && objectIn(tree, row)
}

/** Gives objects, and as text the prefixes that stand for several. */
export async function* objectsIn(
  tree: Tree,
  { prefix = '', after = '', delimiter = '' }: ObjectListOptions,
): AsyncGenerator<Item | string> {
  const range = keyRange({ prefix, gte: `${after}\0` })
  let gte = range.gte
  for (let limit = LISTING_ROWS.least, more = true; more; limit = Math.min(2 * limit, LISTING_ROWS.most)) {
    more = false
    for await (const row of tree.rows({ ...range, gte, limit })) {
      more = true
      gte = concat([row.key, Uint8Array.of(0)])
      const item = await objectIn(tree, row)
      if (item === undefined) continue
      const key = keyOf(item)
      const at = delimiter === '' ? -1 : key.indexOf(delimiter, prefix.length)
      if (at === -1) {
        yield item
        continue
      }
      const group = key.slice(0, at + delimiter.length)
      if (!after.startsWith(group)) yield group
      // A key that is not UTF-8 may have a text that comes before it.
      const past = keyRange({ prefix: group }).lt!
      if (compare(past, gte) > 0) gte = past
      limit = LISTING_ROWS.least / 2
      break
    }
  }
}

/** The changes that put an object at its key. If it replaces an item of the same type, it takes that item's mode. */
export async function place(tree: Tree, item: Item): Promise<{ placed: Item; copies: Change[]; put: Change }> {
  const [old, ...copies] = await versionsAt(tree, keyOf(item))
  const placed = old?.type === item.type ? { ...item, mode: old.mode } : item
  return { placed, copies: spared(copies), put: putOf(placed) }
}

export async function removals(tree: Tree, keys: string[]): Promise<Change[]> {
  const changes: Change[] = []
  const kept: Change[] = []
  /** For each folder, how many rows under it are being removed. This shows which folders will be left empty. */
  const losses = new Map<string, number>()
  function remove(key: string): void {
    changes.push(removalOf(key))
    for (const folder of foldersAbove(key)) losses.set(folder, (losses.get(folder) ?? 0) + 1)
  }

  for (const key of new Set(keys)) {
    if ((await objectAt(tree, key)) === undefined) continue
    const copies = spared((await versionsAt(tree, key)).slice(1))
    if (copies.length === 0) remove(key)
    else kept.push(removalOf(key), ...copies)
  }
  for (const folder of [...losses.keys()].sort((a, b) => b.length - a.length)) {
    const [row] = await versionsAt(tree, folder)
    if (row?.keyed === false && (await countUnder(tree, folder)) === losses.get(folder)! + 1) remove(folder)
  }
  return [...changes, ...kept]
}

/**
 * Saves conflict copies from a row that is about to be replaced or removed. Copies that were put as objects (`keyed`)
 * are dropped, because the last put wins. Copies that were written as files must not be lost, so each gets its own row.
 */
export function spared(copies: Item[]): Change[] {
  return copies.filter(({ keyed }) => !keyed).map(carryOf)
}

async function versionsAt(tree: Tree, key: string): Promise<Item[]> {
  return itemsOf(key, (await tree.get(fromString(key)))?.cells ?? [])
}

async function objectIn(tree: Tree, row: Row): Promise<Item | undefined> {
  const key = textOf(row.key)
  const item = latestFirst(key, row.cells)[0]!
  return item.type !== 'folder' || item.keyed || (await countUnder(tree, key)) === 1 ? item : undefined
}

function countUnder(tree: Tree, folder: string): Promise<number> {
  return tree.count(keyRange({ prefix: folder }))
}

function* foldersAbove(key: string): Generator<string> {
  for (let at = key.indexOf('/'); at !== -1 && at < key.length - 1; at = key.indexOf('/', at + 1))
    yield key.slice(0, at + 1)
}
