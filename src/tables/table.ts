import { raceSignal } from 'race-signal'
import type { CallOptions, Receipt } from '../blocks/api.ts'
import { finishing, InvalidInputError, UnavailableError } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import type { InvalidValueOptions, Merge, ValueCodec } from '../records/api.ts'
import { encodeValue } from '../records/codecs.ts'
import { InvalidValues, soundValues } from '../records/invalid-values.ts'
import type { Clock } from '../time/clock.ts'
import type { ChangedRow, ChangesOptions, RowChange, Snapshot, Table, TableChange, TransactionWork } from './api.ts'
import { Batch } from './batch.ts'
import { acceptLoss } from './damage.ts'
import { diff } from './diff.ts'
import type { Change, Draft } from './draft.ts'
import { follow } from './feed.ts'
import { rowKey } from './keys.ts'
import { MAX_MERGE_MS } from './limits.ts'
import { OpenTransaction } from './open-transaction.ts'
import { abortable, present, Reader } from './reader.ts'
import type { State } from './state.ts'
import type { Access, TableStore } from './store.ts'
import type { Tree } from './tree.ts'

const TOO_SLOW = {
  update: `An update's function may take ${MAX_MERGE_MS / SECOND_MS} s, and must not wait for a write to the same table.`,
  transaction: `A transaction's function may take ${MAX_MERGE_MS / SECOND_MS} s, and must not wait for another transaction on the same table.`,
  reads: `The transaction was not made, as it was still waiting for hosts to answer its reads after ${MAX_MERGE_MS / SECOND_MS} s. Retry, or read less in it.`,
}

/** A stored table, and the settings with which one caller opened it. */
export interface TableHandle extends Access {
  store: TableStore
  graceMs: number | undefined
}

export async function rowsOf(handle: TableHandle, signal: AbortSignal | undefined): Promise<Tree> {
  return (await handle.store.read(signal, handle)).rows
}

/** Commits whatever changes `decide` gives. */
export async function commitChanges(
  { store, graceMs, allowStale, w }: TableHandle,
  signal: AbortSignal | undefined,
  decide: (draft: Draft) => Change[] | Promise<Change[]>,
): Promise<Receipt> {
  const run = async (draft: Draft): Promise<void> => {
    const changes = await decide(draft)
    if (allowStale !== true && changes.length > 0) await draft.checkEffect(changes)
    draft.change(changes)
    if (graceMs !== undefined && graceMs !== draft.state.graceMs) draft.amend({ graceMs })
  }
  return (await store.commit(signal, run, { w })).receipt
}

/** A snapshot keeps its whole state, so that `changes` can start from it. */
class StateReader<T> extends Reader<T> {
  constructor(
    readonly state: State,
    codec: ValueCodec<T>,
  ) {
    super(async () => state.rows, codec)
  }
}

/** The `Table` that users hold. It checks and encodes their changes, and commits them through a `TableStore`. */
export class OpenTable<T> extends Reader<T> implements Table<T, T> {
  constructor(
    private readonly handle: TableHandle,
    codec: ValueCodec<T>,
    /** Users get each snapshot in a wrapper that checks options. `diff` needs the reader that is inside it. */
    private readonly snapshots: {
      wrap(reader: Reader<T>): Snapshot<T>
      unwrap(snapshot: Snapshot<T>): Reader<T> | undefined
    },
  ) {
    super((signal) => rowsOf(handle, signal), codec)
  }

  put(key: string, value: T, options?: CallOptions): Promise<Receipt> {
    return this.batch([{ type: 'put', key, value }], options)
  }

  delete(key: string, options?: CallOptions): Promise<Receipt> {
    return this.batch([{ type: 'delete', key }], options)
  }

  async update(key: string, merge: Merge<T>, options: CallOptions & InvalidValueOptions = {}): Promise<Receipt> {
    const { signal } = options
    const bytes = rowKey(key)
    if (typeof merge !== 'function') throw new InvalidInputError('An update needs a function that gives the new value.')
    return commitChanges(this.handle, signal, async (draft) => {
      const rows = await draft.rowsWithGaps()
      const cells = (await rows.get(bytes))?.cells ?? []
      const readable = cells.map((cell) => draft.readable(cell))
      const values = soundValues(await this.decode(rows, bytes, readable), options)
      const tooSlow = (): Error => new InvalidInputError(TOO_SLOW.update)
      const merged = await inTime(this.handle.store.clock, Promise.resolve(merge(values)), tooSlow, signal)
      return [{ key: bytes, value: encodeValue(merged, this.codec) }]
    })
  }

  async batch(given: Iterable<TableChange<T>>, { signal }: CallOptions = {}): Promise<Receipt> {
    if (!(Symbol.iterator in Object(given))) throw new InvalidInputError('A batch is an array of changes.')
    const batch = new Batch(this.codec, 'batch')
    for (const change of given) batch.add(change)
    return commitChanges(this.handle, signal, () => batch.changes)
  }

