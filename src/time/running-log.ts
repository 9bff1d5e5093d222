import { SECOND_MS } from '../limits.ts'
import { MAX_TIME_MARKS } from './limits.ts'
import type { RunningTime, TimeMark } from './pb/time.ts'

/** The two clocks may drift this far apart before a new mark is made. Ages are cut short by as much, to allow for it. */
const DRIFT_MS = SECOND_MS / 4

/**
 * Proves ages with no help from other hosts, by counting the time that a node has run since its wall clock last showed
 * a date. A clock that jumps a year ahead adds nothing to that count, and neither does time spent off or asleep.
 *
 * Between two marks, the wall clock and the running time advance together.
 */
export class RunningLog {
  private marks: TimeMark[]
  /** Added to the monotonic clock, it gives the running time. */
  private readonly baseMs: number

  constructor(
    private readonly now: () => number,
    { runMs, marks }: RunningTime = { runMs: 0, marks: [] },
  ) {
    this.baseMs = runMs - now()
    this.marks = marks.slice(-MAX_TIME_MARKS)
  }

  /** Takes note of what the wall clock says now. */
  note(wallMs: number): void {
    const runMs = this.runMs()
    const last = this.marks.at(-1)
    if (last !== undefined && Math.abs(wallMs - last.wallMs - (runMs - last.runMs)) <= DRIFT_MS) return
    // If the clock has gone back, it will pass the later dates again. An age counts from the last time that the clock
    // passed a date, so the marks for those dates are dropped.
    this.marks = [...this.marks.filter((mark) => mark.wallMs < wallMs), { runMs, wallMs }]
    if (this.marks.length > MAX_TIME_MARKS) this.mergeClosest(runMs)
  }

  /** The running time since the wall clock was last at or before that date. */
  ageMs(dateMs: number): number {
    const { marks } = this
    const atMs = dateMs + DRIFT_MS
    const index = marks.findLastIndex(({ wallMs }) => wallMs <= atMs)
    const [mark, next] = [marks[index], marks[index + 1]]
    const reachedAt = mark === undefined ? Infinity : mark.runMs + atMs - mark.wallMs
    return Math.max(0, this.runMs() - Math.min(reachedAt, next?.runMs ?? Infinity))
  }

  state(): RunningTime {
    return { runMs: this.runMs(), marks: this.marks }
  }

  private runMs(): number {
    return this.baseMs + this.now()
  }

  /** Drops the mark whose loss shortens ages by the least share. No age gets longer. */
  private mergeClosest(runMs: number): void {
    const { marks } = this
    const costs = marks.slice(2).map((next, index) => {
      const before = marks[index]!
      return (next.runMs - before.runMs) / (runMs - before.runMs + 1)
    })
    const index = costs.indexOf(Math.min(...costs))
    const [before, dropped] = [marks[index]!, marks[index + 1]!]
    const latest = Math.max(before.runMs, dropped.runMs - (dropped.wallMs - before.wallMs))
    this.marks = marks.toSpliced(index, 2, { wallMs: before.wallMs, runMs: latest })
  }
}
