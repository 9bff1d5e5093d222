import { MARGIN, MARGIN_FRESH_MS } from './limits.ts'
import { diskSpace } from './space.ts'

/** A node leaves part of the disk, the margin, free for other programs. This tells how much more it may write. */
export class Margin {
  private measured = { at: -Infinity, spareBytes: Infinity, storedBytes: 0 }

  private readonly folder: string

  constructor(folder: string) {
    this.folder = folder
  }

  /** The disk is measured only now and then. In between, the store's own growth is subtracted from the last result. */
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
