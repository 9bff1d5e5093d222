import type { CID } from 'multiformats/cid'
import QuickLRU from 'quick-lru'
import { toHex } from '../ring/hash.ts'

/** Far more blocks than one Helia call has under way. Reading a block that has been forgotten would pin it. */
const BLOCKS_PER_CALL = 16_384

/**
 * Tells the `put` with which Helia caches a block that it has read from the `put` of an add. Only the second may pin.
 * Helia passes no flag, but its steps differ (see `Storage` in helia/src/storage.ts):
 *
 *     a read:  has(cid, options),  bytes = broker.retrieve(cid),  put(cid, bytes, options)
 *     an add:  has(cid, options),                                 put(cid, bytes, options)
 *
 * So a put ends a read if it brings the very array that the broker gave Helia, and `has` was asked with the very same
 * options before the broker was. The array alone is not enough, as Helia hands it on to the application, which may add
 * it. Any other put pins: a needless pin costs some room, but a missing one loses data.
 */
export class BrokerReads {
  /** Counts calls, to tell which of two came first. */
  private step = 0
  private readonly askedAt = new WeakMap<object, QuickLRU<string, number>>()
  private readonly retrievedAt = new WeakMap<object, number>()

  /** Notes a call of `has`. One Helia call may read the same block several times at once, so the first time stands. */
  asked(cid: CID, options: object): void {
    const steps = this.askedAt.get(options) ?? new QuickLRU<string, number>({ maxSize: BLOCKS_PER_CALL })
    this.askedAt.set(options, steps)
    const id = toHex(cid.multihash.digest)
    steps.set(id, steps.get(id) ?? ++this.step)
  }

  /** Runs the broker's fetch. Helia gives brokers a `validateFn`, which an application that calls one itself does not. */
  async retrieving<Bytes extends Uint8Array>(options: object, fetch: () => Promise<Bytes>): Promise<Bytes> {
    const step = ++this.step
    const bytes = await fetch()
    if ('validateFn' in options) this.retrievedAt.set(bytes, step)
    return bytes
  }

  /** Whether this put is the last step of a read. That is true at most once for each retrieval. */
  endsWith(cid: CID, bytes: object, options: object): boolean {
    const retrievedAt = this.retrievedAt.get(bytes)
    if (retrievedAt === undefined) return false
    this.retrievedAt.delete(bytes)
    return (this.askedAt.get(options)?.get(toHex(cid.multihash.digest)) ?? Infinity) < retrievedAt
  }
}
