import { randomBytes } from 'node:crypto'
import { closeSync, openSync, rmSync, statfsSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { isFullDisk } from './flush.ts'
import { RESERVE_BYTES } from './limits.ts'

const PIECE_BYTES = 256 * 1024

/** A file that holds room on the disk, because SQLite has to write in order to delete. */
export class Reserve {
  readonly #storeDir: string
  readonly #path: string
  #held: boolean

  constructor(storeDir: string) {
    this.#storeDir = storeDir
    this.#path = join(storeDir, 'reserve')
    this.#held = statSync(this.#path, { throwIfNoEntry: false })?.size === RESERVE_BYTES
  }

  get held(): boolean {
    return this.#held
  }

  /** Takes the room unless it is held already, and says whether it now is. */
  take(): boolean {
    if (this.#held) return true
    this.release()
    if (isTight(this.#storeDir)) return false
    try {
      this.#fill()
      this.#held = true
    } catch (error) {
      this.release()
      if (!isFullDisk(error)) throw error
    }
    return this.#held
  }

  release(): void {
    rmSync(this.#path, { force: true })
    this.#held = false
  }

  #fill(): void {
    // A file system that compresses would keep no room for zeros.
    const piece = randomBytes(PIECE_BYTES)
    const file = openSync(this.#path, 'w', 0o600)
    try {
      for (let done = 0; done < RESERVE_BYTES; done += PIECE_BYTES) writeFileSync(file, piece)
    } finally {
      closeSync(file)
    }
  }
}

/** Whether the disk has less room than a reserve takes. False where the file system does not say. */
export function isTight(folder: string): boolean {
  try {
    const { blocks, bavail, bsize } = statfsSync(folder)
    return blocks > 0 && bavail * bsize < RESERVE_BYTES
  } catch {
    return false
  }
}
