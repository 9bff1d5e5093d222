import type { CallOptions, Receipt } from '../blocks/api.ts'
import type { ValueCodec } from '../records/api.ts'

export interface TableOptions extends CallOptions {
  /** How long what is no longer in the table stays readable, at least, through an earlier snapshot. The default is 7 days. */
  graceMs?: number
}

type AsText = { codec: 'text' }
type As<T> = { codec: ValueCodec<T> | 'json' }
/** With no codec, values go in as bytes or strings, and come out as bytes. */
type Bytes = Uint8Array | string

/** Keys are text, in the order of their UTF-8 bytes. With several bounds, a key has to be within them all. */
export interface RangeOptions extends CallOptions {
  gte?: string | undefined
  lt?: string | undefined
  prefix?: string | undefined
  reverse?: boolean | undefined
  /** How many rows to pass over first. That costs no reads. */
  offset?: number | undefined
  limit?: number | undefined
}

export interface TableRow<T> {
  key: string
  /** That of the latest commit by its writer's clock. Every reader picks the same. */
  value: T
  /** Every concurrent value, with that one first. */
  values: T[]
}

export interface ScanOptions<T, Mapped, Result> extends RangeOptions {
  /** Runs on many chunks at once. */
  map: (row: TableRow<T>) => Mapped | Promise<Mapped>
  /** Gets the mapped rows in order. */
  reduce: (result: Result, mapped: Mapped) => Result
  /** With none, it starts from the first mapped row, and an empty range gives `undefined`. */
  initial?: Result
  /** How many chunks to have under way. The default is 32. */
  concurrency?: number
}

export interface ListScanOptions<T, Mapped, Result> extends Pick<
  ScanOptions<T, Mapped, Result>,
  'reduce' | 'initial' | 'concurrency' | 'signal'
> {
  map: (item: T) => Mapped | Promise<Mapped>
}

/** A row that was added, changed or removed. */
export interface RowChange<T> {
  key: string
  before: T | undefined
  after: T | undefined
}

export type TableChange<In> = { type: 'put'; key: string; value: In } | { type: 'delete'; key: string }

export interface TableReader<T> {
  get(key: string, options?: CallOptions): Promise<T | undefined>
  /** Every concurrent value of a key. A write to it replaces them all. */
  getAll(key: string, options?: CallOptions): Promise<T[]>
  range(options?: RangeOptions): AsyncIterable<TableRow<T>>
  /** It reads only the chunks at the ends of the range. */
  count(options?: RangeOptions): Promise<number>
  /** Fetches and maps chunks in parallel. */
  scan<Mapped, Result>(options: ScanOptions<T, Mapped, Result> & { initial: Result }): Promise<Result>
  scan<Mapped>(options: ScanOptions<T, Mapped, Mapped>): Promise<Mapped | undefined>
}

/** A table as it was at one moment. */
export type Snapshot<T = Uint8Array> = TableReader<T>

/** An ordered map that any number of writers can change at once. */
export interface Table<T = Uint8Array, In = T> extends TableReader<T> {
  put(key: string, value: In, options?: CallOptions): Promise<Receipt>
  delete(key: string, options?: CallOptions): Promise<Receipt>
  /** No reader sees some of the changes without the others. Of two to one key, the later stands. */
  batch(changes: Iterable<TableChange<In>>, options?: CallOptions): Promise<Receipt>
  snapshot(options?: CallOptions): Promise<Snapshot<T>>
  /** What changed from one snapshot to another, or to now. It reads only the chunks that differ. */
  diff(from: Snapshot<T>, to?: Snapshot<T>, options?: CallOptions): AsyncIterable<RowChange<T>>
  /** The table now, and after each change. It may skip states, and always ends on the newest. */
  watch(options?: CallOptions): AsyncIterable<Snapshot<T>>
  /** Removes every row, and ends the table's pins. */
  destroy(options?: CallOptions): Promise<void>
}

/** A sequence that many writers can append to. Items that were appended at once fall in the order of their writers' clocks. */
export interface List<T = Uint8Array, In = T> {
  append(value: In, options?: CallOptions): Promise<Receipt>
  length(options?: CallOptions): Promise<number>
  /** As for an array: negative places count from the end. */
  slice(start?: number, end?: number, options?: CallOptions): Promise<T[]>
  /** Fetches and maps the items' chunks in parallel. */
  scan<Mapped, Result>(options: ListScanOptions<T, Mapped, Result> & { initial: Result }): Promise<Result>
  scan<Mapped>(options: ListScanOptions<T, Mapped, Mapped>): Promise<Mapped | undefined>
}

export interface Edge {
  to: string
  addedAtMs: number
}

/** Typed edges between things that are named by text. An edge goes one way. */
export interface Graph {
  /** Adding an edge again makes it the newest. */
  add(from: string, type: string, to: string, options?: CallOptions): Promise<Receipt>
  remove(from: string, type: string, to: string, options?: CallOptions): Promise<Receipt>
  has(from: string, type: string, to: string, options?: CallOptions): Promise<boolean>
  /** Newest first. */
  neighbours(from: string, type: string, options?: CallOptions & { limit?: number }): AsyncIterable<Edge>
  count(from: string, type: string, options?: CallOptions): Promise<number>
}

/** Each is made by its first write. A table, a list and a graph of one name are three things. */
export interface Tables {
  open(name: string, options: TableOptions & AsText): Promise<Table<string>>
  open<T = unknown>(name: string, options: TableOptions & As<T>): Promise<Table<T>>
  open(name: string, options?: TableOptions): Promise<Table<Uint8Array, Bytes>>
  openList(name: string, options: TableOptions & AsText): Promise<List<string>>
  openList<T = unknown>(name: string, options: TableOptions & As<T>): Promise<List<T>>
  openList(name: string, options?: TableOptions): Promise<List<Uint8Array, Bytes>>
  openGraph(name: string, options?: TableOptions): Promise<Graph>
}
