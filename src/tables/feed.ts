// Follows a table or a list. A feed moves in steps, each from one whole state to a later one, and gives the rows that
// differ. So it does not matter when a commit was made, or where its keys fall: it is given when it is merged.
//
// A table's step compares the trees of the two states. If those have been collected, the feed can still find what has
// been added (additions.ts), and uses that if it can prove that nothing else has happened. Otherwise its follower has
// to start again. A list has only additions, so it never needs an old tree.

import { concat } from 'uint8arrays/concat'
import { NotFoundError, UnavailableError } from '../errors.ts'
import type { InvalidValueOptions, ValueCodec } from '../records/api.ts'
import { InvalidValues } from '../records/invalid-values.ts'
import { sleep } from '../time/bell.ts'
import { readAhead } from '../time/read-ahead.ts'
import { Additions } from './additions.ts'
import type { ChangesOptions } from './api.ts'
import { LostPartError } from './chunks.ts'
import { formatCursor, parseCursor, rememberCommits, rememberRows } from './cursor.ts'
import type { Followed, Position, Remembered } from './cursor.ts'
import { diff, type Difference } from './diff.ts'
import { keyRange } from './keys.ts'
import { FEED_RETRY_MS, RANGE_WINDOW_CHUNKS } from './limits.ts'
import { lostOrAway } from './lost-or-collected.ts'
import { mergeStates } from './merge.ts'
import { abortable, decodeRow, type DecodedRow } from './reader.ts'
import { decodeState, type State } from './state.ts'
import type { Access, TableStore } from './store.ts'
import { Tree, type KeyRange } from './tree.ts'

export interface FeedOptions
  extends Pick<ChangesOptions<unknown>, 'prefix' | 'follow' | 'onReset' | 'signal'>, InvalidValueOptions {
  /** A cursor, or a state whose rows the follower has. */
  since?: string | State | undefined
  /** Set for a list. With no cursor, its items before this place are passed over. */
  list?: { start: number }
}

/** A row as it is now, with no cells if it has been deleted. */
export interface FeedRow<T> extends DecodedRow<T> {
  more: boolean
  /** A cursor takes far longer to make than a row, and many followers save only some. */
  cursor: () => string
}

/** The rows of a remembered state cannot be put together again. */
class RowsGoneError extends Error {}

/** What a feed has found out about the trees of the states in its position. An error says that they are out of reach. */
type OldTrees = 'readable' | 'gone' | UnavailableError

export async function* follow<T>(
  handle: Access & { store: TableStore },
  codec: ValueCodec<T>,
  options: FeedOptions,
): AsyncGenerator<FeedRow<T>> {
  const { signal, prefix = '' } = options
  const { root, host } = handle.store
  const range = keyRange({ prefix: options.prefix })
  const store = await host.withStore(signal, async (entered) => entered)
  const followed = { store, id: root.address(store).id, chunks: root.chunks, prefix }
  yield* abortable(new Feed(handle, followed, range, codec, options).run(), signal)
}

class Feed<T> {
  /** Just after the last row that was given. */
  private position: Position = { conflicts: false }
  /** The list's `start`, until the feed has a position. */
  private start: number | undefined

  constructor(
    private readonly handle: Access & { store: TableStore },
    private readonly followed: Followed,
    private readonly range: KeyRange,
    private readonly codec: ValueCodec<T>,
    private readonly options: FeedOptions,
  ) {}

  async *run(): AsyncGenerator<FeedRow<T>> {
    const { since, signal, follow, list } = this.options
    const { store } = this.handle
    if (since === undefined) this.start = list?.start
    else if (typeof since === 'string') this.position = await parseCursor(this.followed, since)
    // Which of a snapshot's rows have several values is not known without reading them all.
    else this.position = { from: await this.remember(since), conflicts: true }

    const states = follow === false ? [await store.read(signal, this.handle)] : store.watch(signal, this.handle)
    for await (const state of states) yield* this.reach(state)
  }

  /** Gives every change up to a state or a later one, through outages and collections. */
  private async *reach(first: State): AsyncGenerator<FeedRow<T>> {
    let state: State | undefined = first
    let oldTrees: OldTrees = 'readable'
    for (;;) {
      try {
        state ??= await this.handle.store.read(this.options.signal, this.handle)
        return yield* this.catchUp(state, oldTrees)
      } catch (error) {
        // An offline replica has the present state and not the old ones, and that may be enough.
        if (error instanceof UnavailableError && oldTrees === 'readable' && state !== undefined) oldTrees = error
        else [oldTrees, state] = [await this.survive(error), undefined]
      }
    }
  }

  /** Throws the error, unless another try may get past it. */
  private async survive(error: unknown): Promise<OldTrees> {
    const { store } = this.handle
    if (error instanceof RowsGoneError) return 'gone'
    if (!(error instanceof LostPartError)) return this.waitOut(error)
    // A missing part that the table no longer needs has been collected. One that it needs is lost, or out of reach.
    const judge = async (): Promise<unknown> =>
      (await error.isNeededBy((await store.read(this.options.signal)).rows)) ? lostOrAway(store, error) : undefined
    const failure = await judge().catch((other: unknown) => other)
    return failure === undefined ? 'gone' : this.waitOut(failure)
  }

