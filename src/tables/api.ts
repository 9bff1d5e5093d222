import type { AuthorInfo } from '../access/api.ts'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import type { Codec, InvalidValueOptions, Merge } from '../records/api.ts'

/** The options with which a table, a list or a graph is opened. */
export interface TableOptions extends CallOptions {
  /** How long what is no longer in the table stays readable, at least, through an earlier snapshot. The default is 7 days. */
  graceMs?: number | undefined
  /** If too few hosts answer to prove that a state is the newest, read the last one in reach, and do not fail. */
  allowStale?: boolean | undefined
  /** How many hosts must flush each write, from 1 to `n`. The default is 2. */
  w?: number | undefined
}

type AsText = { codec: 'text' }
type As<T> = { codec: Codec<T> }
type AsBytes = { codec?: undefined }
/** With no codec, values go in as bytes or strings, and come out as bytes. */
type Bytes = Uint8Array | string
/** What a table of `T` takes. One that gives out bytes takes any `Uint8Array`, and not only one over an `ArrayBuffer`. */
type Accepted<T> = T | (Uint8Array<ArrayBuffer> extends T ? Uint8Array : never)

/** Keys are text, in the order of their UTF-8 bytes. With several bounds, a key has to be within them all. */
export interface RangeOptions extends CallOptions {
  /** Only this key and those after it. */
  gte?: string | undefined
  /** Only the keys before this one. */
  lt?: string | undefined
  /** Only the keys that begin with this. */
  prefix?: string | undefined
  /** Starts from the greatest key. */
  reverse?: boolean | undefined
  /** How many rows to pass over first. That costs no reads. */
  offset?: number | undefined
  /** The most rows to give. */
  limit?: number | undefined
}

/** The option of the calls that read many rows, which is off by default because verifying authors takes time. */
export interface AuthorOptions {
  /** Also says who wrote each. */
  authors?: boolean | undefined
}

/** One write to a row that no other has replaced, or one item of a list. */
export interface RowVersion<T> {
  /** As the codec gives it. */
  value: T
  /** By its writer's clock. A version that has been brought back keeps its date, if it has an author. */
  writtenAtMs: number
  /** Who signed this value, key and date, as the reader has verified. It is absent if that cannot be proven. */
  author?: AuthorInfo
}

/** A row as it was read. */
export interface TableRow<T> {
  /** Up to 4 KiB of UTF-8. */
  key: string
  /** That of the latest commit by its writer's clock. Every reader picks the same. */
  value: T
  /** Every concurrent value, with that one first. */
  values: T[]
  /** With the option `authors`: those values, each with its author. */
  versions?: RowVersion<T>[]
}

/** A range, and how to fold its rows into one result. */
export interface ScanOptions<T, Mapped, Result> extends RangeOptions, InvalidValueOptions, AuthorOptions {
  /** Runs on many chunks at once. */
  map: (row: TableRow<T>) => Mapped | Promise<Mapped>
  /** Gets the mapped rows in order. */
  reduce: (result: Result, mapped: Mapped) => Result
  /** With none, it starts from the first mapped row, and an empty range gives `undefined`. */
  initial?: Result
  /** How many chunks to have under way. The default is 32. */
  concurrency?: number | undefined
}

/** How to fold a list's items into one result. */
export interface ListScanOptions<T, Mapped, Result> extends Pick<
  ScanOptions<T, Mapped, Result>,
  'reduce' | 'initial' | 'concurrency' | 'onInvalid' | 'signal'
> {
  /** Runs on many chunks at once. */
  map: (item: T) => Mapped | Promise<Mapped>
}

/** A row that was added, changed or removed. */
export interface RowChange<T> {
  /** The row's key. */
  key: string
  /** Its value in the first snapshot, or `undefined` if it was added or that value was invalid. */
  before: T | undefined
  /** Its value in the second, or `undefined` if it was removed. */
  after: T | undefined
}

/** The options of `table.changes` and `list.watch`. */
export interface FollowOptions extends CallOptions, InvalidValueOptions, AuthorOptions {
  /** With `false` it ends once it has caught up, and fails if hosts are out of reach. By default it waits for more. */
  follow?: boolean | undefined
}

/** Which of a table's changes to give. */
export interface ChangesOptions<T = Uint8Array<ArrayBuffer>> extends FollowOptions {
  /** Only the keys that begin with this. A cursor is good only for the prefix that it was made with. */
  prefix?: string | undefined
  /** The cursor of the last change that you have, or a snapshot. With none, every row that there is comes first. */
  since?: string | Snapshot<T> | null | undefined
  /**
   * Called and awaited if the table has freed what it takes to tell which rows were deleted. Forget your rows and your
   * cursor: all the present rows follow. Without it, the call fails there with `NotFoundError`.
   */
  onReset?: (() => unknown) | undefined
}

