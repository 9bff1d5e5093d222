// What a browser keeps for one user of a site, and which of its profiles a page opens.

import { deleteDB } from 'idb'
import { equals } from 'uint8arrays/equals'
import { sha256, toHex } from '../../ring/hash.ts'
import { IndexedDbCache } from './cache.ts'
import { change, explain, openDatabase, type Database } from './database.ts'
import { IndexedDbMeta } from './meta.ts'
import { LAST_SIGN_OUT, SignIn } from './sign-in.ts'

/** The prefix of the storing tab's values. They are in the unnamed profile's database, but belong to no user. */
export const MEMBER = 'member/'
const CLIENT = 'client/'
const SECRET = 'secret'
/** A hash of the recovery secret, which says whose the profile is once the secret itself has been shredded. */
const OWNER = 'owner'

/** The keys of a profile's user. */
class Secrets extends IndexedDbMeta {
  override async shredMeta(name: string): Promise<void> {
    const secret = name === SECRET ? await this.getMeta(SECRET) : undefined
    if (secret !== undefined) await this.setMeta(OWNER, ownerOf(secret))
    await super.shredMeta(name)
  }
}

export class Profile {
  readonly secrets: IndexedDbMeta
  /** The identity and the other values of its client tabs. */
  readonly client: IndexedDbMeta
  readonly cache: IndexedDbCache
  /** Resolves when any tab signs out of it. */
  readonly signedOut: Promise<void>
  private readonly signIn: SignIn

  private constructor(
    private readonly database: Database,
    private readonly unnamed: boolean,
    private readonly otherTabs: BroadcastChannel,
    lastSignOut: Uint8Array | undefined,
  ) {
    const { promise, resolve: end } = Promise.withResolvers<void>()
    this.signedOut = promise
    this.signIn = new SignIn(lastSignOut, end)
    this.secrets = new Secrets(database, '', this.signIn)
    this.client = new IndexedDbMeta(database, CLIENT, this.signIn)
    this.cache = new IndexedDbCache(database, undefined, this.signIn)
    otherTabs.addEventListener('message', () => void this.secrets.getMeta(LAST_SIGN_OUT).catch(() => end()))
  }

  /**
   * Opens the profile of this name. With no name it is the unnamed one, in the database `ring`, unless that belongs to
   * another user than `secret` does. The secret then has a profile of its own, and keeps to it.
   */
  static async choose(ring: string, name: string | undefined, secret: Uint8Array | undefined): Promise<Profile> {
    if (name !== undefined) return Profile.open(`${ring}/profile/${name}`, false)
    const unnamed = await Profile.open(ring, true)
    if (secret === undefined) return unnamed
    const own = `${ring}/user/${toHex(ownerOf(secret))}`
    try {
      const hasOwn = (await indexedDB.databases()).some((database) => database.name === own)
      if (!hasOwn && (await unnamed.claim(ownerOf(secret)))) return unnamed
    } catch (error) {
      await unnamed.close()
      throw explain(error)
    }
    await unnamed.close()
    return Profile.open(own, false)
  }

  private static async open(name: string, unnamed: boolean): Promise<Profile> {
    const database = await openDatabase(name)
    const otherTabs = new BroadcastChannel(name)
    try {
      return new Profile(database, unnamed, otherTabs, await database.get('meta', LAST_SIGN_OUT))
    } catch (error) {
      otherTabs.close()
      database.close()
      throw explain(error)
    }
  }

  /** The database of its local spaces. A prefix, since a profile's own name may end in anything. */
  get replicasName(): string {
    return `local ${this.database.name}`
  }

  /** Erases the keys and the cache in one step, then the replicas, and tells the profile's other tabs. */
  async erase(): Promise<void> {
    await change(this.database, ['meta', 'cached', 'uses'], async (transaction) => {
      const meta = transaction.objectStore('meta')
      await this.signIn.check(meta)
      const names = (await meta.getAllKeys()).filter((name) => !name.startsWith(MEMBER))
      await Promise.all([
        ...names.map((name) => meta.delete(name)),
        meta.put(crypto.getRandomValues(new Uint8Array(16)), LAST_SIGN_OUT),
        transaction.objectStore('cached').clear(),
        transaction.objectStore('uses').clear(),
      ])
    })
    // Not sooner: had another tab signed out first, the replicas could be the next user's.
    const erasingReplicas = deleteUnlessBlocked(this.replicasName)
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- a channel takes none
    this.otherTabs.postMessage('signed out')
    await erasingReplicas
    if (this.unnamed) return
    // Only the database's name is left, which says who was here.
    await deleteUnlessBlocked(this.database.name)
  }

  async close(): Promise<void> {
    await this.cache.flush()
    this.otherTabs.close()
    this.database.close()
  }

  /** Says whether the profile is this owner's, after making it so if it holds nobody's keys. */
  claim(owner: Uint8Array): Promise<boolean> {
    return change(this.database, ['meta'], async ({ store }) => {
      await this.signIn.check(store)
      const secret = await store.get(SECRET)
      const standing = secret === undefined ? await store.get(OWNER) : ownerOf(secret)
      if (standing !== undefined) return equals(standing, owner)
      if ((await store.getAllKeys()).some(isUsersKey)) return false
      await store.put(owner, OWNER)
      return true
    })
  }
}

/** A tab that hangs must not hold up a sign-out. The database then goes when that tab wakes or closes. */
function deleteUnlessBlocked(name: string): Promise<unknown> {
  return new Promise((done) => void deleteDB(name, { blocked: done }).then(done, done))
}

function isUsersKey(name: string): boolean {
  return name !== LAST_SIGN_OUT && !name.startsWith(MEMBER) && !name.startsWith(CLIENT)
}

function ownerOf(secret: Uint8Array): Uint8Array {
  return new Uint8Array(sha256(`ringstore/1/owner of a profile ${toHex(secret)}`))
}
