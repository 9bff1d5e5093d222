import { messageOf } from '../../errors.ts'
import { causeOf } from './database.ts'
import { MAX_BATCH_CALLS, RESERVE_BYTES, SHRINK_DELAY_MS } from './limits.ts'
import { isWrite } from './messages.ts'
import type { Batch, Call, Failure, FileNews, Outcome, Totals } from './messages.ts'
import { Reserve } from './reserve.ts'
import { freeBytes } from './space.ts'
import type { Tables } from './tables.ts'

interface Job {
  id: number
  call: Call
}

const FULL: Failure = { cause: 'full', message: 'there is no room for the reserve' }

/** Runs batches of calls with one flush for all their writes, and decides what may be done on a full disk. */
export class GroupCommit {
  readonly #storeDir: string
  readonly #tables: Tables
  readonly #reserve: Reserve
  #settledBelow = 0
  /** Removed files that the index still lists as discarded. */
  readonly #removed: number[] = []
  #shrinkTimer: NodeJS.Timeout | undefined

  constructor(storeDir: string, tables: Tables) {
    this.#storeDir = storeDir
    this.#tables = tables
    this.#reserve = new Reserve(storeDir)
  }

  get totals(): Totals {
    const { storedBytes, entryCount } = this.#tables.counters
    return { storedBytes, entryCount, hasReserve: this.#reserve.whole }
  }

  /** Answers the reads that no earlier write affects at once, and everything else after the flush. */
  run(batches: Batch[], answer: (outcomes: Outcome[]) => void): void {
    const early: Outcome[] = []
    const held: Job[] = []
    const written = new Set<string>()
    for (const batch of batches) {
      this.#settledBelow = batch.settledBelow
      for (const number of batch.removed) this.#removed.push(number)
      batch.calls.forEach((call, index) => {
        const job = { id: batch.firstId + index, call }
        const subject = subjectOf(call)
        // An insert that will do nothing needs neither a flush nor room.
        if (call.op === 'insert' && !written.has(call.key) && this.#has(call.key)) {
          early.push({ id: job.id, value: false })
          return
        }
        if (isWrite(call)) written.add(subject ?? '')
        if (subject === undefined ? written.size > 0 : written.has(subject)) held.push(job)
        else early.push(this.#runAlone(job))
      })
    }
    if (early.length > 0) answer(early)
    if (held.length === 0) return
    answer(this.#runTogether(held) ?? held.map((job) => this.#runAlone(job)))
  }

  close(): void {
    clearTimeout(this.#shrinkTimer)
    this.#tables.close()
  }

  /** Undefined if the jobs must be run one by one, so that each gets its own outcome. */
  #runTogether(jobs: Job[]): Outcome[] | undefined {
    try {
      if (jobs.some(({ call }) => needsRoom(call)) && !this.#hasRoom()) return undefined
      return this.#commit(jobs)
    } catch {
      return undefined
    }
  }

  #runAlone(job: Job): Outcome {
    const { id, call } = job
    try {
      if (!isWrite(call)) return { id, value: this.#tables.run(call) }
      if (needsRoom(call) && !this.#hasRoom()) return { id, failure: FULL }
      return this.#commitMakingRoom(job)
    } catch (error) {
      return { id, failure: failureOf(error, this.#storeDir) }
    }
  }

  #commitMakingRoom(job: Job): Outcome {
    try {
      return this.#commit([job])[0]!
    } catch (error) {
      if (failureOf(error, this.#storeDir).cause !== 'full') throw error
    }
    const retry = (): Outcome => {
      this.#checkpoint()
      return this.#commit([job])[0]!
    }
    return needsRoom(job.call) ? retry() : this.#reserve.lend(retry)
  }

  #has(key: string): boolean {
    try {
      return this.#tables.has(key)
    } catch {
      // The insert itself will fail, and say why.
      return false
    }
  }

  #hasRoom(): boolean {
    if (this.#reserve.fill()) return true
    if (this.#shrinkTimer === undefined) return false
    // The room that recent deletes freed is still inside the database file.
    this.#checkpoint()
    return this.#reserve.fill()
  }

  #commit(jobs: Job[]): Outcome[] {
    const news: FileNews = { settledBelow: this.#settledBelow, removed: this.#removed.slice(0, MAX_BATCH_CALLS) }
    const outcomes = this.#tables.transact(news, () =>
      jobs.map(({ id, call }) => ({ id, value: this.#tables.run(call) })),
    )
    this.#removed.splice(0, news.removed.length)
    if (jobs.some(({ call }) => call.op === 'delete')) {
      this.#shrinkTimer ??= setTimeout(() => this.#checkpoint(), SHRINK_DELAY_MS)
    }
    return outcomes
  }

  #checkpoint(): void {
    clearTimeout(this.#shrinkTimer)
    this.#shrinkTimer = undefined
    this.#tables.checkpoint()
  }
}

export function failureOf(error: unknown, storeDir: string): Failure {
  return { cause: causeOf(error, () => freeBytes(storeDir) < RESERVE_BYTES), message: messageOf(error) }
}

/** Deletes make room, and a node cannot start without saving its own state, so only those may use the reserve. */
function needsRoom(call: Call): boolean {
  return isWrite(call) && call.op !== 'delete' && call.op !== 'setMeta'
}

/** The one thing that a call reads or writes, or undefined if it may touch any. */
function subjectOf(call: Call): string | undefined {
  if ('key' in call) return call.key
  return 'name' in call ? `meta ${call.name}` : undefined
}