  async transaction<Result>(work: TransactionWork<T, T, Result>, { signal }: CallOptions = {}): Promise<Result> {
    if (typeof work !== 'function') throw new InvalidInputError('A transaction needs a function, which is given tx.')
    const { store, graceMs, w } = this.handle
    const tooSlow = (): Error =>
      store.root.chunks.isFetching ? new UnavailableError(TOO_SLOW.reads) : new InvalidInputError(TOO_SLOW.transaction)
    const run = async (draft: Draft, aborting: AbortSignal | undefined): Promise<Result> => {
      const transaction = new OpenTransaction(draft, await draft.rowsWithGaps(), this.codec)
      const working = Promise.resolve(transaction.api).then(work)
      const result = await inTime(store.clock, working, tooSlow, aborting).finally(() => transaction.end())
      draft.change(transaction.changes)
      if (graceMs !== undefined && graceMs !== draft.state.graceMs) draft.amend({ graceMs })
      return result
    }
    return finishing(store.transact(signal, run, { w }), ({ result }) => result)
  }

  async snapshot({ signal }: CallOptions = {}): Promise<Snapshot<T>> {
    return this.snapshotOf(await this.handle.store.read(signal, this.handle))
  }

  async *diff(
    from: Snapshot<T>,
    to?: Snapshot<T>,
    options: CallOptions & InvalidValueOptions = {},
  ): AsyncGenerator<RowChange<T>> {
    const { signal } = options
    const [older, newer] = [this.snapshots.unwrap(from), to === undefined ? this : this.snapshots.unwrap(to)]
    const [before, after] = await Promise.all([older?.treeOf(signal), newer?.treeOf(signal)])
    const { chunks } = this.handle.store.root
    if (before?.chunks !== chunks || after?.chunks !== chunks)
      throw new InvalidInputError('A diff takes one or two snapshots of this very table, from this node.')
    const passed = new InvalidValues(options)
    for await (const change of abortable(diff(before, after), signal)) {
      const [was, is] = await Promise.all([
        this.decode(before, change.key, change.before.slice(0, 1)),
        this.decode(after, change.key, change.after.slice(0, 1)),
      ])
      // An invalid value that has been replaced or deleted must not hide that change, so it counts as no value.
      if (!passed.passOver(is.invalid)) yield { key: is.key, before: was.values[0], after: is.values[0] }
    }
    passed.finish()
  }

  async *watch({ signal }: CallOptions = {}): AsyncGenerator<Snapshot<T>> {
    let shown: Tree | undefined
    for await (const state of this.handle.store.watch(signal, this.handle)) {
      if (shown === undefined || (await mayDiffer(shown, state.rows))) yield this.snapshotOf(state)
      shown = state.rows
    }
  }

  async *changes(options: ChangesOptions<T> = {}): AsyncGenerator<ChangedRow<T>> {
    if (options.onReset !== undefined && typeof options.onReset !== 'function')
      throw new InvalidInputError('The option "onReset" is a function, which forgets the rows that you have.')
    for await (const row of follow(this.handle, this.codec, { ...options, since: this.startOf(options.since) })) {
      const { key, more, cursor } = row
      yield {
        ...(row.cells.length > 0
          ? { type: 'put', ...present(row, options) }
          : { type: 'delete', key, value: undefined, values: [] }),
        more,
        get cursor() {
          return cursor()
        },
      }
    }
  }

  acceptLoss({ signal }: CallOptions = {}): Promise<Receipt> {
    return acceptLoss(this.handle.store, signal, this.handle)
  }

  destroy({ signal }: CallOptions = {}): Promise<void> {
    return destroy(this.handle, signal)
  }

  private snapshotOf(state: State): Snapshot<T> {
    return this.snapshots.wrap(new StateReader(state, this.codec))
  }

  private startOf(since: ChangesOptions<T>['since']): string | State | undefined {
    if (since === undefined || since === null || typeof since === 'string') return since ?? undefined
    const reader = this.snapshots.unwrap(since)
    if (reader instanceof StateReader && reader.state.rows.chunks === this.handle.store.root.chunks) return reader.state
    throw new InvalidInputError('The option "since" is a cursor, or a snapshot of this very table from this node.')
  }
}

/**
 * Some commits change no row, such as those that free space, and a watch stays silent about them. If the two trees
 * cannot be compared, as when the older has been freed, it is safer to wake the watcher.
 */
async function mayDiffer(older: Tree, newer: Tree): Promise<boolean> {
  try {
    return (await diff(older, newer).next()).done !== true
  } catch {
    return true
  }
}

/** Limits how long a user's function may take. It runs inside a commit, so a hang would block the calls behind it. */
async function inTime<T>(
  clock: Clock,
  merging: Promise<T>,
  tooSlow: () => Error,
  signal: AbortSignal | undefined,
): Promise<T> {
  const late = Promise.withResolvers<never>()
  const cancel = clock.after(MAX_MERGE_MS, () => late.reject(tooSlow()))
  try {
    return await raceSignal(Promise.race([merging, late.promise]), signal)
  } finally {
    cancel()
  }
}

/** Removes every row, and ends the pins. */
export function destroy({ store, w }: TableHandle, signal: AbortSignal | undefined): Promise<void> {
  return store.collector.withCopies(w).destroy(signal)
}
