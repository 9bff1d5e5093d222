import { statfsSync } from 'node:fs'
import { MARGIN, MARGIN_FRESH_MS } from './limits.ts'

/** Tells how far a disk is from the margin that is left to other programs. */
export class Margin {
  #measured = { at: -Infinity, spareBytes: Infinity, storedBytes: 0 }

  readonly #folder: string

  constructor(folder: string) {
    this.#folder = folder
  }

  /** Between two looks at the disk, it goes by what the store has grown. */
  spareBytes(storedBytes: number): number {
    if (performance.now() > this.#measured.at + MARGIN_FRESH_MS)
      this.#measured = { at: performance.now(), spareBytes: this.#measure(), storedBytes }
    return this.#measured.spareBytes - (storedBytes - this.#measured.storedBytes)
  }

  #measure(): number {
    try {
      const { blocks, bavail, bsize } = statfsSync(this.#folder)
      return blocks > 0 ? bavail * bsize - Math.min(MARGIN.share * blocks * bsize, MARGIN.mostBytes) : Infinity
    } catch {
      // A file system that does not say is written to until it refuses.
      return Infinity
    }
  }
}
