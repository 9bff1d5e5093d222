import { raceSignal } from 'race-signal'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { InvalidValueOptions, ValueCodec } from '../records/api.ts'
import { textOf } from '../records/author.ts'
import { decodeValues, InvalidValues, soundValues, type Decoded } from '../records/invalid-values.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { AuthorOptions, RangeOptions, RowVersion, ScanOptions, TableReader, TableRow } from './api.ts'
import { authorOf, firstDotOf } from './attestations.ts'
import type { Cell, Chunks } from './chunks.ts'
import { dateOf } from './draft.ts'
import { keyRange, rowKey, wholeNumber } from './keys.ts'
import { RANGE_WINDOW_CHUNKS, SCAN_WINDOW_CHUNKS } from './limits.ts'
import { readableFirst, type Slice, type Tree } from './tree.ts'

export type DecodedRow<T> = Decoded<T> & { key: string; cells: Cell[] }

/** The reads of a table or a snapshot. Each call works on one state, from start to end. */
export class Reader<T> implements TableReader<T> {
  constructor(
    readonly treeOf: (signal: AbortSignal | undefined) => Promise<Tree>,
    protected readonly codec: ValueCodec<T>,
  ) {}

  async get(key: string, options?: CallOptions): Promise<T | undefined> {
    return (await this.getAll(key, options))[0]
  }

  async getAll(key: string, { signal }: CallOptions = {}): Promise<T[]> {
    return soundValues(await this.row(key, signal))
  }

  async getVersions(key: string, { signal }: CallOptions = {}): Promise<RowVersion<T>[]> {
    const row = await this.row(key, signal)
    return versionsOf(soundValues(row), row.cells)
  }

  async *range(options: RangeOptions & InvalidValueOptions & AuthorOptions = {}): AsyncGenerator<TableRow<T>> {
    const range = keyRange(options)
    const tree = await this.treeOf(options.signal)
    // The tree fetches chunks ahead by itself. A large value is in a block of its own, which this fetches ahead too.
    const rows = readAhead(
      readableFirst((onLost) => tree.rows(range, onLost)),
      {
        admits: (_row, queued) => queued < RANGE_WINDOW_CHUNKS,
        load: ({ key, cells }) => this.decode(tree, key, cells),
      },
    )
    const passed = new InvalidValues(options)
    for await (const row of abortable(rows, options.signal))
      if (!passed.passOver(row.invalid)) yield present(row, options)
    passed.finish()
  }

  async count(options: RangeOptions = {}): Promise<number> {
    const range = keyRange(options)
    return raceSignal((await this.treeOf(options.signal)).count(range), options.signal)
  }

  async scan<Mapped, Result>(options: ScanOptions<T, Mapped, Result>): Promise<Result> {
    const { map, reduce, reverse, signal } = options
    if (typeof map !== 'function' || typeof reduce !== 'function')
      throw new InvalidInputError('A scan needs the functions map and reduce.')
    const concurrency = wholeNumber('concurrency', options.concurrency, 1) ?? SCAN_WINDOW_CHUNKS
    const range = keyRange(options)
    const tree = await this.treeOf(signal)
    tree.checkNoGap(range)
    const mapChunk = async (slice: Slice): Promise<{ mapped: Mapped[]; unfit: DecodedRow<T>[] }> => {
      const rows = await tree.rowsOf(slice)
      const mapped: Mapped[] = []
      const unfit: DecodedRow<T>[] = []
      for (const { key, cells } of reverse === true ? rows.reverse() : rows) {
        signal?.throwIfAborted()
        const row = await this.decode(tree, key, cells)
        if (row.invalid.length > 0) unfit.push(row)
        else mapped.push(await map(present(row, options)))
      }
      return { mapped, unfit }
    }

    let [result, started] = [options.initial as Result, 'initial' in options]
    const chunks = readAhead(tree.slices(range), { admits: (_slice, queued) => queued < concurrency, load: mapChunk })
    const passed = new InvalidValues(options)
    for await (const { mapped, unfit } of abortable(chunks, signal)) {
      for (const { invalid } of unfit) passed.passOver(invalid)
      for (const value of mapped) {
        result = started ? reduce(result, value) : (value as unknown as Result)
        started = true
      }
    }
    passed.finish()
    return result
  }

  protected decode({ chunks }: Tree, keyBytes: Uint8Array, cells: Cell[]): Promise<DecodedRow<T>> {
    return decodeRow(chunks, keyBytes, cells, this.codec)
  }

  private async row(key: string, signal: AbortSignal | undefined): Promise<DecodedRow<T>> {
    const bytes = rowKey(key)
    const tree = await this.treeOf(signal)
    return raceSignal(
      tree.get(bytes).then((row) => this.decode(tree, bytes, row?.cells ?? [])),
      signal,
    )
  }
}

export async function decodeRow<T>(
  chunks: Chunks,
  keyBytes: Uint8Array,
  cells: Cell[],
  codec: ValueCodec<T>,
): Promise<DecodedRow<T>> {
  const key = textOf(keyBytes)
  const stored: Uint8Array[] = []
  for (const cell of cells) stored.push(await chunks.valueOf(cell, keyBytes))
  return { key, cells, ...decodeValues(key, stored, codec) }
}

export function present<T>({ key, values, cells }: DecodedRow<T>, { authors }: AuthorOptions): TableRow<T> {
  const row = { key, value: values[0]!, values }
  return authors === true ? { ...row, versions: versionsOf(values, cells) } : row
}

/** There has to be a value for each cell. */
function versionsOf<T>(values: T[], cells: Cell[]): RowVersion<T>[] {
  return cells.map((cell, index) => {
    const author = authorOf(cell)
    return { value: values[index]!, writtenAtMs: dateOf(firstDotOf(cell)), ...(author && { author }) }
  })
}

/** Ends the wait for the next item when the signal aborts. */
export async function* abortable<T>(items: AsyncGenerator<T>, signal: AbortSignal | undefined): AsyncGenerator<T> {
  try {
    for (let next; (next = await raceSignal(items.next(), signal)).done !== true;) yield next.value
  } finally {
    // Not awaited: a generator that is waiting for a fetch returns only after that, which would hold up the abort.
    items.return(undefined).catch(() => undefined)
  }
}
