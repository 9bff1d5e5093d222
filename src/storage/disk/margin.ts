import { MARGIN, MARGIN_FRESH_MS } from './limits.ts'
import { diskSpace } from './space.ts'

/** Tells how far a disk is from the margin that is left to other programs. */
export class Margin {
  private measured = { at: -Infinity, spareBytes: Infinity, storedBytes: 0 }

  private readonly folder: string

  constructor(folder: string) {
    this.folder = folder
  }

  /** Between two looks at the disk, it goes by what the store has grown. */
  spareBytes(storedBytes: number): number {
    if (performance.now() > this.measured.at + MARGIN_FRESH_MS)
      this.measured = { at: performance.now(), spareBytes: this.measure(), storedBytes }
    return this.measured.spareBytes - (storedBytes - this.measured.storedBytes)
  }

  private measure(): number {
    const space = diskSpace(this.folder)
    if (space === undefined) return Infinity
    return space.freeBytes - Math.min(MARGIN.share * space.totalBytes, MARGIN.mostBytes)
  }
}
