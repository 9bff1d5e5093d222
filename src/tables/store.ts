// The read and commit path of one table. A table is a tree of chunks, which never change, under one root record. A
// commit reads the root, runs the waiting calls on a `Draft`, and stores the new chunks and a new root. Writers take no
// lock: concurrent roots are merged by whoever reads them. protocols/tables.md gives the steps.

import { raceSignal } from 'race-signal'
import { worstOf, type Receipt, type WriteOptions } from '../dhash/client/write.ts'
import { UnavailableError, unlessUnavailable } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'
import type { PinRecord } from '../pins/pin-record.ts'
import type { SpacePins } from '../pins/pins.ts'
import type { Address } from '../records/author.ts'
import { ACTOR_BYTES, recordKey } from '../records/kind.ts'
import { degradedIf, type RecordStore, type WithStore } from '../records/store.ts'
import type { RingClock } from '../time/ring-clock.ts'
import { ChunkWriter, LostPartError, type Dot } from './chunks.ts'
import { Collector } from './collector.ts'
import type { CommitOptions, Committed, Transaction } from './commit.ts'
import { Draft } from './draft.ts'
import { GenerationPins } from './generations.ts'
import { FUTURE_MS, MAX_GROUP_CALLS, SLOW_COMMIT_MS } from './limits.ts'
import { Repinner, type BlocksOf } from './repinner.ts'
import { RootRecord, type RootReading } from './root-record.ts'
import { commitsOf, joinDots, type Commits, type State } from './state.ts'

/** What a table needs of its space. */
export interface TableHost {
  withStore: WithStore
  pins: SpacePins
  blocksOf: BlocksOf
}

/** What a caller is ready to accept while hosts are out of reach. */
export interface Access {
  /** Reads give the last state in reach, if they cannot prove that it is the newest. */
  allowStale?: boolean | undefined
  /** How many hosts must flush each write. */
  w?: number | undefined
}

/**
 * Gives the state that a commit is to start from, in place of the one that was read. It must have stored every block
 * that this state adds, under the state's first pin.
 */
export type Rebase = (store: RecordStore, reading: RootReading) => Promise<RootReading>

export interface Call {
  run: Transaction<unknown>
  options: CommitOptions & { rebase?: Rebase }
  signal: AbortSignal | undefined
  resolve(outcome: Committed<unknown>): void
  reject(error: unknown): void
}

/** One table as it is stored. A node has one `TableStore` for each table. Users' tables and volumes are built on it. */
export class TableStore {
  readonly root: RootRecord
  readonly pins: GenerationPins
  readonly collector: Collector
  /** The running node's clock. It is set by the table's first read or commit. */
  clock!: RingClock
  private readonly waiting: Call[] = []
  private committing = false
  /**
   * The dot of this node's last commit. A failed commit leaves it unset, so that the next commit picks a new actor and
   * no dot is ever used twice.
   */
  private last: Dot | undefined

  constructor(
    readonly host: TableHost,
    name: string | Address,
    /** What its pins are called in a listing, in brackets. */
    label: string,
  ) {
    this.root = new RootRecord(host.withStore, name, label.slice(1, -1).slice(0, 100))
    this.pins = new GenerationPins(host.pins, this.root, label)
    this.collector = new Collector(this)
  }

  async read(signal: AbortSignal | undefined, access: Access = {}): Promise<State> {
    return (await this.reading(signal, access)).state
  }

  /** Unless `allowStale` is set, it fails if the state cannot be proven to be the newest. */
  reading(signal: AbortSignal | undefined, { allowStale, w }: Access = {}): Promise<RootReading> {
    return this.host.withStore(signal, async (store) => {
      this.clock = store.dhash.clock
      const reading = await (allowStale === true ? this.root.read(store) : this.root.readProven(store))
      checkReached(reading, w)
      // The ring has lost a commit that this node remembers, and an empty commit stores it again. The read is right
      // even if that fails.
      if (reading.unsaved && !this.committing && store.author.keys.writable)
        await this.commit(undefined, () => undefined, { w }).catch(store.dhash.onError)
      this.collector.plan(store, reading.state)
      return reading
    })
  }

  async *watch(signal: AbortSignal | undefined, { allowStale }: Access = {}): AsyncGenerator<State> {
    const store = await this.host.withStore(signal, async (entered) => entered)
    const either = AbortSignal.any([store.dhash.stopping, ...(signal ? [signal] : [])])
    yield* this.root.watch(store, () => this.reading(signal, { allowStale }), either)
  }

  /** Calls that are made while a commit is under way go into the next one together. */
  commit<T>(
    signal: AbortSignal | undefined,
    run: Transaction<T>,
    options: Call['options'] = {},
  ): Promise<Committed<T>> {
    const outcome = new Promise<Committed<unknown>>((resolve, reject) => {
      signal?.throwIfAborted()
      if (this.waiting.length >= MAX_WAITING_CALLS)
        throw new UnavailableError(
          `${MAX_WAITING_CALLS} calls are already waiting. Start fewer at once, or use a batch.`,
        )
      this.waiting.push({ run, options, signal, resolve, reject })
      if (!this.committing) void this.commitAll()
    })
    return raceSignal(outcome as Promise<Committed<T>>, signal)
  }

