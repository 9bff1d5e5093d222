import { QuotaExceededError } from '../errors.ts'
import { MiB } from '../limits.ts'
import { ENTRY_OVERHEAD_BYTES, type Engine } from '../storage/engine.ts'

/** Only small changes may use the last of the capacity, so that a full host can still note a removal. */
const CHANGES_BYTES = MiB
/** A host counts as full until it has this much more than it lacked, so that it does not come and go with each write. */
const RELIEF = { share: 0.1, mostBytes: 4 * MiB }

/** What one write adds. */
export interface Growth {
  bytes: number
  /** It is no more than it takes to remove something. */
  slight: boolean
}

export interface RoomListener {
  /** A write has found little room, or none. */
  onTight(): void
  onFull(): void
}

/** Keeps a host within its capacity. With none stated, it leaves the disk a margin. */
export class Room {
  /** What the writes under way will add. */
  private growingBytes = 0
  /** The size of the last new entry that there was no room for. */
  private lackedBytes: number | undefined

  constructor(
    private readonly engine: Engine,
    readonly capacityBytes: number | undefined,
    private readonly listener: RoomListener,
  ) {}

  /** For new entries. */
  get bytes(): number {
    const { storedBytes, entryCount, spareBytes = Infinity } = this.engine
    const usedBytes = storedBytes + entryCount * ENTRY_OVERHEAD_BYTES
    const leftBytes = this.capacityBytes === undefined ? spareBytes : this.capacityBytes - usedBytes
    return leftBytes - CHANGES_BYTES - this.growingBytes
  }

  /** The same as a whole number, or `undefined` if there is no limit. */
  get stated(): number | undefined {
    return this.bytes === Infinity ? undefined : Math.max(0, Math.floor(this.bytes))
  }

  get full(): boolean {
    const reliefBytes = Math.min(RELIEF.share * (this.capacityBytes ?? Infinity), RELIEF.mostBytes)
    if (this.lackedBytes !== undefined && this.bytes >= this.lackedBytes + reliefBytes) this.lackedBytes = undefined
    return this.lackedBytes !== undefined
  }

  /** A host that starts with no room is full before any write has found that out. */
  check(): void {
    this.fits({ bytes: ENTRY_OVERHEAD_BYTES, slight: false })
  }

  /** If it does not, the host counts as full. */
  fits({ bytes, slight }: Growth): boolean {
    // Other programs can take a disk past its margin, and removals have to go on even then.
    if (bytes <= 0 || (slight && this.capacityBytes === undefined)) return true
    if (bytes <= this.bytes + (slight ? CHANGES_BYTES : 0)) return true
    this.lackedBytes = bytes
    this.listener.onFull()
    return false
  }

  async take<T>(growth: Growth, write: () => Promise<T>): Promise<T> {
    if (this.bytes - growth.bytes < (this.capacityBytes ?? this.engine.storedBytes) / 5) this.listener.onTight()
    if (!this.fits(growth)) throw this.refusal()
    this.growingBytes += growth.bytes
    try {
      return await write()
    } catch (error) {
      if (error instanceof QuotaExceededError) this.listener.onTight()
      throw error
    } finally {
      this.growingBytes -= growth.bytes
    }
  }

  private refusal(): Error {
    return new QuotaExceededError(
      this.capacityBytes === undefined
        ? "This host's disk is nearly full. Free some space on it, remove data (unfinished adds too), or add a host."
        : 'This host has reached its capacity. Add a host, raise --capacity, or remove data (unfinished adds too) and retry in a minute.',
    )
  }
}
