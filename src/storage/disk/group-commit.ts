import type { IndexFile } from './index-file.ts'
import { MAX_BATCH_CALLS, REBUILD_GAP_MS, SHRINK_DELAY_MS, STATE_DELAY_MS } from './limits.ts'
import { isWrite } from './messages.ts'
import type { Batch, Call, Failure, FileNews, FilesInUse, Outcome, Rebuilt, Totals, Write } from './messages.ts'

interface Job {
  id: number
  call: Call
}

const FULL: Failure = { cause: 'full', message: 'there is no room for the reserve' }

/** Runs batches of calls with one flush for all their writes, and decides what may be done on a full or damaged disk. */
export class GroupCommit {
  private readonly index: IndexFile
  private counts: Pick<Totals, 'storedBytes' | 'entryCount'>
  private settledBelow: number
  /** Removed files that the index still lists as discarded. */
  private readonly removed: number[] = []
  private shrinkTimer: NodeJS.Timeout | undefined
  private stateTimer: NodeJS.Timeout | undefined
  /**
   * Set from when damage is met until the rebuild. Every call then fails with it, even one that the damage would not
   * affect. Otherwise that call could take effect before an earlier one that has to be made again.
   */
  private suspension: Failure | undefined
  private unrepaired: boolean
  private nextRebuildAt = 0

  constructor(index: IndexFile) {
    this.index = index
    this.unrepaired = index.damagedAtStart
    this.counts = { ...index.tables.counters }
    this.settledBelow = index.tables.counters.settledBelow
  }

  get totals(): Totals {
    const { storedBytes, entryCount } = this.counts
    return { storedBytes, entryCount, hasReserve: this.index.reserve.whole, unrepaired: this.unrepaired }
  }

  /** Answers the reads that no earlier write affects at once, and everything else after the flush. */
  run(batches: Batch[], answer: (outcomes: Outcome[]) => void): void {
    const early: Outcome[] = []
    const held: Job[] = []
    const written = new Set<string>()
    for (const batch of batches) {
      this.settledBelow = batch.settledBelow
      for (const number of batch.removed) this.removed.push(number)
      batch.calls.forEach((call, index) => {
        const job = { id: batch.firstId + index, call }
        const subject = subjectOf(call)
        // An insert of a key that is already there does nothing, so it needs neither a flush nor room.
        if (call.op === 'insert' && !written.has(call.key) && this.has(call.key)) {
          early.push({ id: job.id, value: false })
          return
        }
        if (isWrite(call)) written.add(subject ?? '')
        if (subject === undefined ? written.size > 0 : written.has(subject)) held.push(job)
        else early.push(this.runAlone(job))
      })
    }
    if (early.length > 0) answer(early)
    if (held.length === 0) return
    answer(this.runTogether(held) ?? held.map((job) => this.runAlone(job)))
  }

  close(): void {
    clearTimeout(this.shrinkTimer)
    clearTimeout(this.stateTimer)
    this.index.close()
  }

  /** Undefined if the jobs must be run one by one, so that each gets its own outcome. */
  private runTogether(jobs: Job[]): Outcome[] | undefined {
    try {
      if (this.suspension !== undefined || jobs.some(({ call }) => call.op === 'shredMeta')) return undefined
      if (jobs.some(({ call }) => needsRoom(call)) && !this.hasRoom()) return undefined
      return this.commit(jobs)
    } catch {
      return undefined
    }
  }

  private runAlone(job: Job): Outcome {
    const { id, call } = job
    if (this.suspension !== undefined && call.op !== 'rebuild') return { id, failure: this.suspension }
    try {
      if (!isWrite(call)) return { id, value: this.perform(call) }
      if (needsRoom(call) && !this.hasRoom()) return { id, failure: FULL }
      const outcome = this.commitMakingRoom({ id, call })
      if (call.op === 'shredMeta') this.index.removeTraces()
      return outcome
    } catch (error) {
      return { id, failure: this.failureOf(error) }
    }
  }