  /** The pin to store a file under before a row can have it. */
  async contentPin(signal: AbortSignal | undefined, { w }: Access = {}): Promise<string> {
    await this.host.withStore(signal, async ({ author }) => author.keys.signer())
    const [pin] = (await this.read(signal, { allowStale: true, w })).pins
    if (pin !== undefined) return pin
    await this.commit(signal, (draft) => (draft.needsPin = true), { w })
    return this.contentPin(signal, { w })
  }

  private async commitAll(): Promise<void> {
    this.committing = true
    while (this.waiting.length > 0) {
      let calls: Call[] | undefined
      const take = (): Call[] => (calls ??= this.nextGroup())
      await this.host
        .withStore(undefined, (store) => this.commitGroup(store, take))
        .catch((error: unknown) => {
          for (const call of take()) call.reject(error)
        })
    }
    this.committing = false
  }

  /** Takes calls from the front of the queue, up to the first that asks for a different number of copies, or base. */
  private nextGroup(): Call[] {
    const { w, rebase } = this.waiting[0]!.options
    const end = this.waiting.findIndex(
      ({ options }, index) => index === MAX_GROUP_CALLS || options.w !== w || options.rebase !== rebase,
    )
    return this.waiting.splice(0, end === -1 ? MAX_GROUP_CALLS : end)
  }

  protected async commitGroup(store: RecordStore, take: () => Call[]): Promise<void> {
    const { root } = this
    this.clock = store.dhash.clock
    await store.author.keys.prepareToWrite()
    // The calls are chosen before the root is read. A call that joined later could miss a write that was acknowledged
    // before the call was made, and so fail to replace it.
    const calls = take()
    const { w, rebase } = calls[0]!.options
    store.dhash.checkQuorum('w', w)
    let reading = await root.read(store)
    checkReached(reading, w)
    if (rebase !== undefined) reading = await rebase(store, reading)
    const dot = this.nextDot(store, reading.state)
    const writer = new ChunkWriter(store, root.chunks, dot)
    const draft = new Draft(reading.state, dot, writer, reading.doubt)
    if (reading.unsaved) draft.amend({})
    const results = new Map<Call, unknown>()
    for (const call of calls.filter(({ signal }) => signal?.aborted !== true)) {
      try {
        if (call.options.ownerOnly !== undefined) store.author.keys.checkMayDestroy(call.options.ownerOnly)
        if (call.options.proven === true && reading.doubt !== undefined) throw reading.doubt
        results.set(call, await runPastLosses(call.run, draft))
      } catch (error) {
        call.reject(error)
      }
    }

    const frees = draft.frees || calls.every(({ options }) => options.frees)
    const undoable = calls.some(({ options }) => options.undoable)
    const { receipt, state } = draft.changed
      ? await this.save(store, { reading, draft, writer }, { w, frees }, { undoable, whole: rebase !== undefined })
      : { receipt: { copies: 0, degraded: false }, state: reading.state }
    for (const [call, result] of results) call.resolve({ result, receipt: worstOf(receipt), state })
  }

