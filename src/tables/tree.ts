import { compare } from 'uint8arrays/compare'
import { equals } from 'uint8arrays/equals'
import { countWhile } from '../ring/bisect.ts'
import { readAhead } from '../time/read-ahead.ts'
import { sameChunk, type Chunks, type Link, type Row } from './chunks.ts'
import { RANGE_WINDOW_CHUNKS } from './limits.ts'

export interface KeyRange {
  gte?: Uint8Array | undefined
  lt?: Uint8Array | undefined
  reverse?: boolean | undefined
  /** How many rows to pass over, and how many to give, from whichever end the range starts at. */
  offset?: number | undefined
  limit?: number | undefined
}

/** Some of the rows of one chunk, by their places in it. */
export interface Slice {
  link: Link
  from: number
  to: number
}

/** The rows under one link, which never change. */
export class Tree {
  constructor(
    readonly chunks: Chunks,
    readonly top: Link | undefined,
  ) {}

  async get(key: Uint8Array): Promise<Row | undefined> {
    const { row } = await this.seek(key)
    return row !== undefined && equals(row.key, key) ? row : undefined
  }

  /** Whether a chunk is part of this tree. It reads only those above that one. */
  async has(chunk: Link): Promise<boolean> {
    let link = this.top
    while (link !== undefined && link.height > chunk.height) {
      const { children } = await this.chunks.load(link)
      link = children[countWhile(children, ({ key }) => compare(key, chunk.key) <= 0) - 1]
    }
    return link !== undefined && sameChunk(link, chunk)
  }

  async count(range: KeyRange = {}): Promise<number> {
    const [from, to] = await this.placesOf(range)
    return to - from
  }

  async *rows(range: KeyRange = {}): AsyncGenerator<Row> {
    const window = {
      admits: (_slice: Slice, queued: number) => queued < RANGE_WINDOW_CHUNKS,
      load: (slice: Slice) => this.rowsOf(slice),
    }
    for await (const rows of readAhead(this.slices(range), window))
      yield* range.reverse === true ? rows.reverse() : rows
  }

  /** Says where a range's rows are, and fetches only the chunks above them to do so. */
  async *slices(range: KeyRange): AsyncGenerator<Slice> {
    const [from, to] = await this.placesOf(range)
    if (from < to) yield* this.within({ link: this.top!, from, to }, range.reverse === true)
  }

  async rowsOf({ link, from, to }: Slice): Promise<Row[]> {
    return (await this.chunks.load(link)).rows.slice(from, to)
  }

  private async *within(slice: Slice, reverse: boolean): AsyncGenerator<Slice> {
    if (slice.link.height === 0) return yield slice
    const parts: Slice[] = []
    let start = 0
    for (const link of (await this.chunks.load(slice.link)).children) {
      const [from, to] = [Math.max(slice.from - start, 0), Math.min(slice.to - start, link.count)]
      if (from < to) parts.push({ link, from, to })
      start += link.count
    }
    for (const part of reverse ? parts.reverse() : parts) yield* this.within(part, reverse)
  }

  private async placesOf({ gte, lt, reverse, offset = 0, limit = Infinity }: KeyRange): Promise<[number, number]> {
    const [first, last] = await Promise.all([gte && this.seek(gte), lt && this.seek(lt)])
    const from = first?.place ?? 0
    const to = Math.max(from, last?.place ?? this.top?.count ?? 0)
    const skipped = Math.min(offset, to - from)
    const length = Math.min(limit, to - from - skipped)
    return reverse === true ? [to - skipped - length, to - skipped] : [from + skipped, from + skipped + length]
  }

  /** How many rows come before a key, and the next row if it is in the same chunk. */
  private async seek(key: Uint8Array): Promise<{ place: number; row?: Row | undefined }> {
    let place = 0
    for (let link = this.top; link !== undefined && compare(link.key, key) <= 0;) {
      const { rows, children } = await this.chunks.load(link)
      if (link.height === 0) {
        const index = countWhile(rows, (row) => compare(row.key, key) < 0)
        return { place: place + index, row: rows[index] }
      }
      const index = Math.max(0, countWhile(children, (child) => compare(child.key, key) <= 0) - 1)
      for (let passed = 0; passed < index; passed++) place += children[passed]!.count
      link = children[index]
    }
    return { place }
  }
}