/** Which of a list's items to give. */
export interface ListWatchOptions extends FollowOptions {
  /** The place of the first item, as for `slice`: -50 for the last 50, or `Infinity` for only new ones. */
  start?: number | undefined
  /** The cursor of the last item that you have. It takes the place of `start`. */
  since?: string | null | undefined
}

/** How far a table or a list has been followed. */
export interface FeedPlace {
  /** Text to save, and to give as `since` on any node, to go on from just after this change. */
  readonly cursor: string
  /** More changes follow at once. When it is false, you have a whole state, with no part of a batch missing. */
  more: boolean
}

/** A row as it is after a change. */
export type ChangedRow<T> = FeedPlace &
  (({ type: 'put' } & TableRow<T>) | { type: 'delete'; key: string; value: undefined; values: T[] })

/** An item that a list's watch gives. It has its `author` only with the option `authors`. */
export interface ListItem<T> extends RowVersion<T>, FeedPlace {
  /** No other item has it. Compared as text, ids are in the order of the list. */
  id: string
}

/** One change in a batch. */
export type TableChange<In> = { type: 'put'; key: string; value: In } | { type: 'delete'; key: string }

/** The reads of a table or a snapshot. Each call sees one state, from its start to its end. */
export interface TableReader<T> {
  /** A key's value, or of several concurrent ones the latest. `undefined` if there is no such row. */
  get(key: string, options?: CallOptions): Promise<T | undefined>
  /** Every concurrent value of a key. A write to it replaces them all. */
  getAll(key: string, options?: CallOptions): Promise<T[]>
  /** Every concurrent value of a key, the latest first, with who wrote it. */
  getVersions(key: string, options?: CallOptions): Promise<RowVersion<T>[]>
  /** The rows within the bounds, in order. One with an invalid value is left out, but counts for `offset` and `limit`. */
  range(options?: RangeOptions & InvalidValueOptions & AuthorOptions): AsyncIterable<TableRow<T>>
  /** It reads only the chunks at the ends of the range. */
  count(options?: RangeOptions): Promise<number>
  /** Fetches and maps chunks in parallel. */
  scan<Mapped, Result>(options: ScanOptions<T, Mapped, Result> & { initial: Result }): Promise<Result>
  scan<Mapped>(options: ScanOptions<T, Mapped, Mapped>): Promise<Mapped | undefined>
}

/** A table as it was at one moment. */
export type Snapshot<T = Uint8Array<ArrayBuffer>> = TableReader<T>

/** A table inside a transaction. Its reads see its own writes, which others see only once it has committed. */
export interface Transaction<T = Uint8Array<ArrayBuffer>, In = Accepted<T>> extends TableReader<T> {
  /** Sets a row. There is nothing to await. */
  put(key: string, value: In): void
  /** Removes a row. */
  delete(key: string): void
}

/** What a transaction does. It may be run several times, so it should change nothing but the table. */
export type TransactionWork<T, In, Result> = (tx: Transaction<T, In>) => Result | Promise<Result>

/** An ordered map that any number of writers can change at once. */
export interface Table<T = Uint8Array<ArrayBuffer>, In = Accepted<T>> extends TableReader<T> {
  /** Sets a row. Calls that are made at once share a commit. */
  put(key: string, value: In, options?: CallOptions): Promise<Receipt>
  /**
   * Gives `merge` every concurrent value of a key (none for a new one), and writes its result in their place. What
   * another node writes meanwhile stays beside it. This node's other writes to the table wait for `merge`.
   */
  update(key: string, merge: Merge<T, In>, options?: CallOptions & InvalidValueOptions): Promise<Receipt>
  /** Removes a row. A concurrent put to it survives. */
  delete(key: string, options?: CallOptions): Promise<Receipt>
  /** No reader sees some of the changes without the others. Of two to one key, the later stands. */
  batch(changes: Iterable<TableChange<In>>, options?: CallOptions): Promise<Receipt>
  /**
   * Runs `work` as if no other transaction on this table ran meanwhile, on any node, and gives its result. If it throws,
   * nothing is written. After an `OutcomeUnknownError` it may have committed, and after any other error it has not.
   */
  transaction<Result>(work: TransactionWork<T, In, Result>, options?: CallOptions): Promise<Result>
  /** The table as it is now. It stays readable for the grace period at least. */
  snapshot(options?: CallOptions): Promise<Snapshot<T>>
  /** What changed from one snapshot to another, or to now. It reads only the chunks that differ. */
  diff(from: Snapshot<T>, to?: Snapshot<T>, options?: CallOptions & InvalidValueOptions): AsyncIterable<RowChange<T>>
  /** The table now, and after each change. It may skip states, and always ends on the newest. */
  watch(options?: CallOptions): AsyncIterable<Snapshot<T>>
  /** Each row that is put or deleted, however late its commit merges. Of quick changes to one row it may give only the last. */
  changes(options?: ChangesOptions<T>): AsyncIterable<ChangedRow<T>>
  /** Gives up, for good, the rows that the ring has lost, so that reads no longer fail with `ELOST`. */
  acceptLoss(options?: CallOptions): Promise<Receipt>
  /** Removes every row, and ends the table's pins. */
  destroy(options?: CallOptions): Promise<void>
}

