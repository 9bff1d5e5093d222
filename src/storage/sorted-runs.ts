import { countWhile } from '../ring/bisect.ts'

/** A run splits above this, which balances the cost of an insert against the number of runs that a walk visits. */
const MAX_RUN_ITEMS = 256

/** Neighbouring items in order, never empty. */
export interface Run<Item, Memo> {
  items: Item[]
  /** Whatever the owner has worked out about the whole run. It is dropped on any change. */
  memo?: Memo | undefined
}

/** A set kept in order, and cut into runs so that a change moves few items however many there are. */
export class SortedRuns<Item extends Place, Place, Memo = never> {
  private readonly runs: Run<Item, Memo>[] = []

  constructor(private readonly isAtOrBelow: (a: Place, b: Place) => boolean) {}

  /** No item may be at its place yet. */
  insert(item: Item): void {
    const index = this.runIndex(item)
    const run = (this.runs[index] ??= { items: [] })
    run.items.splice(this.countThrough(run, item), 0, item)
    run.memo = undefined
    if (run.items.length > MAX_RUN_ITEMS) this.runs.splice(index + 1, 0, { items: run.items.splice(MAX_RUN_ITEMS / 2) })
  }

  /** An item must be at the place. */
  remove(place: Place): void {
    const index = this.runIndex(place)
    const run = this.runs[index]!
    run.items.splice(this.countThrough(run, place) - 1, 1)
    run.memo = undefined
    if (run.items.length === 0) this.runs.splice(index, 1)
  }

  /** The first `limit` items after a place, for as long as they are `within` the range. */
  take(after: Place, limit: number, within: (item: Item) => boolean): Item[] {
    const taken: Item[] = []
    for (const run of this.runsFrom(after)) {
      for (let at = this.countThrough(run, after); at < run.items.length; at++) {
        if (taken.length + 1 > limit || !within(run.items[at]!)) return taken
        taken.push(run.items[at]!)
      }
    }
    return taken
  }

  *runsFrom(place: Place): Generator<Run<Item, Memo>> {
    for (let index = this.runIndex(place); index < this.runs.length; index++) yield this.runs[index]!
  }

  /** How many of a run's items are at or below the place. */
  countThrough({ items }: Run<Item, Memo>, place: Place): number {
    if (items.length === 0 || !this.isAtOrBelow(items[0]!, place)) return 0
    if (this.isAtOrBelow(items.at(-1)!, place)) return items.length
    return countWhile(items, (item) => this.isAtOrBelow(item, place))
  }

  /** The last run that starts at or below the place, or else the first. */
  private runIndex(place: Place): number {
    return Math.max(0, countWhile(this.runs, ({ items }) => this.isAtOrBelow(items[0]!, place)) - 1)
  }
}
