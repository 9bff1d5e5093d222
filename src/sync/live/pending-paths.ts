import type { Clock } from '../../time/clock.ts'
import { MAX_UNSETTLED_MS, QUIET_MS } from './limits.ts'

/** Paths that come due this close together are taken at once, as the two halves of a rename have to be. */
const TOGETHER_MS = 50

interface Pending {
  /** When its present run of changes began. */
  firstAt: number
  dueAt: number
}

/** The paths that have changed in a folder and have yet to be compared, each with the time at which it will be quiet. */
export class PendingPaths {
  private readonly paths = new Map<string, Pending>()

  constructor(private readonly clock: Clock) {}

  get size(): number {
    return this.paths.size
  }

  /** Notes a change, or that a path has to be looked at again. Returns how long until it is due. */
  touch(path: string): number {
    const now = this.clock.now()
    const { firstAt = now } = this.paths.get(path) ?? {}
    const quietMs = Math.min(Math.max((now - firstAt) / 2, QUIET_MS.least), QUIET_MS.most)
    const dueAt = this.isOverdue(path) ? this.paths.get(path)!.dueAt : now + quietMs
    this.paths.set(path, { firstAt, dueAt })
    return Math.max(0, dueAt - now)
  }

  isOverdue(path: string): boolean {
    return this.clock.now() - (this.paths.get(path)?.firstAt ?? Infinity) >= MAX_UNSETTLED_MS
  }

  has(path: string): boolean {
    return this.paths.has(path)
  }

  delete(path: string): void {
    this.paths.delete(path)
  }

  clear(): void {
    this.paths.clear()
  }

  keys(): Iterable<string> {
    return this.paths.keys()
  }

  due(): string[] {
    const now = this.clock.now()
    return [...this.paths].flatMap(([path, { dueAt }]) => (dueAt <= now + TOGETHER_MS ? path : []))
  }

  nextDueInMs(): number {
    let next = Infinity
    for (const { dueAt } of this.paths.values()) next = Math.min(next, dueAt)
    return Math.max(0, next - this.clock.now())
  }
}
