import { equals } from 'uint8arrays/equals'
import { fromString } from 'uint8arrays/from-string'
import { faultInName } from '../files/path.ts'
import { textOf } from '../records/author.ts'
import { LostPartError, type Cell, type Link } from '../tables/chunks.ts'
import type { Change } from '../tables/draft.ts'
import { readableFirst, type KeyRange, type Tree } from '../tables/tree.ts'
import { itemsOf, originalOf, separation } from './conflicts.ts'
import { newItem, type Item } from './item.ts'
import { folderKey, fsError, isFolderKey, nameOf, parentOf, type Doing } from './path.ts'
import { FILE_KEYS, hasReserved } from './reserved.ts'

type OnLost = (link: Link) => void

/** The keys in a folder, its own included. `0` is the character after `/`. */
export function rangeOf(path: string): KeyRange {
  return path === '' ? FILE_KEYS : { gte: fromString(`${path}/`), lt: fromString(`${path}0`) }
}

export async function unlessLost<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading
  } catch (error) {
    if (error instanceof LostPartError) return undefined
    throw error
  }
}

function implied(path: string): Item {
  return newItem('folder', path, 0)
}

/**
 * Shows a table's rows as a tree of files. Two kinds of entry have no row of their own: an implied folder, which exists
 * because there are paths under it, and a conflict copy, which is a concurrent version in another path's row.
 */
export class VolumeView {
  constructor(
    readonly tree: Tree,
    /** In a commit, the time to give to the folders that it makes. */
    readonly nowMs = 0,
  ) {}

  async find(path: string): Promise<Item | undefined> {
    const key = fromString(path)
    const [row, next] = (path !== '' && (await this.tree.withNext(key))) || []
    // A folder of the same name could follow only if the very next key began with that name.
    if (row !== undefined && !equals(next!.key.subarray(0, key.length), key)) return itemsOf(path, row.cells)[0]
    if (await this.isFolder(path))
      return itemsOf(folderKey(path), await this.cellsUnlessLost(folderKey(path)))[0] ?? implied(path)
    const [item] = itemsOf(path, await this.cellsUnlessLost(path))
    if (item !== undefined) return item
    for (const original of await this.originalsOf(path)) {
      const copy = (await this.shownBy(original)).find((shown) => shown.path === path)
      if (copy !== undefined) return copy
    }
    // These fail if the path, or a folder of its name, could be among lost rows.
    await this.cellsAt(path)
    if (this.tree.gaps.length > 0) await this.tree.count(rangeOf(path))
    return undefined
  }

  async require(path: string, doing: Doing): Promise<Item> {
    const item = await this.find(path)
    if (item !== undefined && item.type !== 'folder' && /\/\.?$/.test(doing.path)) throw fsError('ENOTDIR', doing)
    if (item !== undefined) return item
    await this.missingAbove(path, doing)
    throw fsError('ENOENT', doing)
  }

  async requireFolder(path: string, doing: Doing): Promise<void> {
    if ((await this.require(path, doing)).type !== 'folder') throw fsError('ENOTDIR', doing)
  }

  /** The folders that would have to be made for a path. It fails if a file or link is in the way. */
  async missingAbove(path: string, doing: Doing): Promise<string[]> {
    const parent = parentOf(path)
    const item = await this.find(parent)
    if (item === undefined) return [...(await this.missingAbove(parent, doing)), parent]
    if (item.type !== 'folder') throw fsError('ENOTDIR', doing)
    return []
  }

  async isEmpty(path: string): Promise<boolean> {
    return (await this.tree.count(rangeOf(path))) === Number(await this.hasRow(folderKey(path)))
  }

  async hasRow(key: string): Promise<boolean> {
    return (await this.cellsAt(key)).length > 0
  }

  /**
   * A conflict copy lives in its original's row, so a write to either path could destroy the other. Returns the changes
   * that first give the affected copies rows of their own.
   */
  async settle(path: string): Promise<Change[]> {
    const changes: Change[] = []
    for (const key of new Set([path, ...(await this.originalsOf(path))])) {
      if (key === '') continue
      const items = await this.shownBy(key)
      if (items.some((item) => item.path !== key && (key === path || item.path === path)))
        changes.push(...separation(key, await this.cellsAt(key), items))
    }
    return changes
  }

