import { randomBytes } from 'node:crypto'
import { appendFileSync, statSync, truncateSync } from 'node:fs'
import { join } from 'node:path'
import { keepOwner } from '../owner.ts'
import { isFullDisk } from './flush.ts'
import { FIRST_LOAN_BYTES, RESERVE_BYTES, RESERVE_FOR_PINS, SLACK_BYTES } from './limits.ts'
import { freeBytes } from './space.ts'

const PIECE_BYTES = 128 * 1024

/** A file that holds room on the disk, because freeing space takes writes: SQLite has to write even to delete. */
export class Reserve {
  private readonly dataDir: string
  private readonly storeDir: string
  private readonly path: string
  private heldBytes: number
  private wantedBytes = RESERVE_BYTES

  constructor(dataDir: string, storeDir: string) {
    this.dataDir = dataDir
    this.storeDir = storeDir
    this.path = join(storeDir, 'reserve')
    this.heldBytes = this.sizeOnDisk()
    // A node that starts on a full disk has small files to write beside the store.
    if (freeBytes(storeDir) < SLACK_BYTES && this.heldBytes > RESERVE_BYTES / 4) {
      this.shrinkTo(this.heldBytes - SLACK_BYTES)
    }
  }

  get whole(): boolean {
    return this.heldBytes >= this.wantedBytes
  }

  /** Takes as much of the missing room as the disk has, before something else does. Says whether it is now whole. */
  fill(entryCount: number): boolean {
    const { bytesPerEntry, stepBytes, mostBytes } = RESERVE_FOR_PINS
    const forPinsBytes = Math.floor((entryCount * bytesPerEntry) / stepBytes) * stepBytes
    this.wantedBytes = RESERVE_BYTES + Math.min(forPinsBytes, mostBytes)
    if (this.heldBytes > this.wantedBytes + stepBytes) this.shrinkTo(this.wantedBytes)
    if (!this.whole) this.growTo(Math.min(this.wantedBytes, this.heldBytes + freeBytes(this.storeDir) - SLACK_BYTES))
    return this.whole
  }

  /**
   * Runs the work. Each time that it fails for lack of room, frees more of the reserve and tries again. Afterwards it
   * takes back what room is left. It frees little at a time, because the program that filled the disk may still be
   * writing, and would take anything extra.
   */
  lendAsNeeded<T>(work: () => T, lacksRoom: (error: unknown) => boolean): T {
    const heldBefore = this.heldBytes
    try {
      for (let loanBytes = FIRST_LOAN_BYTES; ; loanBytes *= 2) {
        try {
          return work()
        } catch (error) {
          if (!lacksRoom(error) || this.sizeOnDisk() === 0) throw error
        }
        this.shrinkTo(Math.max(0, this.heldBytes - loanBytes))
      }
    } finally {
      try {
        this.growTo(heldBefore)
      } catch {
        // The work's own outcome must stand. The next put tries again, and reports this.
      }
    }
  }

  private growTo(targetBytes: number): void {
    if (targetBytes <= this.heldBytes) return
    // A file system that compresses would keep no room for zeros.
    const piece = randomBytes(PIECE_BYTES)
    try {
      for (let done = this.heldBytes; done < targetBytes; done += PIECE_BYTES) {
        appendFileSync(this.path, piece.subarray(0, targetBytes - done), { mode: 0o600 })
      }
    } catch (error) {
      if (!isFullDisk(error)) throw error
    } finally {
      this.heldBytes = this.sizeOnDisk()
      keepOwner(this.dataDir, this.path)
    }
  }

  private shrinkTo(bytes: number): void {
    truncateSync(this.path, bytes)
    this.heldBytes = bytes
  }

  private sizeOnDisk(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.size ?? 0
  }
}
