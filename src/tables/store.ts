import { raceSignal } from 'race-signal'
import { worstOf, type Receipt, type WriteOptions } from '../dhash/client/write.ts'
import { UnavailableError, unlessUnavailable } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'
import type { PinRecord } from '../pins/pin-record.ts'
import type { SpacePins } from '../pins/pins.ts'
import { ACTOR_BYTES } from '../records/kind.ts'
import { degradedIf, type RecordStore, type WithStore } from '../records/store.ts'
import type { RingClock } from '../time/ring-clock.ts'
import { ChunkWriter, LostPartError, type Dot } from './chunks.ts'
import { Collector } from './collector.ts'
import type { CommitOptions, Committed, Transaction } from './commit.ts'
import { Draft } from './draft.ts'
import { GenerationPins } from './generations.ts'
import { FUTURE_MS, MAX_GROUP_CALLS } from './limits.ts'
import { Repinner, type BlocksOf } from './repinner.ts'
import { RootRecord, type Reading } from './root-record.ts'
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

interface Call {
  run: Transaction<unknown>
  options: CommitOptions
  signal: AbortSignal | undefined
  resolve(outcome: Committed<unknown>): void
  reject(error: unknown): void
}

/** One table as it is stored. A node has one of these for each, and users' tables and volumes are built on it. */
export class TableStore {
  readonly head: RootRecord
  readonly pins: GenerationPins
  readonly collector: Collector
  /** That of the running node, from the table's first read or commit on. */
  clock!: RingClock
  private readonly waiting: Call[] = []
  private committing = false
  /** This node's last commit. After a failure there is none, so that a dot is never used twice. */
  private last: Dot | undefined

  constructor(
    readonly host: TableHost,
    name: string,
    /** What its pins are called in a listing, in brackets. */
    label: string,
  ) {
    this.head = new RootRecord(host.withStore, name, label.slice(1, -1).slice(0, 100))
    this.pins = new GenerationPins(host.pins, name, label)
    this.collector = new Collector(this)
  }

  async read(signal: AbortSignal | undefined, access: Access = {}): Promise<State> {
    return (await this.reading(signal, access)).state
  }

  /** Unless `allowStale` is set, it fails if the state cannot be proven to be the newest. */
  reading(signal: AbortSignal | undefined, { allowStale, w }: Access = {}): Promise<Reading> {
    return this.host.withStore(signal, async (store) => {
      this.clock = store.dhash.clock
      const reading = await (allowStale === true ? this.head.read(store) : this.head.readProven(store))
      checkReached(reading, w)
      // The read is right whether or not the ring takes back the commit that it has lost.
      if (reading.unsaved && !this.committing && store.author.keys.writable)
        await this.commit(undefined, () => undefined, { w }).catch(store.dhash.onError)
      this.collector.plan(store, reading.state)
      return reading
    })
  }

  async *watch(signal: AbortSignal | undefined, { allowStale }: Access = {}): AsyncGenerator<State> {
    const store = await this.host.withStore(signal, async (entered) => entered)
    const either = AbortSignal.any([store.dhash.stopping, ...(signal ? [signal] : [])])
    yield* this.head.watch(store, () => this.reading(signal, { allowStale }), either)
  }