  /**
   * Like `settle`, before a change to an existing item. If the item is a folder and an object has the same name, the
   * object has to keep its key, so nothing is moved.
   */
  async settleAround({ type, path }: Item): Promise<Change[]> {
    return type === 'folder' && (await this.shownBy(path))[0]?.keyed === true ? [] : this.settle(path)
  }

  /** What is directly in a folder. If rows have been lost, it yields the rest and then fails. */
  children(path: string): AsyncGenerator<Item> {
    return readableFirst((onLost) => this.readableChildren(path, onLost))
  }

  /** Everything under a folder, each folder before what is in it. It fails as `children` does. */
  walk(path: string): AsyncGenerator<Item> {
    return readableFirst((onLost) => this.walkReadable(path, onLost))
  }

  /** Lists a folder. On reaching a subfolder it restarts the range after that subfolder, to skip the rows inside. */
  private async *readableChildren(path: string, onLost: OnLost): AsyncGenerator<Item> {
    const prefix = folderKey(path)
    const { lt } = this.rangeOf(path)
    for (let gte: Uint8Array | undefined = fromString(`${prefix}\0`); gte !== undefined;) {
      const rows = this.rows({ gte, lt }, onLost)
      gte = undefined
      for await (const [key, items] of rows) {
        const slash = key.indexOf('/', prefix.length)
        const shown = slash === -1 || slash === key.length - 1 ? items : [implied(key.slice(0, slash))]
        // Whoever has the write key could have stored any name.
        yield* shown.filter((item) => faultInName(nameOf(item.path)) === undefined)
        if (slash === -1) continue
        // A key that is not UTF-8 has no text from which to go on.
        if (key.includes('\ufffd') && !(await this.isFolder(key.slice(0, slash)))) continue
        gte = fromString(`${key.slice(0, slash)}0`)
        break
      }
    }
  }

  async *walkReadable(path: string, onLost: OnLost): AsyncGenerator<Item> {
    const prefix = folderKey(path)
    let last = prefix
    for await (const [key, items] of this.rows({ ...this.rangeOf(path), gte: fromString(`${prefix}\0`) }, onLost)) {
      for (let at = key.indexOf('/', prefix.length); at !== -1 && at < key.length - 1; at = key.indexOf('/', at + 1))
        if (!last.startsWith(key.slice(0, at + 1))) yield implied(key.slice(0, at))
      yield* items
      last = key
    }
  }

  /** A bound costs a look-up, which the root of a volume that has only files can do without. */
  private rangeOf(path: string): KeyRange {
    return path === '' && !hasReserved(this.tree) ? {} : rangeOf(path)
  }

  private async *rows(range: KeyRange, onLost: OnLost): AsyncGenerator<[key: string, items: Item[]]> {
    let held: { key: string; cells: Cell[] } | undefined
    for await (const row of this.tree.rows(range, onLost)) {
      const key = textOf(row.key)
      if (held !== undefined) {
        // A folder of the same name can follow only if the very next key begins with that name.
        const besideFolder = !isFolderKey(held.key) && key.startsWith(held.key) && (await this.isFolder(held.key))
        yield [held.key, itemsOf(held.key, held.cells, besideFolder)]
      }
      held = { key, cells: row.cells }
    }
    if (held !== undefined) yield [held.key, itemsOf(held.key, held.cells)]
  }

  /** The keys of the rows that could show a conflict copy at this path. */
  private async originalsOf(path: string): Promise<string[]> {
    const original = originalOf(path)
    if (original?.start === undefined) return original === undefined ? [] : [original.path]
    const [gte, keys] = [fromString(original.start), [] as string[]]
    for await (const { key } of this.tree.rows({ gte, lt: Uint8Array.of(...gte, 0xff) }))
      if (!textOf(key).includes('/', original.start.length)) keys.push(textOf(key))
    return keys
  }

  private async shownBy(key: string): Promise<Item[]> {
    const cells = await this.cellsAt(key)
    return cells.length === 0 ? [] : itemsOf(key, cells, await this.isFolder(key))
  }

  private async isFolder(path: string): Promise<boolean> {
    return path === '' || this.tree.hasRowIn(rangeOf(path))
  }

  private async cellsUnlessLost(key: string): Promise<Cell[]> {
    return (await this.tree.getUnlessLost(fromString(key)))?.cells ?? []
  }

  private async cellsAt(key: string): Promise<Cell[]> {
    return (await this.tree.get(fromString(key)))?.cells ?? []
  }
}
