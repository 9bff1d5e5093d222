import { QuotaExceededError } from '../errors.ts'
import type { Engine, Head, Key, KeyRange, Label, Labelled, Listed, Stored, Summary, Total } from '../storage/engine.ts'
import { isLocal } from '../storage/keys.ts'
import type { MemoryEngine } from '../storage/memory-engine.ts'
import type { Clock } from '../time/clock.ts'

const MEAN_FLUSH_MS = 8

/** The part of a disk that outlasts a crash: what has been flushed, and the disk's own faults. */
export interface Drive {
  engine: MemoryEngine
  full: boolean
  /**
   * The free space that the disk reports. If it reports none, a host learns that it is full only when a write fails.
   */
  spareBytes?: number | undefined
  /** Until this time of the host's clock, no flush ends. */
  stuckUntil?: number
}

export interface DiskWatcher {
  onPut(key: Key): void
  onDelete(key: Key): void
}

/** A disk as one process sees it. Writes take a while to flush, and those not flushed when it dies are lost. */
export class Disk implements Engine {
  /** The entries that are waiting for their flush. */
  readonly unflushed = new Set<Key>()
  private queue: (() => void)[] = []
  private readonly engine: MemoryEngine

  constructor(
    private readonly drive: Drive,
    private readonly clock: Clock,
    private readonly watcher: DiskWatcher,
  ) {
    this.engine = drive.engine
  }

  get storedBytes(): number {
    return this.engine.storedBytes
  }

  get entryCount(): number {
    return this.engine.entryCount
  }

  get spareBytes(): number | undefined {
    return this.drive.spareBytes
  }

  head(key: Key): Promise<Head | undefined> {
    return this.read(() => this.engine.head(key))
  }

  get(key: Key): Promise<Stored | undefined> {
    return this.read(() => this.engine.get(key))
  }

  list(range: KeyRange, limit: number): Promise<Listed[]> {
    return this.read(() => this.engine.list(range, limit))
  }

  find(prefix: Label, after: Labelled | undefined, limit: number): Promise<Labelled[]> {
    return this.read(() => this.engine.find(prefix, after, limit))
  }

  summarize(range: KeyRange): Promise<Summary> {
    return this.read(() => this.engine.summarize(range))
  }

  totals(prefix: string, limit: number): Promise<Total[]> {
    return this.read(() => this.engine.totals(prefix, limit))
  }

  getMeta(name: string): Promise<Uint8Array | undefined> {
    return this.read(() => this.engine.getMeta(name))
  }

  put(key: Key, entry: Stored, labels: Label[]): Promise<void> {
    if (isLocal(key)) return this.grow(() => this.engine.put(key, entry, labels))
    this.unflushed.add(key)
    return this.grow(() => {
      this.watcher.onPut(key)
      return this.engine.put(key, entry, labels)
    })
  }

  async insert(key: Key, entry: Stored, labels: Label[]): Promise<boolean> {
    if (this.queue.length > 0) this.unflushed.add(key)
    // No other call may use this key until the insert ends, so the check and the put need not be atomic.
    if ((await this.head(key)) !== undefined) return false
    await this.put(key, entry, labels)
    return true
  }

  update(key: Key, head: Head, labels: Label[]): Promise<void> {
    return this.grow(() => this.engine.update(key, head, labels))
  }

  setMeta(name: string, value: Uint8Array): Promise<void> {
    return this.inTurn(() => this.engine.setMeta(name, value))
  }

  shredMeta(name: string): Promise<void> {
    return this.inTurn(() => this.engine.shredMeta(name))
  }

  delete(key: Key): Promise<void> {
    return this.inTurn(() => {
      if (!isLocal(key)) this.watcher.onDelete(key)
      return this.engine.delete(key)
    })
  }

  close(): Promise<void> {
    return this.read(async () => undefined)
  }

  private read<T>(call: () => Promise<T>): Promise<T> {
    return this.queue.length === 0 ? call() : this.inTurn(call)
  }

  private grow(call: () => Promise<void>): Promise<void> {
    return this.inTurn(() => (this.drive.full ? Promise.reject(new QuotaExceededError('The disk is full.')) : call()))
  }

  private inTurn<T>(call: () => Promise<T>): Promise<T> {
    if (this.queue.length === 0) {
      const stuckMs = Math.max(0, (this.drive.stuckUntil ?? 0) - this.clock.now())
      this.clock.after(stuckMs + 2 * MEAN_FLUSH_MS * this.clock.random(), () => {
        this.unflushed.clear()
        for (const run of this.queue.splice(0)) run()
      })
    }
    return new Promise((resolve) => this.queue.push(() => resolve(call())))
  }
}
