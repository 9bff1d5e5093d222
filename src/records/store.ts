import { concat } from 'uint8arrays/concat'
import type { DHash } from '../dhash/dhash.ts'
import { keyOf } from '../dhash/entry.ts'
import type { StateReadOptions } from '../dhash/read-state.ts'
import { scan } from '../dhash/scan.ts'
import type { Receipt, WriteOptions } from '../dhash/write.ts'
import type { Id } from '../ring/id.ts'
import type { Key } from '../storage/engine.ts'
import { keyBytes, type Address, type Author, type Draft } from './author.ts'
import { openRecord, RECORD_CODE, recordId, recordLabel, type OpenedRecord } from './kind.ts'
import { RecordState } from './pb/records.ts'
import { contextOf, type Dot, type Opened } from './versions.ts'

/** One space's records as they are stored, tombstones and all. Users' records and pins are both built on it. */
export class RecordStore {
  constructor(
    readonly dhash: DHash,
    readonly author: Author,
  ) {}

  wallMs(): number {
    return this.dhash.parts.clock.wallMs()
  }

  async write(
    { id, name }: Address,
    draft: Draft,
    options: WriteOptions,
  ): Promise<Receipt & { version: Opened; context: Dot[] }> {
    return this.author.write(id, draft, this.wallMs(), async (version) => {
      const state = RecordState.encode({ space: this.author.keys.publicKey, name, versions: [version] })
      const receipt = await this.dhash.put(
        recordKey(id),
        { state, body: new Uint8Array(0) },
        { w: options.w, signal: options.signal },
      )
      return { ...receipt, version, context: contextOf([version]) }
    })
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
