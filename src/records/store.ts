import { concat } from 'uint8arrays/concat'
import type { DHash } from '../dhash/dhash.ts'
import { keyOf } from '../dhash/entry.ts'
import type { StateReadOptions } from '../dhash/read-state.ts'
import { scan } from '../dhash/scan.ts'
import { BehindError, type Owner, type Receipt, type WriteOptions } from '../dhash/write.ts'
import { DAY_MS, EAGER_BODY_BYTES } from '../limits.ts'
import type { Id } from '../ring/id.ts'
import type { Key } from '../storage/engine.ts'
import { keyBytes, type Address, type Author, type Draft } from './author.ts'
import { openRecord, RECORD_CODE, recordId, recordLabel, type OpenedRecord } from './kind.ts'
import { RecordState } from './pb/records.ts'
import { contextOf, coverage, hasExpired, isDeletion, renewedAtMs, type Dot, type Opened } from './versions.ts'

export interface Written extends Receipt {
  version: Opened
  /** Covers that version, and what it replaced. */
  context: Dot[]
}

/** One space's records as they are stored, tombstones and all. Users' records and pins are both built on it. */
export class RecordStore {
  constructor(
    readonly dhash: DHash,
    readonly author: Author,
    /** Goes with each block that is stored for this space. */
    readonly owner?: Owner,
  ) {}

  wallMs(): number {
    return this.dhash.parts.clock.wallMs()
  }

  write(address: Address, draft: Draft, { w, signal }: WriteOptions): Promise<Written> {
    return this.author.write(address.id, draft, this.dhash.parts.clock, (version) =>
      this.send(address, [version], { w, signal }),
    )
  }

  /**
   * Writes over whatever `read` finds. A new record, or one that this node wrote last, needs no read: the holders can
   * tell that the write replaces all they have. A large value is not sent on that chance.
   */
  async replace(
    address: Address,
    draft: Omit<Draft, 'context'>,
    { w, signal }: WriteOptions,
    read: () => Promise<Opened[]>,
  ): Promise<Written> {
    const { author } = this
    const { id } = address
    // With fewer acknowledgements than a read has answers, it would take less care than the read does.
    if ((draft.value?.length ?? 0) > EAGER_BODY_BYTES || (w ?? Infinity) < this.dhash.parts.placement.quorum) {
      return this.write(address, { ...draft, context: contextOf(await read()) }, { w, signal })
    }
    return author.write(id, { ...draft, context: author.lastContext(id) }, this.dhash.parts.clock, async (version) => {
      try {
        return await this.send(address, [version], { w, signal, replacing: true })
      } catch (error) {
        if (!(error instanceof BehindError)) throw error
      }
      // Someone may have seen this version already, and even replaced it. So it is sent again as it is, never as a new
      // one, with a tombstone for what came before it.
      const older = (await read()).filter(({ dot, context }) => !coverage([dot, ...context])(version.dot))
      const erasers = older.length === 0 ? [] : [await author.erase(id, contextOf(older), this.wallMs())]
      return this.send(address, [version, ...erasers], { w, signal })
    })
  }

  /**
   * In an open ring, starts a record's lease again if it has a value and was last renewed over `afterMs` ago. It writes
   * a deletion that deletes nothing, so it cannot undo or clash with anyone's write. Says whether it did.
   */
  async renew(
    record: Address & { versions: Opened[] },
    signal: AbortSignal | undefined,
    afterMs = DAY_MS,
  ): Promise<boolean> {
    const { id, versions } = record
    const wallMs = this.wallMs()
    const living = versions.some((version) => version.value !== undefined && !hasExpired(version, wallMs))
    if (this.dhash.parts.leaseMs === undefined || !living || wallMs - renewedAtMs(versions) <= afterMs) return false
    await this.send(record, [await this.author.erase(id, contextOf(versions.filter(isDeletion)), wallMs)], { signal })
    return true
  }

  /** The space's records of every area, pins and tables' roots among them. */
  async *everything(signal: AbortSignal | undefined): AsyncGenerator<OpenedRecord & Address> {
    const label = recordLabel(this.author.keys.publicKey, new Uint8Array(0))
    for await (const { state } of scan(this.dhash.parts, label, signal)) {
      const record = openRecord(state)
      yield { ...record, id: recordId(record.space, record.name) }
    }
  }

  async *list(
    area: number,
    prefix: string,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<OpenedRecord & Address & { key: string }> {
    const { keys } = this.author
    const start = keyBytes(prefix)
    // A private space's holders cannot tell what a key begins with, so they send all and the choice is made here.
    const label = recordLabel(
      keys.publicKey,
      concat([Uint8Array.of(area), ...(keys.cipher === undefined ? [start] : [])]),
    )
    for await (const { state } of scan(this.dhash.parts, label, signal)) {
      const record = openRecord(state)
      const key = this.author.keyOf(record.name)
      if (key.startsWith(prefix)) yield { ...record, key, id: recordId(record.space, record.name) }
    }
  }

  private async send({ id, name }: Address, versions: [Opened, ...Opened[]], options: WriteOptions): Promise<Written> {
    const state = RecordState.encode({ space: this.author.keys.publicKey, name, versions })
    const receipt = await this.dhash.put(recordKey(id), { state, body: new Uint8Array(0) }, options)
    return { ...receipt, version: versions[0], context: contextOf(versions) }
  }
}

/** The way from a public call to one space's records. */
export type WithStore = <T>(signal: AbortSignal | undefined, call: (store: RecordStore) => Promise<T>) => Promise<T>

export function recordKey(id: Id): Key {
  return keyOf(id, { code: RECORD_CODE })
}

export async function readRecord(dhash: DHash, id: Id, options: StateReadOptions): Promise<OpenedRecord | undefined> {
  const state = await dhash.getState(recordKey(id), options)
  return state && openRecord(state)
}
