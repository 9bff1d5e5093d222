import { raceSignal } from 'race-signal'
import type { CallOptions } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { ValueCodec } from '../records/api.ts'
import { textOf } from '../records/author.ts'
import { decodeValue } from '../records/values.ts'
import { readAhead } from '../time/read-ahead.ts'
import type { RangeOptions, ScanOptions, TableReader, TableRow } from './api.ts'
import type { Cell, Row } from './chunks.ts'
import { keyRange, rowKey, wholeNumber } from './keys.ts'
import { RANGE_WINDOW_CHUNKS, SCAN_WINDOW_CHUNKS } from './limits.ts'
import { soundFirst, type Slice, type Tree } from './tree.ts'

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
    const bytes = rowKey(key)
    const tree = await this.treeOf(signal)
    const reading = tree.get(bytes).then((row) => this.valuesOf(tree, key, row?.cells ?? []))
    return raceSignal(reading, signal)
  }

  async *range(options: RangeOptions = {}): AsyncGenerator<TableRow<T>> {
    const range = keyRange(options)
    const tree = await this.treeOf(options.signal)
    // Rows are read ahead by the chunk, and their large values by the row.
    const rows = readAhead(
      soundFirst((onLost) => tree.rows(range, onLost)),
      {
        admits: (_row, queued) => queued < RANGE_WINDOW_CHUNKS,
        load: (row) => this.present(tree, row),
      },
    )
    yield* abortable(rows, options.signal)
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
    const mapChunk = async (slice: Slice): Promise<Mapped[]> => {
      const rows = await tree.rowsOf(slice)
      const mapped: Mapped[] = []
      for (const row of reverse === true ? rows.reverse() : rows) {
        signal?.throwIfAborted()
        mapped.push(await map(await this.present(tree, row)))
      }
      return mapped
    }

    let [result, started] = [options.initial as Result, 'initial' in options]
    const chunks = readAhead(tree.slices(range), { admits: (_slice, queued) => queued < concurrency, load: mapChunk })
    for await (const mapped of abortable(chunks, signal)) {
      for (const value of mapped) {
        result = started ? reduce(result, value) : (value as unknown as Result)
        started = true
      }
    }
    return result
  }

  protected async valuesOf({ chunks }: Tree, key: string, cells: Cell[]): Promise<T[]> {
    const values: T[] = []
    for (const cell of cells) values.push(decodeValue(key, await chunks.valueOf(cell, rowKey(key)), this.codec))
    return values
  }

  private async present(tree: Tree, row: Row): Promise<TableRow<T>> {
    const key = textOf(row.key)
    const values = await this.valuesOf(tree, key, row.cells)
    return { key, value: values[0]!, values }
  }
}

/** Ends the wait for the next item when the signal aborts. */
export async function* abortable<T>(items: AsyncGenerator<T>, signal: AbortSignal | undefined): AsyncGenerator<T> {
  try {
    for (let next; (next = await raceSignal(items.next(), signal)).done !== true;) yield next.value
  } finally {
    // It may still be waiting for a fetch.
    items.return(undefined).catch(() => undefined)
  }
}
