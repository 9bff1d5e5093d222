/**
 * Keeps a Yjs document in a space, and in step with everyone who has it open.
 *
 * ```ts
 * const provider = new RingstoreProvider(space, 'notes', doc)
 * await provider.whenSynced
 * ```
 *
 * @packageDocumentation
 */

import * as Y from 'yjs'
import { InvalidInputError, messageOf, UnavailableError } from '../errors.ts'
import type { CallOptions } from '../index.ts'
import { checkOptions } from '../options.ts'
import { Bell, sleep } from '../time/bell.ts'
import { systemClock } from '../time/clock.ts'
import { Emitter } from './emitter.ts'
import { CHECK_EVERY_MS, MAX_UPDATE_BYTES, RETRY_MS, SLOWEST_RETRY_MS } from './limits.ts'
import { StoredDoc, type DocSpace } from './stored-doc.ts'
import { applyAll, heldBackIn, merge } from './updates.ts'

export type { DocSpace }

export type ProviderStatus = 'connecting' | 'connected' | 'disconnected'

/** Each event, with what its listeners get. */
export interface ProviderEvents {
  status: { status: ProviderStatus }
  /** `synced` has changed. */
  sync: boolean
  /** `synced` has become true. */
  synced: true
  /** `saved` has changed. */
  saved: boolean
  /** Too few hosts answered. The provider keeps trying. */
  'connection-error': Error
  /** Any other failure, such as a full quota or an edit with a read token. With no listener it goes to the console. */
  error: Error
}

export interface ProviderOptions {
  /** With `false`, nothing is read or written until `connect()`. */
  connect?: boolean | undefined
}

/** It is the origin of the transactions in which it applies others' edits. */
export class RingstoreProvider extends Emitter<ProviderEvents> {
  /** It is `connected` while the space can be read. */
  status: ProviderStatus = 'disconnected'
  /** The document has all that is stored, and gets what others add. */
  synced = false
  /** The space has every edit of the document. */
  saved = true
  /** Resolves when `synced` is first true. */
  readonly whenSynced: Promise<this>

  private readonly stored: StoredDoc
  private readonly unsaved: Uint8Array[] = []
  private savedCount = 0
  /** How many of the edits came before the first load. They may be from a cache, and stored already. */
  private earlyCount = 0
  private lastRefusal: Error | undefined
  private connection: AbortController | undefined
  private saving: Promise<void> | undefined
  private destroyed: Promise<boolean> | undefined
  private isClosed = false
  private readonly progress = new Bell(systemClock)
  private readonly trouble = new Bell(systemClock)

  constructor(
    space: DocSpace,
    readonly name: string,
    readonly doc: Y.Doc,
    options: ProviderOptions = {},
  ) {
    super()
    checkArguments(space, name, doc, options)
    this.whenSynced = new Promise((resolve) => this.once('synced', () => resolve(this)))
    this.stored = new StoredDoc(space, name, doc, {
      onUpdates: (updates) => this.destroyed === undefined && applyAll(doc, updates, this),
      onError: (error) => this.report(error),
    })
    if (doc.store.clients.size > 0 || heldBackIn(doc).length > 0) this.onUpdate(Y.encodeStateAsUpdate(doc))
    doc.on('afterTransaction', this.onTransaction)
    doc.on('update', this.onUpdate)
    doc.on('destroy', this.onDocDestroyed)
    if (options.connect !== false) this.connect()
  }

  /** Starts to read and save, if it is not doing so. */
  connect(): void {
    if (this.connection !== undefined || this.destroyed !== undefined) return
    this.connection = new AbortController()
    void this.stayInStep(this.connection.signal)
    this.startSaving()
  }

  /** Stops until `connect()`. Edits wait in memory. */
  disconnect(): void {
    this.connection?.abort()
    this.connection = undefined
    this.show('disconnected', false)
  }

  /** Resolves once the edits so far are saved. It waits out an outage, and fails if the space refuses them. */
  async flush(options: CallOptions = {}): Promise<void> {
    checkOptions('provider.flush', options)
    const [target, earlierRefusal] = [this.savedCount + this.unsaved.length, this.lastRefusal]
    while (this.savedCount < target) {
      if (this.lastRefusal !== earlierRefusal) throw this.lastRefusal!
      if (this.isClosed) throw new UnavailableError('The provider was destroyed before it had saved every edit.')
      await this.progress.wait(Infinity, options.signal)
    }
  }

  /** Merges the stored updates now, and drops deleted content. Writers also do that by themselves from time to time. */
  async compact(): Promise<void> {
    if (!this.synced) await this.stored.load()
    await this.stored.compact()
  }

  /** Lets go of the document, after one more try at saving it if connected. It never rejects, and gives `saved`. */
  destroy(): Promise<boolean> {
    return (this.destroyed ??= this.close())
  }

  /** Destroys the provider, and removes the document from the space. Only the space's owner may. */
  async clearData(): Promise<void> {
    await this.destroy()
    await this.stored.erase()
  }

  private readonly onDocDestroyed = (): void => void this.destroy()

  private readonly onUpdate = (update: Uint8Array, origin?: unknown): void => {
    if (origin === this) return
    this.unsaved.push(update)
    if (!this.stored.loaded) this.earlyCount = this.savedCount + this.unsaved.length
    this.showSaved()
    this.startSaving()
  }

  /**
   * Yjs holds back an update that builds on one that it lacks, and gives no event for it. If the missing one then comes
   * from the space, both take effect with the provider as their origin, and the first would never be saved.
   */
  private readonly onTransaction = ({ local, origin }: Y.Transaction): void => {
    if (!local && origin !== this) for (const update of heldBackIn(this.doc)) this.onUpdate(update)
  }

