// Runs a table's transactions on one node. An attempt takes a turn at the table's register, reads the table with proof,
// runs the waiting calls on one draft, and hands the new root to the register, which takes it only if no other came first.
// See "Transactions" in protocols/tables.md.

import { describeFailures } from '../dhash/client/scope-call.ts'
import type { Receipt } from '../dhash/client/write.ts'
import { messageOf, OutcomeUnknownError, TooFewCopiesError, UnavailableError } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'
import { recordKey } from '../records/kind.ts'
import type { RecordStore, WithStore } from '../records/store.ts'
import { ConflictError, OvertakenError, SwapInDoubtError, Turn } from '../registers/turn.ts'
import { sleep } from '../time/bell.ts'
import type { Dot } from './chunks.ts'
import type { CommitOptions, Committed, Edit, TransactionEdit } from './commit.ts'
import { Committer, runPastLosses, type Begun, type CommittedTable } from './committer.ts'
import { MAX_GROUP_CALLS, TRANSACTION_TIME } from './limits.ts'
import { commitsOf } from './state.ts'

export type TransactionOptions = Pick<CommitOptions, 'w' | 'frees'>

interface TransactedTable extends CommittedTable {
  host: CommittedTable['host'] & { withStore: WithStore }
  commit<T>(signal: AbortSignal | undefined, run: Edit<T>, options: CommitOptions): Promise<Committed<T>>
}

/** A run of a call whose changes went into a commit that may have been made. */
interface Attempt {
  dot: Dot
  result: unknown
}

interface Call {
  run: TransactionEdit<unknown>
  options: TransactionOptions
  signal: AbortSignal | undefined
  /** A retry shares these with the call that it repeats. */
  attempts: Attempt[]
  /** `running`: its changes may be going into the draft at this moment. */
  stage: 'waiting' | 'running' | 'over'
  resolve(outcome: Committed<unknown>): void
  reject(error: unknown): void
  /** Fails it with this error, or if an attempt may have been committed, as having an unknown outcome. */
  fail(error: unknown): void
}

/** What a call has given, or thrown, in one attempt. It stands only if the register has not changed. */
type Outcome = { result: unknown } | { error: unknown }

export class Transactions {
  private readonly waiting: Call[] = []
  private readonly committer: Committer
  private running = false
  private marking: 'unknown' | 'degraded' | 'done' = 'unknown'

  constructor(private readonly table: TransactedTable) {
    this.committer = new Committer(table)
  }

  /** Calls that are made while an attempt is under way go into the next one together, in order. */
  run<T>(
    signal: AbortSignal | undefined,
    run: TransactionEdit<T>,
    options: TransactionOptions,
    attempts: Attempt[] = [],
  ): Promise<Committed<T>> {
    const { promise, resolve, reject } = Promise.withResolvers<Committed<unknown>>()
    const onAbort = (): void => (call.stage === 'waiting' ? call.fail(signal!.reason) : undefined)
    const end = (): void => {
      call.stage = 'over'
      signal?.removeEventListener('abort', onAbort)
    }
    const retry = (again?: { signal?: AbortSignal | undefined }): Promise<unknown> =>
      this.run(again?.signal, run, options, attempts)
    const call: Call = {
      run,
      options,
      signal,
      attempts,
      stage: 'waiting',
      resolve: (outcome) => (end(), resolve(outcome)),
      reject: (error) => (end(), reject(error)),
      fail: (error) =>
        call.reject(attempts.length === 0 ? asUncommitted(error) : new OutcomeUnknownError(error, retry)),
    }
    signal?.addEventListener('abort', onAbort)
    if (signal?.aborted === true) onAbort()
    else if (this.waiting.length < MAX_WAITING_CALLS) this.waiting.push(call)
    else call.fail(new UnavailableError(`${MAX_WAITING_CALLS} transactions are already waiting. Start fewer at once.`))
    if (!this.running) void this.runAll()
    return promise as Promise<Committed<T>>
  }

