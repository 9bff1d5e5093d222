import { CID } from 'multiformats/cid'
import QuickLRU from 'quick-lru'
import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import { UnavailableError } from '../errors.ts'
import { factsOf, writePin, type PinRecord } from '../pins/pin-record.ts'
import type { SpacePins } from '../pins/pins.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import { Budget } from '../time/budget.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { Cell, Chunks, Link } from './chunks.ts'
import { sameCell } from './diff.ts'
import { REMEMBERED_REPINS, REPINS_AT_ONCE } from './limits.ts'
import type { State } from './merge.ts'
import { Tree } from './tree.ts'

/** Every block of a stored file. It fails if one that has links cannot be read. */
export type BlocksOf = (file: CID) => AsyncIterable<CID>

/** The pins of one table's generations. */
export class GenerationPins {
  constructor(
    private readonly pins: SpacePins,
    private readonly label: string,
  ) {}

  async create(store: RecordStore): Promise<string> {
    return (await this.pins.begin(store, { name: this.label })).id
  }

  /** With `certain`, it fails unless it has every acknowledged version. A pin whose record is lost gives nothing. */
  async read(store: RecordStore, ids: string[], certain: boolean): Promise<PinRecord[]> {
    const prove = certain ? 'everything' : 'absence'
    const records = ids.map(async (id) => {
      const record = await readRecord(store.dhash, id, { what: `the pin ${id}`, prove })
      return record === undefined ? [] : [{ ...record, id }]
    })
    return (await Promise.all(records)).flat()
  }

  /** Writes each pin again over the versions that were read: in force, or removed. */
  async rewrite(store: RecordStore, records: PinRecord[], removed: boolean): Promise<void> {
    await Promise.all(records.map((record) => writePin(store, record, factsOf(store, record), { removed })))
  }
}

/**
 * Adds a pin to every block that some states or cells reach. It fails unless all of them are sure to have it. Each tree
 * is compared with the one walked before it, so what they share costs nothing, however large it is.
 */
export class Repinner {
  private readonly pinned: { rows?: Tree; history?: Tree } = {}
  /** These spare what that comparison misses: files that have moved, and the snapshots of writers that were apart. */
  private readonly doneChunks = new QuickLRU<string, true>({ maxSize: REMEMBERED_REPINS })
  private readonly doneContents = new QuickLRU<string, true>({ maxSize: REMEMBERED_REPINS })
  private readonly slots = new Budget(REPINS_AT_ONCE)

  constructor(
    private readonly store: RecordStore,
    private readonly chunks: Chunks,
    private readonly blocksOf: BlocksOf,
    readonly pin: string,
  ) {}

  /** The snapshots go first, from the oldest, so that each tree is close to the last. */
  async walk({ rows, history }: Pick<State, 'rows' | 'history'>): Promise<void> {
    await this.tree('history', history.top)
    await this.tree('rows', rows.top)
  }

  async cells(cells: Cell[]): Promise<void> {
    for (const { rows } of cells) await this.tree('rows', rows)
    await inParallel(cells, async ({ block, file }) => {
      if (block !== undefined) await once(this.doneContents, block, () => this.block(block))
      if (file !== undefined) await once(this.doneContents, file, () => this.file(file))
    })
  }

  private async tree(kind: 'rows' | 'history', top: Link | undefined): Promise<void> {
    if (top === undefined) return
    await this.chunk(top, this.pinned[kind])
    this.pinned[kind] = new Tree(this.chunks, top)
  }

  private async chunk(link: Link, pinned: Tree | undefined): Promise<void> {
    // A chunk that is only in memory will be written under the pin, but what it leads to will not.
    await once(this.doneChunks, link.unwritten === undefined ? link.id : undefined, async () => {
      if ((await pinned?.has(link)) === true) return
      const { rows, children } = await this.chunks.load(link)
      for (const child of children) await this.chunk(child, pinned)
      const fresh: Cell[] = []
      for (const { key, cells } of rows) {
        const leading = cells.filter((cell) => (cell.block ?? cell.file ?? cell.rows) !== undefined)
        const known = leading.length === 0 ? [] : ((await pinned?.get(key))?.cells ?? [])
        fresh.push(...leading.filter((cell) => !known.some((other) => sameCell(cell, other))))
      }
      await this.cells(fresh)
      if (link.unwritten === undefined) await this.block(link.id)
    })
  }

  private file(file: Uint8Array): Promise<void> {
    return inParallel(this.blocksOf(CID.decode(file)), (cid) => this.block(cid.multihash.digest))
  }

  private async block(id: Uint8Array): Promise<void> {
    const { dhash } = this.store
    const { degraded } = await this.slots.run(1, () =>
      dhash.extend(keyOf(toHex(id), BLOCK), fromHex(this.pin), this.store.owner),
    )
    // A ring of one host says that of every write.
    if (degraded && (dhash.parts.ring.cutOff || dhash.parts.ring.successors(toHex(id)).length > 1))
      throw new UnavailableError('Part of the ring is out of reach, so nothing can be pinned for certain.')
  }
}

async function once(
  done: QuickLRU<string, true>,
  id: Uint8Array | undefined,
  work: () => Promise<void>,
): Promise<void> {
  const name = id && toHex(id)
  if (name !== undefined && done.has(name)) return
  await work()
  if (name !== undefined) done.set(name, true)
}

async function inParallel<T>(items: Iterable<T> | AsyncIterable<T>, work: (item: T) => Promise<void>): Promise<void> {
  const results = readAhead(items, { admits: (_item, queued) => queued < REPINS_AT_ONCE, load: work })
  while ((await results.next()).done !== true);
}