  private async stayInStep(signal: AbortSignal): Promise<void> {
    // Listeners that are added right after the constructor hear this too.
    await Promise.resolve()
    if (!signal.aborted) this.show('connecting', false)
    for (let waitMs = 0; !signal.aborted;) {
      const attempt = new AbortController()
      const either = AbortSignal.any([signal, attempt.signal])
      try {
        const isCurrent = await this.stored.load()
        signal.throwIfAborted()
        this.show('connected', isCurrent)
        await Promise.all([this.stored.follow(either), this.keepChecking(either)])
      } catch (error) {
        attempt.abort()
        if (signal.aborted) return
        this.show('disconnected', false)
        waitMs = await this.recover(error, waitMs, signal)
      }
    }
  }

  private async keepChecking(signal: AbortSignal): Promise<never> {
    for (;;) {
      await this.trouble.wait(this.synced ? CHECK_EVERY_MS : RETRY_MS, signal)
      const isCurrent = await this.stored.readRecent(signal)
      signal.throwIfAborted()
      this.show('connected', isCurrent)
    }
  }

  /** One save at a time. Whatever is typed meanwhile goes into the next. */
  private startSaving(): void {
    const signal = this.connection?.signal
    if (signal === undefined || this.saving !== undefined || this.unsaved.length === 0) return
    const saveAll = async (): Promise<void> => {
      // The edits of one tick share a save.
      await Promise.resolve()
      for (let waitMs = 0; this.unsaved.length > 0 && !signal.aborted;) {
        waitMs = await this.saveSome().then(
          () => 0,
          (error: unknown) => {
            this.noteFailedSave(error)
            return this.recover(error, waitMs, signal)
          },
        )
      }
      this.saving = undefined
      this.startSaving()
    }
    this.saving = saveAll()
  }

  private async saveSome(): Promise<void> {
    const { stored, unsaved } = this
    // Edits are worth saving even if the document cannot be read. The reading side reports why.
    if (!stored.loaded) await stored.load().catch(() => {})
    let [count, bytes] = [1, unsaved[0]!.length]
    while (count < unsaved.length && (bytes += unsaved[count]!.length) <= MAX_UPDATE_BYTES) count++
    const merged = merge(unsaved.slice(0, count))
    const update = stored.loaded && this.savedCount < this.earlyCount ? stored.unstored(merged) : merged
    if (update !== undefined) await stored.add(update)
    unsaved.splice(0, count)
    this.savedCount += count
    this.progress.ring()
    this.showSaved()
  }

  private noteFailedSave(error: unknown): void {
    if (isUnavailable(error)) return this.trouble.ring()
    this.lastRefusal = asError(error)
    this.progress.ring()
  }

  /** Reports a failure, and waits before the next try. Returns how long. */
  private async recover(error: unknown, lastWaitMs: number, signal: AbortSignal): Promise<number> {
    this.report(error)
    const waitMs = isUnavailable(error) ? RETRY_MS : Math.min(Math.max(2 * lastWaitMs, RETRY_MS), SLOWEST_RETRY_MS)
    await sleep(systemClock, waitMs, signal).catch(() => {})
    return waitMs
  }

  private async close(): Promise<boolean> {
    this.doc.off('afterTransaction', this.onTransaction)
    this.doc.off('update', this.onUpdate)
    this.doc.off('destroy', this.onDocDestroyed)
    const wasConnected = this.connection !== undefined
    this.disconnect()
    await this.saving
    try {
      if (wasConnected) while (this.unsaved.length > 0) await this.saveSome()
    } catch (error) {
      this.noteFailedSave(error)
      this.report(error)
    }
    await this.stored.close()
    this.isClosed = true
    this.progress.ring()
    return this.saved
  }

  private report(error: unknown): void {
    if (isUnavailable(error)) this.emit('connection-error', asError(error))
    else if (!this.emit('error', asError(error)))
      console.error(`Ringstore, the Yjs document ${JSON.stringify(this.name)}: ${messageOf(error)}`)
  }

  private show(status: ProviderStatus, synced: boolean): void {
    const [statusChanged, syncedChanged] = [status !== this.status, synced !== this.synced]
    Object.assign(this, { status, synced })
    if (statusChanged) this.emit('status', { status })
    if (syncedChanged) this.emit('sync', synced)
    if (syncedChanged && synced) this.emit('synced', true)
  }

  private showSaved(): void {
    if (this.saved !== (this.unsaved.length === 0)) this.emit('saved', (this.saved = !this.saved))
  }
}

function checkArguments(space: DocSpace, name: string, doc: Y.Doc, options: ProviderOptions): void {
  const usage = 'as in new RingstoreProvider(space, "notes", doc)'
  if (space?.records === undefined || space.tables === undefined)
    throw new InvalidInputError(
      `A provider takes an open space or a node first, ${usage}. Await it if it is a promise.`,
    )
  if (typeof name !== 'string' || name === '') throw new InvalidInputError(`A document needs a name, ${usage}.`)
  if (!(doc instanceof Y.Doc))
    throw new InvalidInputError(
      `A provider takes a Y.Doc, ${usage}. If that is one, there are two copies of yjs: "npm ls yjs" shows them.`,
    )
  checkOptions('RingstoreProvider', options, { connect: 'boolean' })
}

function isUnavailable(error: unknown): boolean {
  return error instanceof Error && error.name === 'UnavailableError'
}

function asError(error: unknown): Error {
  return error instanceof Error ? error : new Error(messageOf(error))
}