  private async runAll(): Promise<void> {
    const { waiting } = this
    this.running = true
    while (waiting.length > 0) {
      const { w } = waiting[0]!.options
      const end = waiting.findIndex(({ options }, index) => index === MAX_GROUP_CALLS || options.w !== w)
      const calls = waiting.splice(0, end === -1 ? waiting.length : end)
      await this.table.host
        .withStore(undefined, (store) => this.runGroup(store, calls))
        .catch((error: unknown) => unfinished(calls).forEach((call) => call.fail(error)))
    }
    this.running = false
  }

  /** Tries until every call is over, or throws the error for those that are not. */
  private async runGroup(store: RecordStore, calls: Call[]): Promise<void> {
    const { clock, stopping } = store.dhash
    const late = new AbortController()
    const stopTimer = clock.after(TRANSACTION_TIME.totalMs, () => late.abort(tooBusy()))
    const signal = AbortSignal.any([stopping, late.signal])
    try {
      for (let failures = 0; unfinished(calls).length > 0;) {
        signal.throwIfAborted()
        const startedAt = clock.now()
        await this.attempt(store, calls, signal).catch(async (error: unknown) => {
          if (error instanceof ConflictError || error instanceof OvertakenError) return
          // A host that has just died fails a call at once, and the next attempt goes around it. A slow failure would
          // only be repeated, but is worth that if it may tell what became of a commit.
          const isWorthRetrying =
            error instanceof SwapInDoubtError || clock.now() - startedAt < TRANSACTION_TIME.quickFailureMs
          if (!(error instanceof UnavailableError) || !isWorthRetrying || ++failures > TRANSACTION_TIME.failures)
            throw error
          await sleep(clock, TRANSACTION_TIME.pauseMs * (failures - 1), signal)
        })
      }
    } finally {
      stopTimer()
    }
  }

  private async attempt(store: RecordStore, calls: Call[], signal: AbortSignal): Promise<void> {
    const { root } = this.table
    const { w } = calls[0]!.options
    store.dhash.checkQuorum('w', w)
    await store.author.keys.prepareToWrite()
    await this.noteRegisterInRoot(store, calls[0]!.options)
    const turn = await Turn.take(store, root.address(store), signal)
    try {
      await root.takeAgreed(store, turn.value.root)
      const begun = this.committer.begin(store, await root.readProven(store))
      const outcomes = await this.earlierOutcomes(store, begun, calls)
      await this.runCalls(store, begun, calls, outcomes)
      const committed = await this.commit(store, begun, calls, turn)
      for (const [call, outcome] of outcomes) {
        if (call.stage === 'over') continue
        if ('result' in outcome) call.resolve({ ...committed, result: outcome.result })
        else call.reject(outcome.error)
      }
    } finally {
      turn.release()
    }
  }

  /** The collector has to know of a table's register before that can hold a root, so an ordinary commit says so first. */
  private async noteRegisterInRoot(store: RecordStore, options: TransactionOptions): Promise<void> {
    if (this.marking === 'done') return
    // After a degraded commit this node reads its own mark, which a collector may not.
    const run: Edit<void> = (draft) =>
      draft.state.hasRegister && this.marking === 'unknown' ? undefined : draft.amend({ hasRegister: true })
    const commit = this.table.commit(undefined, run, {
      w: copiesFor(store, options),
      frees: options.frees,
      proven: true,
    })
    const { receipt } = await commit.catch((error: unknown) => {
      this.marking = 'degraded'
      throw error
    })
    const isSure = !receipt.degraded || store.dhash.isAlone(recordKey(this.table.root.address(store).id))
    this.marking = isSure ? 'done' : 'degraded'
    if (!isSure) throw new UnavailableError('Too few hosts answer for a transaction. Retry when more are back.')
  }

