import { raceSignal } from 'race-signal'
import { worstOf, type Receipt } from '../dhash/write.ts'
import { UnavailableError } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'
import type { SpacePins } from '../pins/pins.ts'
import { ACTOR_BYTES } from '../records/kind.ts'
import type { RecordStore, WithStore } from '../records/store.ts'
import { ChunkWriter, type Dot } from './chunks.ts'
import { Collector } from './collector.ts'
import { Draft } from './draft.ts'
import { GenerationPins, Repinner, type BlocksOf } from './generations.ts'
import { Head } from './head.ts'
import { MAX_GROUP_CALLS } from './limits.ts'
import type { State } from './merge.ts'

/** What a table needs of its space. */
export interface TableHost {
  withStore: WithStore
  pins: SpacePins
  blocksOf: BlocksOf
}

/** It reads through the draft, and then makes its changes in one step that cannot fail, so that a call is all or nothing. */
export type Transaction<T> = (draft: Draft) => Promise<T> | T

interface Call {
  run: Transaction<unknown>
  signal: AbortSignal | undefined
  resolve(outcome: { result: unknown; receipt: Receipt }): void
  reject(error: unknown): void
}

/** One table as it is stored. A node has one of these for each, and users' tables and volumes are built on it. */
export class TableStore {
  readonly head: Head
  readonly pins: GenerationPins
  readonly collector: Collector
  private readonly waiting: Call[] = []
  private committing = false
  /** This node's last commit. After a failure there is none, so that a dot is never used twice. */
  private last: Dot | undefined

  constructor(
    readonly host: TableHost,
    name: string,
    /** What its pins are called in a listing. */
    label: string,
  ) {
    this.head = new Head(host.withStore, name)
    this.pins = new GenerationPins(host.pins, label)
    this.collector = new Collector(this)
  }

  read(signal: AbortSignal | undefined): Promise<State> {
    return this.host.withStore(signal, async (store) => {
      const { state } = await this.head.read(store)
      this.collector.plan(store, state)
      return state
    })
  }

  async *watch(signal: AbortSignal | undefined): AsyncGenerator<State> {
    const store = await this.host.withStore(signal, async (entered) => entered)
    yield* this.head.watch(store, AbortSignal.any([store.dhash.parts.stopping, ...(signal ? [signal] : [])]))
  }

  /** Calls that are made while a commit is under way go into the next one together. */
  commit<T>(signal: AbortSignal | undefined, run: Transaction<T>): Promise<{ result: T; receipt: Receipt }> {
    const outcome = new Promise<{ result: unknown; receipt: Receipt }>((resolve, reject) => {
      signal?.throwIfAborted()
      if (this.waiting.length >= MAX_WAITING_CALLS)
        throw new UnavailableError(
          `${MAX_WAITING_CALLS} calls are already waiting. Start fewer at once, or use a batch.`,
        )
      this.waiting.push({ run, signal, resolve, reject })
      if (!this.committing) void this.commitAll()
    })
    return raceSignal(outcome as Promise<{ result: T; receipt: Receipt }>, signal)
  }

  /** The pin to store a file under before a row can have it. */
  async contentPin(signal: AbortSignal | undefined): Promise<string> {
    await this.host.withStore(signal, async ({ author }) => author.keys.signer())
    const [pin] = (await this.read(signal)).pins
    if (pin !== undefined) return pin
    await this.commit(signal, (draft) => draft.amend({}))
    return this.contentPin(signal)
  }

  private async commitAll(): Promise<void> {
    this.committing = true
    while (this.waiting.length > 0) {
      let calls: Call[] | undefined
      const take = (): Call[] => (calls ??= this.waiting.splice(0, MAX_GROUP_CALLS))
      await this.host
        .withStore(undefined, (store) => this.commitGroup(store, take))
        .catch((error: unknown) => {
          for (const call of take()) call.reject(error)
        })
    }
    this.committing = false
  }

  private async commitGroup(store: RecordStore, take: () => Call[]): Promise<void> {
    const { head, pins } = this
    store.author.keys.signer()
    // Taken first, as a call has to replace whatever was acknowledged before it was made.
    const calls = take()
    const reading = await head.read(store)
    const dot = this.nextDot(store, reading.state)
    const writer = new ChunkWriter(store, head.chunks, dot)
    const draft = new Draft(reading.state, dot, writer)
    const results = new Map<Call, unknown>()
    for (const call of calls.filter(({ signal }) => signal?.aborted !== true)) {
      try {
        results.set(call, await call.run(draft))
      } catch (error) {
        call.reject(error)
      }
    }

    let receipt: Receipt = { copies: 0, degraded: false }
    if (draft.changed) {
      this.last = undefined
      const destroyed = reading.state.pins.length > 0 && (await draft.rows()).top === undefined
      if (draft.state.pins.length === 0 && !destroyed) {
        draft.amend({
          pins: [await pins.create(store)],
          generation: draft.state.generation + 1,
          generationAtMs: dot.atMs,
        })
      }
      const root = await draft.finish()
      const [pin] = root.pins
      const [receipts, relied] = await Promise.all([
        pin === undefined ? ([] as Receipt[]) : writer.send(pin),
        pins.read(store, draft.borrows ? root.pins : root.pins.slice(0, 1), false),
        pin && new Repinner(store, head.chunks, this.host.blocksOf, pin).cells(draft.strays),
      ])
      receipts.push(await head.write(store, reading, root))
      // A collector that has not seen this commit cannot have seen these versions, and so cannot end their pins.
      await pins.rewrite(store, relied, false)
      this.last = dot
      receipt = receipts.reduce((a, b) => worstOf(a, b))
      this.collector.plan(store, { ...draft.state, littered: root.littered }, root.history?.count)
    }
    for (const [call, result] of results) call.resolve({ result, receipt: worstOf(receipt) })
  }

  /**
   * Its time is after that of every commit seen, so a later version is the latest whatever the clocks say. It leaves
   * a moment between for the snapshot of their merge.
   */
  private nextDot(store: RecordStore, { context }: State): Dot {
    const atMs = Math.max(Math.floor(store.wallMs()), (context[0]?.atMs ?? 0) + 2)
    const { actor, counter } = this.last ?? { actor: store.author.randomBytes(ACTOR_BYTES), counter: 0 }
    return { actor, counter: counter + 1, atMs }
  }
}