  private async waitOut(error: unknown): Promise<OldTrees> {
    const { signal, follow } = this.options
    if (!(error instanceof UnavailableError) || follow === false) throw error
    const { clock, stopping } = this.followed.store.dhash
    await sleep(clock, FEED_RETRY_MS, AbortSignal.any([stopping, ...(signal ? [signal] : [])]))
    return 'readable'
  }

  private async *catchUp(state: State, oldTrees: OldTrees): AsyncGenerator<FeedRow<T>> {
    const { store } = this.followed
    const isList = this.options.list !== undefined
    const { from, to } = this.position
    let additions = new Additions(store, state)
    // The cursor may come from a node that has seen more. Only a proven read may take its follower back.
    if (!(await additions.includes(from)) || !(await additions.includes(to))) {
      state = await this.handle.store.read(this.options.signal)
      additions = new Additions(store, state)
      // The items of the step that was under way are not all here, so it cannot be finished.
      if (isList && !(await additions.includes(to))) this.position = { from, conflicts: false }
    }
    if (oldTrees !== 'readable' && !isList && !(await this.onlyAdded(additions))) {
      if (oldTrees !== 'gone') throw oldTrees
      await this.reset()
    }

    const present = await this.remember(state)
    if (this.start !== undefined) await this.skipTo(this.start, state.rows, present)
    const source = isList || oldTrees !== 'readable' ? additions : undefined
    if (this.position.to !== undefined) yield* this.step(this.position.to, source)
    yield* this.step(present, source)
  }

  /** Gives the rest of the rows that differ between the position's `from` and a later state. */
  private async *step(to: Remembered, additions: Additions | undefined): AsyncGenerator<FeedRow<T>> {
    const { from, after } = this.position
    const range = after === undefined ? this.range : { ...this.range, gte: concat([after, Uint8Array.of(0)]) }
    const differences =
      additions?.between(from, to, range) ?? diff(await this.rowsOf(from), await this.rowsOf(to), undefined, range)
    const rows = readAhead(differences, {
      admits: (_difference, queued) => queued < RANGE_WINDOW_CHUNKS,
      load: async ({ key, after: cells }: Difference) => ({
        keyBytes: key,
        row: await decodeRow(this.followed.chunks, key, cells, this.codec),
      }),
    })

    const give = (row: DecodedRow<T>, place: Omit<Position, 'conflicts'>): FeedRow<T> => {
      const position = (this.position = { ...place, conflicts: this.position.conflicts || row.cells.length > 1 })
      return { ...row, more: place.to !== undefined, cursor: () => formatCursor(this.followed, position) }
    }
    // Each row is held back until the next is known, so that the cursor of the last one has no need of `from`.
    let held: { keyBytes: Uint8Array; row: DecodedRow<T> } | undefined
    const passed = new InvalidValues(this.options)
    for await (const next of rows) {
      if (passed.passOver(next.row.invalid)) continue
      if (held !== undefined) yield give(held.row, { from, to, after: held.keyBytes })
      held = next
    }
    if (held === undefined) this.position = { from: to, conflicts: this.position.conflicts }
    else yield give(held.row, { from: to })
    passed.finish()
  }

  private async remember(state: State): Promise<Remembered> {
    if (this.options.list !== undefined) return rememberCommits(state)
    return rememberRows(state, await state.rows.count(this.range))
  }

  private async rowsOf(state: Remembered | undefined): Promise<Tree> {
    const { store, chunks } = this.followed
    if (state === undefined) return new Tree(chunks, undefined)
    if (state.rows !== undefined) return state.rows
    if (!state.hasRows || state.roots.length === 0) throw new RowsGoneError()
    const roots = state.roots.map((root) => decodeState(chunks, root))
    const { rows } = await mergeStates(store, roots)
    if (rows.hasGapIn(this.range)) throw new RowsGoneError()
    return (state.rows = rows)
  }

  /** A row can lose one of its concurrent values and gain none, and a count of rows would not show that. */
  private async onlyAdded(additions: Additions): Promise<boolean> {
    const { from, to, conflicts } = this.position
    return !conflicts && (await additions.keepsRowsOf(from, this.range)) && additions.keepsRowsOf(to, this.range)
  }

  private async reset(): Promise<void> {
    const { onReset } = this.options
    if (onReset === undefined)
      throw new NotFoundError(
        'The table no longer has the state that its changes were followed to, so it cannot tell which rows have been ' +
          'deleted since. Forget the rows that you have and start again with no cursor, or give the option "onReset".',
      )
    await onReset()
    this.position = { conflicts: false }
  }

  /** Begins a list's feed as if it had already given the items before a place. */
  private async skipTo(start: number, rows: Tree, present: Remembered): Promise<void> {
    const length = rows.top?.count ?? 0
    const skipped = Math.min(start < 0 ? Math.max(length + start, 0) : start, length)
    if (skipped > 0) {
      for await (const { key } of rows.rows({ offset: skipped - 1, limit: 1 }))
        this.position = { to: present, after: key, conflicts: false }
    }
    this.start = undefined
  }
}