  /**
   * Gives the results of the calls whose earlier attempts went through. A table's context tells, as it names every commit.
   * If there has been any attempt, this one commits, even if no call changes a row. That shuts out an earlier swap which
   * is still on its way, and publishes one that has reached only some of the holders.
   */
  private async earlierOutcomes(
    store: RecordStore,
    { reading, draft }: Begun,
    calls: Call[],
  ): Promise<Map<Call, Outcome>> {
    const outcomes = new Map<Call, Outcome>()
    const hasSeen = store.coverageOf(commitsOf(reading.state))
    for (const call of unfinished(calls)) {
      if (call.attempts.length > 0) draft.amend({})
      for (const { dot, result } of call.attempts) if (await hasSeen(dot)) outcomes.set(call, { result })
    }
    return outcomes
  }

  /** Calls that are left when the time for a group is up wait for the next turn, so that other nodes get theirs. */
  private async runCalls(
    store: RecordStore,
    { draft }: Begun,
    calls: Call[],
    outcomes: Map<Call, Outcome>,
  ): Promise<void> {
    const { clock } = store.dhash
    const startedAt = clock.now()
    for (const [index, call] of calls.entries()) {
      if (clock.now() - startedAt > TRANSACTION_TIME.groupMs) {
        this.waiting.unshift(...calls.splice(index))
        break
      }
      if (call.stage === 'over' || outcomes.has(call)) continue
      const { edits, dot } = draft
      // Two retries of one transaction may be in one group.
      if (call.attempts.at(-1)?.dot === dot) {
        outcomes.set(call, { result: call.attempts.at(-1)!.result })
        continue
      }
      call.stage = 'running'
      try {
        const result = await runPastLosses(() => call.run(draft, call.signal), draft)
        outcomes.set(call, { result })
        if (draft.edits > edits) call.attempts.push({ dot, result })
      } catch (error) {
        outcomes.set(call, { error })
      }
      call.stage = 'waiting'
      if (call.signal?.aborted === true) call.fail(call.signal.reason)
    }
  }

  private async commit(
    store: RecordStore,
    begun: Begun,
    calls: Call[],
    turn: Turn,
  ): Promise<Omit<Committed<unknown>, 'result'>> {
    const { reading, draft } = begun
    if (!draft.changed) {
      await turn.swap()
      return { receipt: { copies: 0, degraded: false }, state: reading.state }
    }
    draft.amend({ hasRegister: true })
    const w = copiesFor(store, calls[0]!.options)
    let mayBeCommitted = false
    const deliver = async (root: Uint8Array): Promise<Receipt> => {
      try {
        const copies = await turn.swap(root, w)
        mayBeCommitted = true
        return { copies, degraded: copies < store.dhash.quorum }
      } catch (error) {
        mayBeCommitted = error instanceof SwapInDoubtError
        throw error
      }
    }
    const frees = draft.frees || calls.every(({ options }) => options.frees)
    try {
      return await this.committer.save(store, begun, { w, frees }, { undoable: false, whole: true, deliver })
    } catch (error) {
      if (mayBeCommitted) throw error instanceof SwapInDoubtError ? error : new SwapInDoubtError(messageOf(error))
      for (const { attempts } of calls) if (attempts.at(-1)?.dot === draft.dot) attempts.pop()
      throw error
    }
  }
}

function unfinished(calls: Call[]): Call[] {
  return calls.filter(({ stage }) => stage !== 'over')
}

/** A caller may ask for more copies than usual. With fewer, the next transaction could miss this one's chunks. */
function copiesFor({ dhash }: RecordStore, { w }: TransactionOptions): number | undefined {
  return w !== undefined && w > dhash.quorum ? w : undefined
}

/** The error for a write with too few copies says that it may yet be read, which is never so of a transaction. */
function asUncommitted(error: unknown): unknown {
  if (!(error instanceof TooFewCopiesError)) return error
  const causes = describeFailures(error.failures)
  return new UnavailableError(`The transaction was not made, as too few hosts could store it: ${causes}.`, error)
}

function tooBusy(): UnavailableError {
  return new UnavailableError(
    `The transaction could not commit within ${TRANSACTION_TIME.totalMs / 1000} s. Keep transactions on this table short, or spread them over several.`,
  )
}
