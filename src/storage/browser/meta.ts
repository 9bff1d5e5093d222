import type { MetaStore } from '../engine.ts'
import { withOwnBuffer } from '../own-buffer.ts'
import { change, explain, type Database } from './database.ts'
import type { SignIn } from './sign-in.ts'

/** The named values of a site's tabs, each name under a prefix. A profile's can be used only while `signIn` lasts. */
export class IndexedDbMeta implements MetaStore {
  constructor(
    private readonly database: Database,
    private readonly prefix: string,
    private readonly signIn?: SignIn,
  ) {}

  async getMeta(name: string): Promise<Uint8Array | undefined> {
    try {
      const { store, done } = this.database.transaction('meta')
      const [value] = await Promise.all([store.get(this.prefix + name), this.signIn?.check(store), done])
      return value
    } catch (error) {
      throw explain(error)
    }
  }

  setMeta(name: string, value: Uint8Array): Promise<void> {
    return change(this.database, ['meta'], async ({ store }) => {
      await this.signIn?.check(store)
      await store.put(withOwnBuffer(value), this.prefix + name)
    })
  }

  /** Sets a value unless there is one, and gives the one that stands. Of tabs that race, all get the same. */
  claimMeta(name: string, value: Uint8Array): Promise<Uint8Array> {
    return change(this.database, ['meta'], async ({ store }) => {
      await this.signIn?.check(store)
      const standing = await store.get(this.prefix + name)
      if (standing === undefined) await store.put(withOwnBuffer(value), this.prefix + name)
      return standing ?? value
    })
  }

  /** A page can only delete. It is up to the browser when the bytes leave its files. */
  shredMeta(name: string): Promise<void> {
    return change(this.database, ['meta'], async ({ store }) => {
      await this.signIn?.check(store)
      await store.delete(this.prefix + name)
    })
  }
}
