import type { Key, Label, Labelled } from './engine.ts'

/** A run splits above this, so that an insert moves few places however many there are. */
const MAX_RUN_PLACES = 256

/** The memory engine's index of labels: places in order, cut into runs that are never empty. */
export class MemoryLabels {
  readonly #runs: Labelled[][] = []

  /** Changes only the places that differ. */
  replace(key: Key, before: Label[], after: Label[]): void {
    const missing = new Set(after)
    for (const label of new Set(before)) if (!missing.delete(label)) this.#remove({ label, key })
    for (const label of missing) this.#insert({ label, key })
  }

  find(prefix: Label, after: Labelled, limit: number): Labelled[] {
    const found: Labelled[] = []
    for (let index = this.#runIndex(after); index < this.#runs.length; index++) {
      const run = this.#runs[index]!
      for (let at = countThrough(run, after); at < run.length; at++) {
        const { label, key } = run[at]!
        if (!label.startsWith(prefix) || found.length + 1 > limit) return found
        found.push({ label, key })
      }
    }
    return found
  }

  #insert(place: Labelled): void {
    const index = this.#runIndex(place)
    const run = (this.#runs[index] ??= [])
    run.splice(countThrough(run, place), 0, place)
    if (run.length > MAX_RUN_PLACES) this.#runs.splice(index + 1, 0, run.splice(MAX_RUN_PLACES / 2))
  }

  #remove(place: Labelled): void {
    const index = this.#runIndex(place)
    const run = this.#runs[index]!
    run.splice(countThrough(run, place) - 1, 1)
    if (run.length === 0) this.#runs.splice(index, 1)
  }

  /** The last run that starts at or below the place, or else the first. */
  #runIndex(place: Labelled): number {
    let low = 0
    let high = this.#runs.length - 1
    while (low < high) {
      const middle = (low + high + 1) >> 1
      if (isAtOrBelow(this.#runs[middle]![0]!, place)) low = middle
      else high = middle - 1
    }
    return low
  }
}

function countThrough(run: Labelled[], place: Labelled): number {
  let low = 0
  let high = run.length
  while (low < high) {
    const middle = (low + high) >> 1
    if (isAtOrBelow(run[middle]!, place)) low = middle + 1
    else high = middle
  }
  return low
}

function isAtOrBelow(a: Labelled, b: Labelled): boolean {
  return a.label === b.label ? a.key <= b.key : a.label < b.label
}
