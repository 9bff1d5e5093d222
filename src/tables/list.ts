import type { CallOptions, Receipt } from '../blocks/api.ts'
import { InvalidInputError } from '../errors.ts'
import type { InvalidValueOptions, ValueCodec } from '../records/api.ts'
import { encodeValue } from '../records/codecs.ts'
import { toHex } from '../ring/hash.ts'
import type { AuthorOptions, List, ListItem, ListScanOptions, ListWatchOptions, RowVersion, TableRow } from './api.ts'
import { authorOf, firstDotOf } from './attestations.ts'
import { acceptLoss } from './damage.ts'
import { dateOf, type Draft } from './draft.ts'
import { follow } from './feed.ts'
import { rowKey } from './keys.ts'
import { Reader } from './reader.ts'
import { commitChanges, destroy, rowsOf, type TableHandle } from './table.ts'

const counts = new WeakMap<Draft, number>()

/**
 * The key for an appended item: the commit's date, its writer, and a count within the commit. No other commit has that
 * date and writer, so keys never clash. The date comes first, so the item sorts after those that its writer has seen.
 */
export function nextKey(draft: Draft): string {
  const count = counts.get(draft) ?? 0
  counts.set(draft, count + 1)
  return draft.dot.atMs.toString(16).padStart(12, '0') + toHex(draft.dot.actor) + count.toString(16).padStart(4, '0')
}

/** A table whose keys are given out in order. */
export class OpenList<T> implements List<T, T> {
  constructor(
    private readonly handle: TableHandle,
    private readonly codec: ValueCodec<T>,
  ) {}

  async append(item: T, { signal }: CallOptions = {}): Promise<Receipt> {
    const value = encodeValue(item, this.codec)
    return commitChanges(this.handle, signal, (draft) => [{ key: rowKey(nextKey(draft)), value }])
  }

  acceptLoss({ signal }: CallOptions = {}): Promise<Receipt> {
    return acceptLoss(this.handle.store, signal, this.handle)
  }

  destroy({ signal }: CallOptions = {}): Promise<void> {
    return destroy(this.handle, signal)
  }

  async length({ signal }: CallOptions = {}): Promise<number> {
    return (await rowsOf(this.handle, signal)).count()
  }

  async slice(start?: number, end?: number, options?: CallOptions & InvalidValueOptions): Promise<T[]> {
    const items: T[] = []
    for await (const { value } of this.rows(start, end, options)) items.push(value)
    return items
  }

  async sliceVersions(
    start?: number,
    end?: number,
    options?: CallOptions & InvalidValueOptions,
  ): Promise<RowVersion<T>[]> {
    const items: RowVersion<T>[] = []
    for await (const { versions } of this.rows(start, end, { ...options, authors: true })) items.push(versions![0]!)
    return items
  }

  scan<Mapped, Result>(options: ListScanOptions<T, Mapped, Result>): Promise<Result> {
    const reader = new Reader((signal) => rowsOf(this.handle, signal), this.codec)
    const { map } = options
    return reader.scan({ ...options, map: map && (({ value }) => map(value)) })
  }

  async *watch({ start = 0, since, authors, ...options }: ListWatchOptions = {}): AsyncGenerator<ListItem<T>> {
    if (!isPlace(start)) throw new InvalidInputError('The option "start" must be a whole number, as for a slice.')
    if (typeof (since ?? '') !== 'string') throw new InvalidInputError('The option "since" is the cursor of an item.')
    const rows = follow(this.handle, this.codec, { ...options, since: since ?? undefined, list: { start } })
    for await (const { key, values, cells, more, cursor } of rows) {
      const author = authors === true ? authorOf(cells[0]!) : undefined
      yield {
        id: key,
        value: values[0]!,
        writtenAtMs: dateOf(firstDotOf(cells[0]!)),
        ...(author && { author }),
        more,
        get cursor() {
          return cursor()
        },
      }
    }
  }

  private async *rows(
    start = 0,
    end = Infinity,
    { signal, onInvalid, authors }: CallOptions & InvalidValueOptions & AuthorOptions = {},
  ): AsyncGenerator<TableRow<T>> {
    if (![start, end].every(isPlace)) throw new InvalidInputError('The start and end of a slice must be whole numbers.')
    const rows = await rowsOf(this.handle, signal)
    const length = await rows.count()
    const [from = 0, to = 0] = [start, end].map((place) =>
      Math.min(place < 0 ? Math.max(length + place, 0) : place, length),
    )
    const range = { offset: from, limit: Math.max(to - from, 0), signal, onInvalid, authors }
    yield* new Reader(async () => rows, this.codec).range(range)
  }
}

function isPlace(place: number): boolean {
  return Number.isInteger(place) || Math.abs(place) === Infinity
}
