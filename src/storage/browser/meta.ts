import type { MetaStore } from '../engine.ts'
import { withOwnBuffer } from '../own-buffer.ts'
import { change, explain, type Database } from './database.ts'

/** The named values of a site's tabs, each name under a prefix. */
export class IndexedDbMeta implements MetaStore {
  constructor(
    private readonly database: Database,
    private readonly prefix: string,
  ) {}

  async getMeta(name: string): Promise<Uint8Array | undefined> {
    try {
      return await this.database.get('meta', this.prefix + name)
    } catch (error) {
      throw explain(error)
    }
  }

  async setMeta(name: string, value: Uint8Array): Promise<void> {
    await change(this.database, ['meta'], ({ store }) => store.put(withOwnBuffer(value), this.prefix + name))
  }

  /** Sets a value unless there is one, and gives the one that stands. Of tabs that race, all get the same. */
  claimMeta(name: string, value: Uint8Array): Promise<Uint8Array> {
    return change(this.database, ['meta'], async ({ store }) => {
      const standing = await store.get(this.prefix + name)
      if (standing === undefined) await store.put(withOwnBuffer(value), this.prefix + name)
      return standing ?? value
    })
  }
}