  /** Writes the chunks, then the root, and then the pins that the root relies on. */
  private async save(
    store: RecordStore,
    { reading, draft, writer }: { reading: RootReading; draft: Draft; writer: ChunkWriter },
    options: WriteOptions,
    { undoable, whole }: Record<'undoable' | 'whole', boolean>,
  ): Promise<Omit<Committed<unknown>, 'result'>> {
    const { root, pins } = this
    const stale = reading.doubt !== undefined
    const startedAtMs = store.wallMs()
    this.last = undefined
    const created = await this.pinIfNone(store, draft, options)
    const finished = await draft.finish()
    const [pin] = finished.pins
    const storeBlocks = async (files: Draft['files']): Promise<Receipt[]> => {
      if (pin === undefined) return []
      const repinner = new Repinner(store, root.chunks, this.host.blocksOf, pin, { ...options, mayDegrade: true })
      return (await Promise.all([writer.send(pin, options), repinner.files(files.map(({ file }) => file))]))[0]
    }
    // A file that was stored under another pin needs the current pin too. A borrowed file, which a row or snapshot
    // already has, is under one of the table's pins. But if our read was stale, a collector that this node cannot reach
    // may have freed it, so it is pinned again. A replica has no pins, and only makes sure that it has each file.
    const filesToRepin = draft.files.filter(
      (file) => store.dhash.isReplica || (file.pin === undefined ? stale : file.pin !== pin),
    )
    const borrows = draft.files.some((file) => file.pin === undefined)
    const [receipts, relied, commits] = await Promise.all([
      storeBlocks(filesToRepin),
      pins.read(store, borrows ? finished.pins : finished.pins.slice(0, 1), false),
      contextToSave(store, finished, draft.replaced, options),
    ]).catch(async (error: unknown) => {
      // No root names a new pin yet, so no collector would free what has been stored under it.
      await pins.end(store, created, finished, options).catch(store.dhash.onError)
      throw error
    })
    // A replica sends again only what the ring's root lacks, so no root may name a chunk that has too few copies.
    if (whole && receipts.some(({ degraded }) => degraded) && !store.dhash.isAlone(recordKey(root.address(store).id)))
      throw new UnavailableError('Too few hosts took a block for every reader to find it. It will be sent again.')
    const saved = { ...finished, context: commits.dots, archives: commits.archives }
    // If this machine has slept since the files were stored, they may have been freed. A root that named them would
    // replace readable files with lost ones, so they are looked for again, which fails if they are gone.
    if (draft.files.length > 0) {
      // The agreed time shows a sleep only once the hosts have been asked again.
      const asking = store.dhash.clock.synced()
      if (asking !== undefined) await asking
      if (store.wallMs() - startedAtMs > SLOW_COMMIT_MS) await storeBlocks(draft.files)
    }
    receipts.push(await root.write(store, reading, saved, { ...options, undoable }))
    // Each renewal is a version of the pin that names this commit. A collector ends only the versions whose commits it
    // has seen, so one that has missed this commit cannot end the pins that it relies on.
    const renewed = await pins.renew(store, relied, saved, options)
    this.last = draft.dot

    // A collector may have ended the pins, and blocks may have been freed, before the renewal arrived. That takes a new
    // generation, so read the root again, and store the blocks again if the generation has changed.
    const { state } = (await unlessUnavailable(root.read(store))) ?? { state: saved }
    const unneeded = renewed.filter(({ id }) => !state.pins.includes(id))
    if (state.generation !== saved.generation && state.pins.includes(pin!)) await storeBlocks(draft.files)
    await unlessUnavailable(pins.end(store, unneeded, state, options))
    this.collector.plan(store, state)
    return {
      receipt: degradedIf(
        stale || draft.writesAmong(saved.rowGaps),
        receipts.reduce((a, b) => worstOf(a, b)),
      ),
      state,
    }
  }

  /** A table has no pin until it has something to keep. Creates the first pin if one is due, and returns it. */
  private async pinIfNone(store: RecordStore, draft: Draft, options: WriteOptions): Promise<PinRecord[]> {
    if (draft.state.pins.length > 0 || (!draft.needsPin && (await draft.rows()).top === undefined)) return []
    const pin = await this.pins.create(store, options)
    draft.amend({ pins: [pin.id], generation: draft.state.generation + 1, generationAtMs: Math.floor(store.wallMs()) })
    return [pin]
  }

  /**
   * The dot for the next commit. Clocks can be wrong, so its time is put after that of every commit seen, which makes a
   * later version sort as the latest. The step is 2 ms, to leave 1 ms for the snapshot of the merged state.
   */
  private nextDot(store: RecordStore, { context }: State): Dot {
    const nowMs = Math.floor(store.wallMs())
    const atMs = Math.max(nowMs, (context[0]?.atMs ?? 0) + 2)
    const { actor, counter } = this.last ?? { actor: store.author.randomBytes(ACTOR_BYTES), counter: 0 }
    return { actor, counter: counter + 1, atMs, ...(atMs > nowMs + FUTURE_MS && { dateMs: nowMs }) }
  }
}

/**
 * The context to store in the new root, with its oldest writers moved to archives. A root of format 1 forgot all but
 * its latest writers. If the context does not name the writer of a replaced cell, a merge takes that cell for a new one
 * and brings it back. So the writers of the `replaced` cells are added where they are missing.
 */
async function contextToSave(
  store: RecordStore,
  state: State,
  replaced: Dot[],
  options: WriteOptions,
): Promise<Commits> {
  const hasSeen = store.coverageOf(commitsOf(state))
  const writers = joinDots(replaced)
  // Naming a writer twice does no harm, so a commit need not fail for an archive that is out of reach.
  const seen = await unlessUnavailable(Promise.all(writers.map((dot) => hasSeen(dot))))
  const dots = joinDots([...state.context, ...writers.filter((_, index) => seen?.[index] !== true)])
  return store.shorten({ dots, archives: state.archives, direct: 1 }, options)
}

/**
 * Fails if the read found no root and could not prove that there is none, since the table may exist on hosts that are
 * away. A caller who has set `w` accepts that risk, and treats the table as new.
 */
function checkReached({ versions, doubt }: RootReading, w: number | undefined): void {
  if (doubt !== undefined && versions.length === 0 && w === undefined) throw doubt
}

/** Runs a transaction. Each time it meets a lost chunk, cuts that chunk out of the draft and runs it again. */
async function runPastLosses<T>(run: Transaction<T>, draft: Draft): Promise<T> {
  for (;;) {
    try {
      return await run(draft)
    } catch (error) {
      if (!(error instanceof LostPartError && error.link !== undefined && (await draft.cut(error.link)))) throw error
    }
  }
}
