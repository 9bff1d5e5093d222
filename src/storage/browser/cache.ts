import { KiB, MiB } from '../../limits.ts'
import type { BlockCache, Key } from '../engine.ts'
import { change, type Database } from './database.ts'
import type { SignIn } from './sign-in.ts'

/** A small share of what browsers grant a site. */
export const CACHE_BYTES = 256 * MiB
/** What may wait to be written. A read that outruns the disk goes uncached. */
const MAX_WAITING_BYTES = 8 * MiB
/** What a row costs besides its block, which also bounds how many there are. */
const ROW_BYTES = KiB
const TOTAL = ''

/** The blocks that a profile's tabs have read most recently. If IndexedDB fails, it only holds less. */
export class IndexedDbCache implements BlockCache {
  /**
   * The writes that are waiting. A block that is cached already, and only needs its time of use updated, has no bytes.
   */
  private waiting = new Map<Key, Uint8Array | undefined>()
  private waitingBytes = 0
  private flushing: Promise<void> | undefined

  constructor(
    private readonly database: Database,
    private capacityBytes = CACHE_BYTES,
    private readonly signIn?: SignIn,
  ) {}

  async get(key: Key): Promise<Uint8Array | undefined> {
    const body = await this.database.get('cached', key).catch(() => undefined)
    if (body !== undefined && !this.waiting.has(key)) this.enqueue(key, undefined)
    return body
  }

  put(key: Key, body: Uint8Array): void {
    this.enqueue(key, body)
  }

  /** Resolves once nothing waits to be written. */
  async flush(): Promise<void> {
    await this.flushing
  }

  private enqueue(key: Key, body: Uint8Array | undefined): void {
    if (this.waitingBytes >= MAX_WAITING_BYTES) return
    this.waitingBytes += ROW_BYTES + (body?.length ?? 0)
    this.waiting.set(key, body?.slice())
    this.flushing ??= this.writeAll()
  }

  private async writeAll(): Promise<void> {
    while (this.waiting.size > 0) {
      const batch = this.waiting
      this.waiting = new Map()
      this.waitingBytes = 0
      await this.write(batch).catch(() => this.shrink())
    }
    this.flushing = undefined
  }

  /**
   * After a failed write, empties the cache and halves its capacity. The site is most likely out of room, and the
   * node's keys and its share of the ring need that room more.
   */
  private async shrink(): Promise<void> {
    this.capacityBytes /= 2
    await change(this.database, ['cached', 'uses'], (transaction) =>
      Promise.all([transaction.objectStore('cached').clear(), transaction.objectStore('uses').clear()]),
    ).catch(() => undefined)
  }

  private write(batch: Map<Key, Uint8Array | undefined>): Promise<void> {
    return change(
      this.database,
      ['cached', 'uses', 'meta'],
      async (transaction) => {
        if ((await this.signIn?.lasts(transaction.objectStore('meta'))) === false) return
        const [cached, uses] = [transaction.objectStore('cached'), transaction.objectStore('uses')]
        let totalBytes = (await uses.get(TOTAL))?.sizeBytes ?? 0
        for (const [key, body] of batch) {
          const oldBytes = (await uses.get(key))?.sizeBytes
          const sizeBytes = body === undefined ? oldBytes : ROW_BYTES + body.length
          if (sizeBytes === undefined) continue
          totalBytes += sizeBytes - (oldBytes ?? 0)
          await Promise.all([uses.put({ usedAtMs: Date.now(), sizeBytes }, key), body && cached.put(body, key)])
        }
        for (let oldest = await uses.index('usedAtMs').openCursor(); oldest && totalBytes > this.capacityBytes;) {
          totalBytes -= oldest.value.sizeBytes
          await Promise.all([cached.delete(oldest.primaryKey), oldest.delete()])
          oldest = await oldest.continue()
        }
        await uses.put({ sizeBytes: totalBytes }, TOTAL)
      },
      'relaxed',
    )
  }
}