/** A sequence that many writers can append to. Items that were appended at once fall in the order of their writers' clocks. */
export interface List<T = Uint8Array<ArrayBuffer>, In = Accepted<T>> {
  /** Adds an item at the end. */
  append(value: In, options?: CallOptions): Promise<Receipt>
  /** How many items there are. It reads none of them. */
  length(options?: CallOptions): Promise<number>
  /** As for an array: negative places count from the end. */
  slice(start?: number, end?: number, options?: CallOptions & InvalidValueOptions): Promise<T[]>
  /** The same items, each with who wrote it. */
  sliceVersions(start?: number, end?: number, options?: CallOptions & InvalidValueOptions): Promise<RowVersion<T>[]>
  /** The items that there are, and then each new one, even if it merges in before the end. */
  watch(options?: ListWatchOptions): AsyncIterable<ListItem<T>>
  /** Fetches and maps the items' chunks in parallel. */
  scan<Mapped, Result>(options: ListScanOptions<T, Mapped, Result> & { initial: Result }): Promise<Result>
  scan<Mapped>(options: ListScanOptions<T, Mapped, Mapped>): Promise<Mapped | undefined>
  /** Gives up, for good, the items that the ring has lost, so that reads no longer fail with `ELOST`. */
  acceptLoss(options?: CallOptions): Promise<Receipt>
  /** Removes every item, and ends the list's pins. */
  destroy(options?: CallOptions): Promise<void>
}

/** An edge, as seen from where it starts. */
export interface Edge {
  /** Where it leads. */
  to: string
  /** When it was last added, by its writer's clock. */
  addedAtMs: number
  /** With the option `authors`: who added it then, if the reader can verify that. */
  author?: AuthorInfo
}

/** Typed edges between things that are named by text. An edge goes one way. */
export interface Graph {
  /** Adding an edge again makes it the newest. */
  add(from: string, type: string, to: string, options?: CallOptions): Promise<Receipt>
  /** Removes an edge, if there is one. */
  remove(from: string, type: string, to: string, options?: CallOptions): Promise<Receipt>
  /** Whether there is such an edge. */
  has(from: string, type: string, to: string, options?: CallOptions): Promise<boolean>
  /** Newest first. */
  neighbours(
    from: string,
    type: string,
    options?: CallOptions & AuthorOptions & { limit?: number | undefined },
  ): AsyncIterable<Edge>
  /** How many edges of the type start there. */
  count(from: string, type: string, options?: CallOptions): Promise<number>
  /** Gives up, for good, the edges that the ring has lost, so that reads no longer fail with `ELOST`. */
  acceptLoss(options?: CallOptions): Promise<Receipt>
  /** Removes every edge, and ends the graph's pins. */
  destroy(options?: CallOptions): Promise<void>
}

/** Each is made by its first write. A table, a list and a graph of one name are three things. */
export interface Tables {
  /** Opens an ordered map. */
  open(name: string, options: TableOptions & AsText): Promise<Table<string>>
  open<T = unknown>(name: string, options: TableOptions & As<T>): Promise<Table<T>>
  open(name: string, options?: TableOptions & AsBytes): Promise<Table<Uint8Array<ArrayBuffer>, Bytes>>
  /** Opens a sequence. */
  openList(name: string, options: TableOptions & AsText): Promise<List<string>>
  openList<T = unknown>(name: string, options: TableOptions & As<T>): Promise<List<T>>
  openList(name: string, options?: TableOptions & AsBytes): Promise<List<Uint8Array<ArrayBuffer>, Bytes>>
  /** Opens a set of typed edges. */
  openGraph(name: string, options?: TableOptions): Promise<Graph>
}
