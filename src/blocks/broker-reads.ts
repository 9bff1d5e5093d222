import type { CID } from 'multiformats/cid'
import QuickLRU from 'quick-lru'
import { toHex } from '../ring/hash.ts'

/**
 * How many blocks are remembered for one Helia call. If a block were forgotten in the middle of its read, its put would
 * be taken for an add and pin it. So this is far more than one call has under way.
 */
const BLOCKS_PER_CALL = 16_384

interface Retrieval {
  step: number
  /** No later put can be a part of this read. */
  over: boolean
}

/**
 * Tells the `put` with which Helia caches a block that it has read from the `put` of an add. Only the second may pin.
 * Helia passes no flag, but its steps differ (see `Storage` in helia/src/storage.ts):
 *
 *     a read:  has(cid, options),  bytes = broker.retrieve(cid),  put(cid, bytes, options),  broker.announce(cid)
 *     an add:  has(cid, options),                                 put(cid, bytes, options)
 *
 * So a put ends a read if it brings the very array that the broker gave Helia, and `has` was asked with the very same
 * options before the broker was. The array alone is not enough, as Helia hands it on to the application, which may add
 * it. It must also come before the broker's `announce`, after which the application has the array. Any other put pins: a needless pin costs some room, but a missing one loses data.
 */
export class BrokerReads {
  /** Counts calls, to tell which of two came first. */
  private step = 0
  private readonly askedAt = new WeakMap<object, QuickLRU<string, number>>()
  private readonly retrievals = new WeakMap<object, Retrieval>()
  /** By block, the retrievals that Helia has yet to announce. */
  private readonly unannounced = new QuickLRU<string, Retrieval[]>({ maxSize: BLOCKS_PER_CALL })

  /** Notes a call of `has`. One Helia call may read the same block several times at once, so the first time stands. */
  asked(cid: CID, options: object): void {
    const steps = this.askedAt.get(options) ?? new QuickLRU<string, number>({ maxSize: BLOCKS_PER_CALL })
    this.askedAt.set(options, steps)
    const id = toHex(cid.multihash.digest)
    steps.set(id, steps.get(id) ?? ++this.step)
  }

  /** Runs the broker's fetch. Helia gives brokers a `validateFn`, which an application that calls one itself does not. */
  async retrieving<Bytes extends Uint8Array>(cid: CID, options: object, fetch: () => Promise<Bytes>): Promise<Bytes> {
    const step = ++this.step
    const bytes = await fetch()
    if (!('validateFn' in options)) return bytes
    const [id, retrieval] = [toHex(cid.multihash.digest), { step, over: false }]
    this.retrievals.set(bytes, retrieval)
    this.unannounced.set(id, [...(this.unannounced.get(id) ?? []), retrieval])
    return bytes
  }

  /**
   * Notes the end of a read. If the read made no put here, Helia is caching in another blockstore and none is coming.
   * The block's retrievals are then all closed, so that a later add of the same bytes is not taken for a read.
   */
  announced(cid: CID): void {
    const id = toHex(cid.multihash.digest)
    const retrievals = this.unannounced.get(id) ?? []
    const index = retrievals.findIndex(({ over }) => over)
    for (const ended of index === -1 ? retrievals.splice(0) : retrievals.splice(index, 1)) ended.over = true
    if (retrievals.length === 0) this.unannounced.delete(id)
  }

  /** Whether this put is the last step of a read. That is true at most once for each retrieval. */
  endsWith(cid: CID, bytes: object, options: object): boolean {
    const retrieval = this.retrievals.get(bytes)
    if (retrieval === undefined || retrieval.over) return false
    retrieval.over = true
    return (this.askedAt.get(options)?.get(toHex(cid.multihash.digest)) ?? Infinity) < retrieval.step
  }
}