  private perform(call: Call): unknown {
    if (call.op === 'rebuild') return this.rebuild(call.inUse)
    return call.op === 'check' ? this.index.check() : this.index.tables.run(call)
  }

  private failureOf(error: unknown): Failure {
    const failure = this.index.failureOf(error)
    if (failure.cause !== 'damaged') return failure
    this.unrepaired = true
    if (performance.now() < this.nextRebuildAt) return failure
    return (this.suspension = { ...failure, cause: 'suspended' })
  }

  private rebuild(inUse: FilesInUse): Rebuilt {
    try {
      const rebuilt = this.index.rebuild(this.suspension!.message, inUse)
      this.counts = { ...this.index.tables.counters }
      this.unrepaired = false
      return rebuilt
    } finally {
      this.suspension = undefined
      this.nextRebuildAt = performance.now() + REBUILD_GAP_MS
    }
  }

  private commitMakingRoom(job: Job & { call: Write }): Outcome {
    try {
      return this.commit([job])[0]!
    } catch (error) {
      if (this.index.failureOf(error).cause !== 'full') throw error
    }
    const retry = (): Outcome => {
      this.checkpoint()
      return this.commit([job])[0]!
    }
    return needsRoom(job.call) ? retry() : this.index.withRoom(retry)
  }

  private has(key: string): boolean {
    try {
      return this.suspension === undefined && this.index.tables.has(key)
    } catch {
      // The insert itself will fail, and say why.
      return false
    }
  }

  private hasRoom(): boolean {
    const fill = (): boolean => this.index.reserve.fill(this.counts.entryCount)
    if (fill()) return true
    if (this.shrinkTimer === undefined) return false
    // The room that recent deletes freed is still inside the database file.
    this.checkpoint()
    return fill()
  }

  private commit(jobs: Job[]): Outcome[] {
    const { tables } = this.index
    const news: FileNews = { settledBelow: this.settledBelow, removed: this.removed.slice(0, MAX_BATCH_CALLS) }
    const outcomes = tables.transact(news, () => jobs.map(({ id, call }) => ({ id, value: this.perform(call) })))
    this.counts = { ...tables.counters }
    this.removed.splice(0, news.removed.length)
    if (jobs.some(({ call }) => call.op === 'delete')) {
      this.shrinkTimer ??= setTimeout(() => this.shrink(), SHRINK_DELAY_MS)
    }
    const copyNow = jobs.some(({ call }) => call.op === 'setMeta' && this.index.isCopied(call.name))
    if (!copyNow || !this.index.saveState(true)) this.saveStateSoon()
    return outcomes
  }

  private saveStateSoon(): void {
    this.stateTimer ??= setTimeout(() => {
      this.stateTimer = undefined
      this.index.saveState(false)
    }, STATE_DELAY_MS)
  }

  /** What deletes have freed goes to the reserve first, before another program can take it. */
  private shrink(): void {
    try {
      this.checkpoint()
      this.index.reserve.fill(this.counts.entryCount)
    } catch {
      // The next put tries again, and reports this.
    }
  }

  private checkpoint(): void {
    clearTimeout(this.shrinkTimer)
    this.shrinkTimer = undefined
    this.index.tables.checkpoint()
  }
}

/**
 * Whether a call is refused unless the reserve is full. The others may borrow from the reserve: writes that free space,
 * and those that a node needs in order to start, which are its own values and the entries that a rebuild recovered.
 */
function needsRoom(call: Call): boolean {
  if (call.op === 'put' || call.op === 'insert' || call.op === 'update') return call.frees !== true
  return call.op === 'checkRoom'
}

/** The one thing that a call reads or writes, or undefined if it may touch any. */
function subjectOf(call: Call): string | undefined {
  if ('key' in call) return call.key
  return 'name' in call ? `meta ${call.name}` : undefined
}
