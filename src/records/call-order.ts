import { raceSignal } from 'race-signal'
import { UnavailableError } from '../errors.ts'
import { MAX_WAITING_CALLS } from '../limits.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import { keyBytes } from './author.ts'

/** Makes one node's calls on a key take effect in the order in which they were made, whether or not each was awaited. */
export class CallOrder {
  private readonly queue = new KeyedQueue()
  /** For each key with writes under way, the last of them. */
  private readonly lastWrites = new Map<string, Promise<unknown>>()
  /** The keys whose update is waiting for the caller's own function. */
  private readonly merges = new Set<string>()
  private unfinished = 0

  async write<T>(key: string, signal: AbortSignal | undefined, write: () => Promise<T>): Promise<T> {
    keyBytes(key)
    if (this.unfinished >= MAX_WAITING_CALLS)
      throw new UnavailableError(`${MAX_WAITING_CALLS} writes are already waiting. Start fewer at once.`)
    this.unfinished++
    const written = this.queue.run(key, write)
    const ended = (): void => {
      this.unfinished--
      if (this.lastWrites.get(key) === last) this.lastWrites.delete(key)
    }
    const last = written.then(ended, ended)
    this.lastWrites.set(key, last)
    return raceSignal(written, signal)
  }

  /** Runs an update's merge. An abort gives up on it, so that one which hangs does not hold the key for good. */
  async merging<T>(key: string, signal: AbortSignal | undefined, merge: () => T | Promise<T>): Promise<T> {
    this.merges.add(key)
    try {
      return await raceSignal(Promise.resolve(merge()), signal)
    } finally {
      this.merges.delete(key)
    }
  }

  /** Waits for the writes that were made before a read. A merge may read its own key, and must not wait for itself. */
  async afterWrites(key: string, signal: AbortSignal | undefined): Promise<void> {
    const last = this.lastWrites.get(key)
    if (last !== undefined && !this.merges.has(key)) await raceSignal(last, signal)
  }
}
