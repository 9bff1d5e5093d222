// How a Yjs document is kept in a space. A table's commit rewrites a chunk and leaves the old one behind, which is too
// much for each keystroke. So the latest edits are in one small record, and move to a table when that is full.
// Writers that race leave concurrent versions of the record, and the document is the merge of all that is in both.

import * as Y from 'yjs'
import { InvalidInputError } from '../errors.ts'
import type { CallOptions, RecordState, SpaceContents } from '../index.ts'
import { COMPACT_AT_UPDATES, MAX_RECENT_BYTES } from './limits.ts'
import { UpdateLog } from './update-log.ts'
import { beyond, isUpdate, merge, sizeOf } from './updates.ts'

/** A space, or a node for the ring's shared space. */
export interface DocSpace extends Pick<SpaceContents, 'records' | 'tables'> {
  /** Set for a local space, which is read and written on this device, and syncs with the ring by itself. */
  local?: object | undefined
  synced?: (options?: CallOptions) => Promise<unknown>
}

interface Listeners {
  onUpdates(updates: Uint8Array[]): void
  /** Hears of failures that no call waits for. */
  onError(error: unknown): void
}

export class StoredDoc {
  /** All that was stored has been read, at least once. */
  loaded = false
  private readonly key: string
  private readonly log: UpdateLog
  private recent: Uint8Array[] = []
  private loading: Promise<boolean> | undefined
  private emptying: Promise<void> | undefined
  private compacting: Promise<void> | undefined
  private readonly closing = new AbortController()
  private metInvalid = false

  constructor(
    private readonly space: DocSpace,
    name: string,
    /** It is only looked at. What is read goes to `onUpdates`. */
    private readonly doc: Y.Doc,
    private readonly listeners: Listeners,
  ) {
    this.key = `yjs/${name}`
    this.log = new UpdateLog(
      () => space.tables.open(this.key),
      (values) => this.deliver(values),
    )
  }

  /** Reads what is new, and says whether that is proven to be all. */
  load(): Promise<boolean> {
    const read = async (): Promise<boolean> => {
      // Edits move from the record to the table. Reading in that order cannot miss one that is moving.
      const isCurrent = await this.readRecent()
      await this.log.read(false)
      this.loaded = true
      return isCurrent
    }
    return (this.loading ??= read().finally(() => (this.loading = undefined)))
  }

  /** Says whether the read was proven. A local space marks every read as stale, but has given all that it has. */
  async readRecent(signal?: AbortSignal): Promise<boolean> {
    const state = await this.space.records.get(this.key, { signal })
    this.recent = this.deliver(valuesOf(state))
    return state?.stale !== true || this.space.local !== undefined
  }

  /** Call it after a load. It goes on until it fails or is aborted. */
  async follow(signal: AbortSignal): Promise<void> {
    const followRecent = async (): Promise<void> => {
      for await (const state of this.space.records.watch(this.key, { signal }))
        this.recent = this.deliver(valuesOf(state))
    }
    await Promise.all([followRecent(), this.log.read(true, signal)])
  }

  /** The part of an update that is not known to be stored. It takes as long as a load. */
  unstored(update: Uint8Array): Uint8Array | undefined {
    return beyond(update, [...this.log.updates, ...this.recent])
  }

  /** Calls must not overlap. */
  async add(update: Uint8Array): Promise<void> {
    if (update.length > MAX_RECENT_BYTES || this.emptying !== undefined) return this.addToLog(update)
    const state = await this.space.records.get(this.key)
    const recent = merge([...valuesOf(state).filter(isUpdate), update])
    // With its context, a write replaces only the versions that were merged here.
    const context = state?.context
    if (recent.length <= MAX_RECENT_BYTES) {
      await this.space.records.put(this.key, recent, { context })
      return
    }
    await this.addToLog(recent)
    this.emptying = this.inBackground(this.empty(context)).finally(() => (this.emptying = undefined))
  }

  async compact(): Promise<void> {
    await this.compacting
    await this.log.compact('all', this.recent, this.doc.gc)
  }

  /** Waits for the work in the background, except that which waits for the ring to come back. */
  async close(): Promise<void> {
    this.closing.abort()
    await Promise.all([this.emptying, this.compacting])
  }

  async erase(): Promise<void> {
    await this.log.destroy()
    await this.space.records.delete(this.key)
  }

  private async addToLog(update: Uint8Array): Promise<void> {
    await this.log.add(update)
    const { updates } = this.log
    if (updates.length < COMPACT_AT_UPDATES || this.compacting !== undefined) return
    const mostlyDeleted = Y.encodeStateAsUpdate(this.doc).length < sizeOf(updates) / 2
    const compaction = this.log.compact(mostlyDeleted ? 'all' : 'small', this.recent, this.doc.gc)
    this.compacting = this.inBackground(compaction).finally(() => (this.compacting = undefined))
  }

  /**
   * Deletes the record's versions that have moved to the table. In a local space the deletion could reach the ring
   * before the table's commit, and other people's edits would then be only on this device. So it waits.
   */
  private async empty(context: string | undefined): Promise<void> {
    await this.space.synced?.({ signal: this.closing.signal })
    await this.space.records.delete(this.key, { context })
  }

  /** Such work only saves room, so a failure is left for a later save to make up for. */
  private inBackground(work: Promise<void>): Promise<void> {
    return work.catch((error: unknown) => {
      if (!this.closing.signal.aborted) this.listeners.onError(error)
    })
  }

  /** Any writer can store anything, and that must not close the document to everyone. */
  private deliver(values: Uint8Array[]): Uint8Array[] {
    const updates = values.filter(isUpdate)
    if (updates.length < values.length && !this.metInvalid) {
      this.metInvalid = true
      const message = `The record or the table ${JSON.stringify(this.key)} has something that is not a Yjs update. It is passed over.`
      this.listeners.onError(new InvalidInputError(message))
    }
    if (updates.length > 0) this.listeners.onUpdates(updates)
    return updates
  }
}

function valuesOf(state: RecordState | undefined): Uint8Array[] {
  return state?.versions.map(({ value }) => value) ?? []
}