  /** Calls that are made while a commit is under way go into the next one together. */
  commit<T>(signal: AbortSignal | undefined, run: Transaction<T>, options: CommitOptions = {}): Promise<Committed<T>> {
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

  /** The first of the waiting calls, as far as they ask for the same number of copies. */
  private nextGroup(): Call[] {
    const { w } = this.waiting[0]!.options
    const end = this.waiting.findIndex(({ options }, index) => index === MAX_GROUP_CALLS || options.w !== w)
    return this.waiting.splice(0, end === -1 ? MAX_GROUP_CALLS : end)
  }

  private async commitGroup(store: RecordStore, take: () => Call[]): Promise<void> {
    const { head } = this
    this.clock = store.dhash.clock
    store.author.keys.signer()
    // Taken first, as a call has to replace whatever was acknowledged before it was made.
    const calls = take()
    const { w } = calls[0]!.options
    store.dhash.checkQuorum('w', w)
    const reading = await head.read(store)
    checkReached(reading, w)
    const dot = this.nextDot(store, reading.state)
    const writer = new ChunkWriter(store, head.chunks, dot)
    const draft = new Draft(reading.state, dot, writer, reading.doubt)
    if (reading.unsaved) draft.amend({})
    const results = new Map<Call, unknown>()
    for (const call of calls.filter(({ signal }) => signal?.aborted !== true)) {
      try {
        if (call.options.proven === true && reading.doubt !== undefined) throw reading.doubt
        results.set(call, await runPastLosses(call.run, draft))
      } catch (error) {
        call.reject(error)
      }
    }

    const frees = draft.frees || calls.every(({ options }) => options.frees)
    const { receipt, state } = draft.changed
      ? await this.save(store, { reading, draft, writer }, { w, frees })
      : { receipt: { copies: 0, degraded: false }, state: reading.state }
    for (const [call, result] of results) call.resolve({ result, receipt: worstOf(receipt), state })
  }

  /** Writes the chunks, then the root, and then the pins that the root relies on. */
  private async save(
    store: RecordStore,
    { reading, draft, writer }: { reading: Reading; draft: Draft; writer: ChunkWriter },
    options: WriteOptions,
  ): Promise<Omit<Committed<unknown>, 'result'>> {
    const { head, pins } = this
    const stale = reading.doubt !== undefined
    this.last = undefined
    const created = await this.pinIfNone(store, draft, options)
    const finished = await draft.finish()
    const [pin] = finished.pins
    const storeBlocks = async (files: Draft['files']): Promise<Receipt[]> => {
      if (pin === undefined) return []
      const repinner = new Repinner(store, head.chunks, this.host.blocksOf, pin, { ...options, mayDegrade: true })
      return (await Promise.all([writer.send(pin, options), repinner.files(files.map(({ file }) => file))]))[0]
    }
    // Borrowed content is under one of the table's pins, unless a collector beyond this node's reach has freed it.
    const strays = draft.files.filter((file) => (file.pin === undefined ? stale : file.pin !== pin))
    const borrows = draft.files.some((file) => file.pin === undefined)
    const [receipts, relied, commits] = await Promise.all([
      storeBlocks(strays),
      pins.read(store, borrows ? finished.pins : finished.pins.slice(0, 1), false),
      contextToSave(store, finished, draft.replaced, options),
    ]).catch(async (error: unknown) => {
      // No root names a new pin yet, so no collector would free what has been stored under it.
      await pins.end(store, created, finished, options).catch(store.dhash.onError)
      throw error
    })
    const saved = { ...finished, context: commits.dots, archives: commits.archives }
    receipts.push(await head.write(store, reading, saved, options))
    // A collector that has not seen this commit cannot have seen these versions, and so cannot end their pins.
    const renewed = await pins.renew(store, relied, saved, options)
    this.last = draft.dot

    // The pins may have ended, and blocks have gone, before that renewal. Only a new generation can have ended them.
    const { state } = (await unlessUnavailable(head.read(store))) ?? { state: saved }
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

  /** A table has no pin until it has something to keep. Gives the pin that it has made, if any. */
  private async pinIfNone(store: RecordStore, draft: Draft, options: WriteOptions): Promise<PinRecord[]> {
    if (draft.state.pins.length > 0 || (!draft.needsPin && (await draft.rows()).top === undefined)) return []
    const pin = await this.pins.create(store, options)
    draft.amend({ pins: [pin.id], generation: draft.state.generation + 1, generationAtMs: Math.floor(store.wallMs()) })
    return [pin]
  }

  /**
   * Its time is after that of every commit seen, so a later version is the latest whatever the clocks say. It leaves
   * a moment between for the snapshot of their merge.
   */
  private nextDot(store: RecordStore, { context }: State): Dot {
    const nowMs = Math.floor(store.wallMs())
    const atMs = Math.max(nowMs, (context[0]?.atMs ?? 0) + 2)
    const { actor, counter } = this.last ?? { actor: store.author.randomBytes(ACTOR_BYTES), counter: 0 }
    return { actor, counter: counter + 1, atMs, ...(atMs > nowMs + FUTURE_MS && { dateMs: nowMs }) }
  }
}

/**
 * A root of format 1 forgot all but its latest writers. Unless the context names the writer of a cell that has been
 * replaced, a merge would take that cell for a new one, and bring it back.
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

/** With no state in reach there is nothing to go by. Only a caller who has set `w` takes the table to be a new one. */
function checkReached({ versions, doubt }: Reading, w: number | undefined): void {
  if (doubt !== undefined && versions.length === 0 && w === undefined) throw doubt
}

async function runPastLosses<T>(run: Transaction<T>, draft: Draft): Promise<T> {
  for (;;) {
    try {
      return await run(draft)
    } catch (error) {
      if (!(error instanceof LostPartError && error.link !== undefined && (await draft.cut(error.link)))) throw error
    }
  }
}
