// Lists the versions of many keys. It steps through the files' rows and the reserved rows side by side, by look-ups, so
// a page costs what is on it, wherever it starts and whatever it skips.

import { compare } from 'uint8arrays/compare'
import { concat } from 'uint8arrays/concat'
import { fromString } from 'uint8arrays/from-string'
import { textOf } from '../records/author.ts'
import type { KeyRange, Tree } from '../tables/tree.ts'
import { stampOf, type Item } from './item.ts'
import type { VersionListOptions } from './objects-api.ts'
import { hasReserved, reservedKey, startingWith } from './reserved.ts'
import { idOf, keyInKept, latestAt, NULL_ID, versionAt, versionsOf } from './version-rows.ts'

/** Goes through the keys that have a row or a kept version, in order. */
export class KeyCursor {
  /** The least key that may come next. */
  private from: Uint8Array
  private readonly end: Uint8Array

  constructor(
    private readonly tree: Tree,
    prefix: string,
    least = '',
  ) {
    ;({ gte: this.from, lt: this.end } = startingWith(fromString(prefix)))
    // The root's row is no object.
    this.skipTo(fromString(least || '\x01'))
  }

  async next(): Promise<string | undefined> {
    const { tree, from, end } = this
    const inVersions = (key: Uint8Array): Uint8Array => concat([reservedKey('version'), key])
    const current = await this.first({ gte: from, lt: end })
    const row = hasReserved(tree) ? await this.first({ gte: inVersions(from), lt: inVersions(end) }) : undefined
    const kept = row && keyInKept(row)
    const key = current === undefined || (kept !== undefined && compare(kept, current) < 0) ? kept : current
    // The keys of this object's kept versions go on with the byte 0, so this passes them all.
    if (key !== undefined) this.from = concat([key, Uint8Array.of(1)])
    return key && textOf(key)
  }

  skipTo(key: Uint8Array): void {
    if (compare(key, this.from) > 0) this.from = key
  }

  private async first(range: KeyRange): Promise<Uint8Array | undefined> {
    for await (const { key } of this.tree.rows({ ...range, limit: 1 })) return key
    return undefined
  }
}

/** Gives versions, and as text the prefixes that stand for several keys. */
export async function* versionsUnder(
  tree: Tree,
  { prefix = '', after = '', afterVersionId, delimiter = '' }: VersionListOptions,
): AsyncGenerator<{ item: Item; isLatest: boolean } | string> {
  const keys = new KeyCursor(tree, prefix, afterVersionId === undefined ? `${after}\x01` : after)
  for (let key = await keys.next(); key !== undefined; key = await keys.next()) {
    const latest = await latestAt(tree, key)
    if (latest === undefined) continue
    const at = delimiter === '' ? -1 : key.indexOf(delimiter, prefix.length)
    if (at !== -1) {
      const group = key.slice(0, at + delimiter.length)
      if (!after.startsWith(group)) yield group
      keys.skipTo(startingWith(fromString(group)).lt)
      continue
    }
    const olderThan = key === after ? await stampNamed(tree, key, afterVersionId) : undefined
    for await (const item of versionsOf(tree, key, olderThan)) yield { item, isLatest: idOf(item) === idOf(latest) }
  }
}

/** A null version that has been deleted since the last page has no known place, so its key is then listed from the start. */
async function stampNamed(tree: Tree, key: string, id: string | undefined): Promise<string | undefined> {
  if (id !== NULL_ID) return id
  const item = await versionAt(tree, key, id)
  return item && stampOf(item)
}
