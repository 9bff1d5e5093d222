import type { Engine, Head, Key, KeyRange, Label, Labelled, Listed, Stored, Summary, Total } from '../engine.ts'
import { checkHead, checkKey, checkLabels, closedError } from '../keys.ts'
import { MemoryIndex, type Indexed } from '../memory-index.ts'
import { withOwnBuffer } from '../own-buffer.ts'
import { change, explain, type Database } from './database.ts'
import type { IndexedDbMeta } from './meta.ts'

const ENTRIES = ['rows', 'states', 'bodies'] as const
const NOTHING = new Uint8Array(0)

/** Only one tab at a time may have it open, as the index is kept in that tab's memory. */
export async function openIndexedDbEngine(database: Database, meta: IndexedDbMeta): Promise<Engine> {
  const index = new MemoryIndex<Indexed>()
  for (const row of await database.getAll('rows')) index.set(row.key, row)
  return new IndexedDbEngine(database, meta, index)
}

/** IndexedDB runs transactions in the order in which they were made, so each call starts its own at once. */
class IndexedDbEngine implements Engine {
  /** Resolves once the index has every write made so far. */
  private indexed: Promise<unknown> = Promise.resolve()
  private closed = false

  constructor(
    private readonly database: Database,
    private readonly meta: IndexedDbMeta,
    private readonly index: MemoryIndex<Indexed>,
  ) {}

  get storedBytes(): number {
    return this.index.storedBytes
  }

  get entryCount(): number {
    return this.index.size
  }

  async head(key: Key): Promise<Head | undefined> {
    const stored = await this.read(key, false)
    return stored && { state: stored.state, digest: stored.digest, accounts: stored.accounts }
  }

  get(key: Key): Promise<Stored | undefined> {
    return this.read(key, true)
  }

  async put(key: Key, entry: Stored, labels: Label[]): Promise<void> {
    await this.write(key, entry, labels, () => true)
  }

  insert(key: Key, entry: Stored, labels: Label[]): Promise<boolean> {
    return this.write(key, entry, labels, (present) => !present)
  }

  async update(key: Key, { state, digest, accounts }: Head, labels: Label[]): Promise<void> {
    await this.write(key, { state, digest, accounts }, labels, (present) => present)
  }

  async delete(key: Key): Promise<void> {
    this.checkOpen()
    checkKey(key)
    const deleting = change(this.database, [...ENTRIES], async (transaction) => {
      await Promise.all(ENTRIES.map((store) => transaction.objectStore(store).delete(key)))
      return undefined
    })
    await this.commit(key, deleting)
  }

  list(range: KeyRange, limit: number): Promise<Listed[]> {
    return this.ask(() => this.index.list(range, limit))
  }

  find(prefix: Label, after: Labelled | undefined, limit: number): Promise<Labelled[]> {
    return this.ask(() => this.index.find(prefix, after, limit))
  }

  summarize(range: KeyRange): Promise<Summary> {
    return this.ask(() => this.index.summarize(range))
  }

  totals(prefix: string, limit: number): Promise<Total[]> {
    return this.ask(() => this.index.totals(prefix, limit))
  }

  async getMeta(name: string): Promise<Uint8Array | undefined> {
    this.checkOpen()
    return this.meta.getMeta(name)
  }

  async setMeta(name: string, value: Uint8Array): Promise<void> {
    this.checkOpen()
    return this.meta.setMeta(name, value)
  }

  async shredMeta(name: string): Promise<void> {
    this.checkOpen()
    return this.meta.shredMeta(name)
  }

  async close(): Promise<void> {
    this.closed = true
    await this.indexed
  }

  private checkOpen(): void {
    if (this.closed) throw closedError()
  }

  private async ask<T>(question: () => T): Promise<T> {
    this.checkOpen()
    return this.indexed.then(question)
  }

  private async read(key: Key, withBody: boolean): Promise<Stored | undefined> {
    this.checkOpen()
    checkKey(key)
    try {
      const transaction = this.database.transaction([...ENTRIES])
      const [row, state = NOTHING, body = NOTHING] = await Promise.all([
        transaction.objectStore('rows').get(key),
        transaction.objectStore('states').get(key),
        withBody ? transaction.objectStore('bodies').get(key) : undefined,
        transaction.done,
      ])
      return row && { state, digest: row.digest, accounts: row.accounts, body }
    } catch (error) {
      throw explain(error)
    }
  }

  /** Says whether it was `allowed`. With no body, it keeps the one that is there. */
  private async write(
    key: Key,
    { state, digest, accounts, body }: Head & Partial<Stored>,
    labels: Label[],
    allowed: (present: boolean) => boolean,
  ): Promise<boolean> {
    this.checkOpen()
    checkKey(key)
    checkHead({ state, digest })
    checkLabels(labels)
    let written = false
    const writing = change(this.database, [...ENTRIES], async (transaction) => {
      const [rows, states] = [transaction.objectStore('rows'), transaction.objectStore('states')]
      const old = await rows.get(key)
      if (!(written = allowed(old !== undefined))) return old
      const bodyBytes = body?.length ?? old!.sizeBytes - ((await states.get(key))?.length ?? 0)
      const row = { key, digest: digest.slice(), sizeBytes: state.length + bodyBytes, labels: [...labels], accounts }
      await Promise.all([
        rows.put(row, key),
        states.put(withOwnBuffer(state), key),
        body && transaction.objectStore('bodies').put(withOwnBuffer(body), key),
      ])
      return row
    })
    await this.commit(key, writing)
    return written
  }

  private commit(key: Key, writing: Promise<Indexed | undefined>): Promise<void> {
    const indexing = Promise.allSettled([writing, this.indexed]).then(async () => this.index.set(key, await writing))
    this.indexed = indexing.catch(() => undefined)
    return indexing
  }
}
