import { openDB, type DBSchema, type IDBPDatabase, type IDBPTransaction, type StoreNames } from 'idb'
import { InvalidInputError, messageOf, QuotaExceededError, RingstoreError, UnavailableError } from '../../errors.ts'
import type { Key } from '../engine.ts'
import type { Indexed } from '../memory-index.ts'

const FORMAT_VERSION = 1

/** What one profile keeps of one ring. Only the unnamed profile's database has entries. */
interface Schema extends DBSchema {
  meta: { key: string; value: Uint8Array }
  /** The entries of the tab that stores for others. */
  rows: { key: Key; value: Indexed }
  states: { key: Key; value: Uint8Array }
  bodies: { key: Key; value: Uint8Array }
  /** Blocks that were read, when each was last used, and under `''` the size of them all. */
  cached: { key: Key; value: Uint8Array }
  uses: { key: Key; value: { usedAtMs?: number; sizeBytes: number }; indexes: { usedAtMs: number } }
}

export type Database = IDBPDatabase<Schema>

/** `onClosed` hears that the browser has taken it away, as when the site's data is cleared. */
export async function openDatabase(name: string, onClosed?: () => void): Promise<Database> {
  try {
    const database = await openDB<Schema>(name, FORMAT_VERSION, {
      upgrade(fresh) {
        for (const store of ['meta', 'rows', 'states', 'bodies', 'cached'] as const) fresh.createObjectStore(store)
        fresh.createObjectStore('uses').createIndex('usedAtMs', 'usedAtMs')
      },
      // Otherwise a tab with a newer version of the page would wait for this one to close.
      blocking() {
        database.close()
        onClosed?.()
      },
      terminated: () => onClosed?.(),
    })
    return database
  } catch (error) {
    if (isNamed(error, 'QuotaExceededError')) throw explain(error)
    if (isNamed(error, 'VersionError'))
      throw new InvalidInputError('A newer version of Ringstore has stored data for this site. Reload the page.')
    throw new InvalidInputError(
      `This page may not use IndexedDB, where Ringstore keeps its keys (${messageOf(error)}). ` +
        'Allow the site to save data, and do not run it in a sandboxed frame.',
    )
  }
}

/** Runs a transaction, and resolves once it would survive a power cut. One that fails changes nothing. */
export async function change<const Stores extends StoreNames<Schema>[], T>(
  database: Database,
  stores: Stores,
  work: (transaction: IDBPTransaction<Schema, Stores, 'readwrite'>) => Promise<T>,
  durability: IDBTransactionDurability = 'strict',
): Promise<T> {
  try {
    const transaction = database.transaction(stores, 'readwrite', { durability })
    const [result, commit] = await Promise.allSettled([work(transaction), transaction.done])
    if (commit.status === 'rejected') throw commit.reason
    if (result.status === 'rejected') throw result.reason
    return result.value
  } catch (error) {
    throw explain(error)
  }
}

export function explain(error: unknown): Error {
  if (error instanceof RingstoreError) return error
  return isNamed(error, 'QuotaExceededError')
    ? new QuotaExceededError("The browser has no more room for this site. Free some disk space, or other sites' data.")
    : new UnavailableError(`The browser's storage failed (${messageOf(error)}). Reload the page.`)
}

function isNamed(error: unknown, name: string): boolean {
  return error instanceof DOMException && error.name === name
}
