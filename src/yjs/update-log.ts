// The bulk of a document: a table of Yjs updates. Each has a random id and is never changed, so writers cannot clash.
// An update is cut into rows with the keys `ID/PART`, which are put and deleted in one batch.

import { concat } from 'uint8arrays/concat'
import { toString } from 'uint8arrays/to-string'
import { TooLargeError } from '../errors.ts'
import type { ChangedRow, Table, TableChange } from '../index.ts'
import { MAX_UPDATE_BYTES, PART_BYTES } from './limits.ts'
import { merge, sizeOf, squash } from './updates.ts'

type Bytes = Uint8Array<ArrayBuffer>

interface Entry {
  keys: string[]
  update: Uint8Array
}

export class UpdateLog {
  /** The updates that the table is known to have, by id. */
  private readonly entries = new Map<string, Entry>()
  private cursor: string | undefined

  constructor(
    private readonly open: () => Promise<Table<Bytes, Uint8Array>>,
    /** Gets the values that have been read, and returns those that are updates. */
    private readonly onRead: (values: Uint8Array[]) => Uint8Array[],
  ) {}

  get updates(): Uint8Array[] {
    return Array.from(this.entries.values(), ({ update }) => update)
  }

  /** Reads what has changed since the last read, and with `follow` goes on until it fails or is aborted. */
  async read(follow: boolean, signal?: AbortSignal): Promise<void> {
    const changes: ChangedRow<Bytes>[] = []
    const onReset = (): void => {
      changes.length = 0
      this.entries.clear()
      this.cursor = undefined
    }
    for await (const change of (await this.open()).changes({ since: this.cursor, follow, onReset, signal })) {
      changes.push(change)
      if (change.more) continue
      this.absorb(changes.splice(0))
      this.cursor = change.cursor
    }
  }

  add(update: Uint8Array): Promise<void> {
    if (update.length <= MAX_UPDATE_BYTES) return this.replace([], update)
    throw new TooLargeError(
      `One Yjs transaction, or the content that a document starts with, may have ${MAX_UPDATE_BYTES} bytes, and this has ${update.length}. Add it in several transactions.`,
    )
  }

  /**
   * Replaces updates by their merge. It deletes only the rows that it has merged, so what others add meanwhile stays, and
   * two compactions at once only store something twice. `others` are updates of the document that are not in the table.
   */
  async compact(which: 'small' | 'all', others: Uint8Array[], gc: boolean): Promise<void> {
    const bySize = [...this.entries].sort(([, a], [, b]) => a.update.length - b.update.length)
    const chosen: typeof bySize = []
    let bytes = sizeOf(others)
    for (const entry of bySize) {
      const { length } = entry[1].update
      // An update is written again only with as much again of smaller ones, so each byte is rewritten only a few times.
      const outweighs = which === 'small' && chosen.length > bySize.length / 2 && length > bytes
      if (outweighs || bytes + length > MAX_UPDATE_BYTES) break
      chosen.push(entry)
      bytes += length
    }
    const updates = chosen.map(([, { update }]) => update)
    if (chosen.length > 0 && chosen.length === bySize.length)
      await this.replace(chosen, squash([...updates, ...others], gc))
    else if (chosen.length > 1) await this.replace(chosen, merge(updates))
  }

  async destroy(): Promise<void> {
    await (await this.open()).destroy()
  }

  private async replace(old: [string, Entry][], update: Uint8Array): Promise<void> {
    const id = toString(crypto.getRandomValues(new Uint8Array(12)), 'base64url')
    const puts: TableChange<Uint8Array>[] = []
    for (let start = 0; start < update.length; start += PART_BYTES) {
      const key = `${id}/${`${puts.length}`.padStart(3, '0')}`
      puts.push({ type: 'put', key, value: update.subarray(start, start + PART_BYTES) })
    }
    const deletes = old.flatMap(([, { keys }]) => keys.map((key) => ({ type: 'delete' as const, key })))
    await (await this.open()).batch([...puts, ...deletes])
    for (const [oldId] of old) this.entries.delete(oldId)
    this.entries.set(id, { keys: puts.map(({ key }) => key), update })
  }

  private absorb(changes: ChangedRow<Bytes>[]): void {
    const added = new Map<string, Entry>()
    for (const [id, rows] of Map.groupBy(changes, ({ key }) => key.split('/')[0]!)) {
      const parts = rows.filter((row) => row.type === 'put')
      if (parts.length === 0) this.entries.delete(id)
      else added.set(id, { keys: parts.map(({ key }) => key), update: concat(parts.map(({ value }) => value)) })
    }
    const sound = new Set(this.onRead(Array.from(added.values(), ({ update }) => update)))
    for (const [id, entry] of added) if (sound.has(entry.update)) this.entries.set(id, entry)
  }
}
