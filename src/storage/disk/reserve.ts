import { randomBytes } from 'node:crypto'
import { appendFileSync, statSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { isFullDisk } from './flush.ts'
import { RESERVE_BYTES, SLACK_BYTES } from './limits.ts'
import { freeBytes } from './space.ts'

const PIECE_BYTES = 128 * 1024

/** A file that holds room on the disk, because SQLite has to write in order to delete. */
export class Reserve {
  readonly #storeDir: string
  readonly #path: string
  #heldBytes: number

  constructor(storeDir: string) {
    this.#storeDir = storeDir
    this.#path = join(storeDir, 'reserve')
    this.#heldBytes = this.#sizeOnDisk()
    // A node that starts on a full disk has small files to write beside the store.
    if (freeBytes(storeDir) < SLACK_BYTES && this.#heldBytes > RESERVE_BYTES / 2) {
      this.#shrinkTo(this.#heldBytes - SLACK_BYTES)
    }
    this.fill()
  }

  get whole(): boolean {
    return this.#heldBytes >= RESERVE_BYTES
  }

  /** Takes as much of the missing room as the disk has, before something else does. Says whether it is now whole. */
  fill(): boolean {
    if (this.whole) return true
    const targetBytes = Math.min(RESERVE_BYTES, this.#heldBytes + freeBytes(this.#storeDir) - SLACK_BYTES)
    if (targetBytes <= this.#heldBytes) return false
    // A file system that compresses would keep no room for zeros.
    const piece = randomBytes(PIECE_BYTES)
    try {
      for (let done = this.#heldBytes; done < targetBytes; done += PIECE_BYTES) {
        appendFileSync(this.#path, piece.subarray(0, targetBytes - done), { mode: 0o600 })
      }
    } catch (error) {
      if (!isFullDisk(error)) throw error
    } finally {
      this.#heldBytes = this.#sizeOnDisk()
    }
    return this.whole
  }

  /** Frees the room for the length of the work. */
  lend<T>(work: () => T): T {
    if (this.#sizeOnDisk() > 0) this.#shrinkTo(0)
    try {
      return work()
    } finally {
      try {
        this.fill()
      } catch {
        // The work's own outcome must stand. The next put tries again, and reports this.
      }
    }
  }

  #shrinkTo(bytes: number): void {
    truncateSync(this.#path, bytes)
    this.#heldBytes = bytes
  }

  #sizeOnDisk(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0
  }
}
