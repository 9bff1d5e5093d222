import QuickLRU from 'quick-lru'
import type { BlockPutOptions } from '../blocks/api.ts'
import type { MetaStore } from '../storage/engine.ts'
import { Watch } from '../dhash/watch.ts'
import { InvalidInputError } from '../errors.ts'
import { MINUTE_MS, SECOND_MS } from '../limits.ts'
import { RecordState } from '../records/pb/records.ts'
import { recordKey, type RecordStore, type WithStore } from '../records/store.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import { Turns } from '../time/turns.ts'
import type { PinOptions } from './api.ts'
import { describePin, endedAtMs, factsOf, writePin, type PinFacts, type PinRecord } from './pin-record.ts'
import { checkPinOptions, noSuchPin, pinIdOf, SpacePins } from './pins.ts'

/** For how long one look at a pin that the caller named serves its puts. */
const TRUST_MS = SECOND_MS
/** The standing pin is watched, and so trusted, for this long after each look. Anyone may remove it unannounced. */
const WATCH_MS = MINUTE_MS
const STANDING_NAME = '(blocks put without a pin)'
/** How many interrupted adds of one name are remembered. Earlier ones stay in the list until someone removes them. */
const MAX_INTERRUPTED = 32

/** Sees to it that whatever this node writes into one space goes under a pin that is in force. */
export class PinKeeper {
  readonly pins: SpacePins
  /** When each pin that a caller named was last seen in force. */
  private readonly seenAtMs = new QuickLRU<string, number>({ maxSize: 4096 })
  /** The pins of the adds that are under way, and whether a block has been sent under each. */
  private readonly adding = new Map<string, boolean>()
  private readonly turns = new Turns()
  /** Set while it is being watched. */
  private standing: { id: string; sinceMs: number } | undefined

  constructor(
    private readonly withStore: WithStore,
    private readonly meta: () => MetaStore,
    node: string,
  ) {
    this.pins = new SpacePins(withStore, node, (id) => {
      this.seenAtMs.delete(id)
      if (this.standing?.id === id) this.standing = undefined
    })
  }

  /** The id of the pin that a put is to go under. */
  pinFor({ pin, w, signal }: BlockPutOptions): Promise<string> {
    return this.withStore(signal, async (store) => {
      store.author.keys.signer()
      // Many puts may start at once. They take turns, so that one look at the pin serves them all.
      if (pin === undefined)
        return this.watched(store) ?? this.turns.run('', () => this.standingPin(store, { w, signal }))
      const id = pinIdOf(pin)
      if (this.adding.has(id)) this.adding.set(id, true)
      else await this.turns.run(id, () => this.check(store, id, signal))
      return id
    })
  }

  /** Runs an add under a pin of its own, which is written first so that an add that dies cannot leak unseen. */
  async during<T extends Partial<PinFacts>>(options: PinOptions, add: (pin: string) => Promise<T>): Promise<T> {
    checkPinOptions(options)
    const store = await this.withStore(options.signal, async (entered) => entered)
    store.author.keys.signer()
    const { name = '', ttlMs, w, signal } = options
    const slot = `unfinished/${toHex(sha256(store.author.keys.id, name))}`
    const begun = await this.withStore(signal, () => this.pins.begin(store, options, { unfinished: true }))
    this.adding.set(begun.id, false)
    try {
      if (name !== '') await this.amend(store, slot, (ids) => [...ids, begun.id].slice(-MAX_INTERRUPTED))
      const result = await add(begun.id)
      await this.withStore(signal, async () => {
        const record = (await this.pins.read(store, begun.id, signal, false)) ?? begun
        checkInForce(store, record)
        await writePin(store, record, { ...factsOf(store, record), unfinished: undefined, ttlMs, ...result }, options)
      })
      if (name !== '') await this.endInterrupted(store, slot, begun.id, options).catch(store.dhash.parts.onError)
      return result
    } catch (error) {
      // An add that was refused before its first block has nothing to keep.
      const unused = this.adding.get(begun.id) === false && signal?.aborted !== true
      if (unused) await this.pins.remove(begun.id, { w }).catch(store.dhash.parts.onError)
      throw error
    } finally {
      this.adding.delete(begun.id)
    }
  }

  /** The finished add has put its own pin on whatever it took over from earlier tries, so the rest can go. */
  private async endInterrupted(
    store: RecordStore,
    slot: string,
    finished: string,
    { w, signal }: PinOptions,
  ): Promise<void> {
    const over = (await this.saved(slot)).filter((id) => !this.adding.has(id))
    for (const id of over) {
      const record = await this.pins.read(store, id, signal, false)
      if (record !== undefined && describePin(store, record).state === 'unfinished')
        await this.pins.remove(id, { w, signal })
    }
    await this.amend(store, slot, (ids) => ids.filter((id) => id !== finished && !over.includes(id)))
  }

  private async check(store: RecordStore, id: string, signal: AbortSignal | undefined): Promise<void> {
    const seenAtMs = this.seenAtMs.get(id)
    if (seenAtMs !== undefined && isWithin(store, seenAtMs, TRUST_MS)) return
    if (id.length < 64) throw new InvalidInputError("A put or an add needs all 64 hex digits of a pin's id.")
    // A pin that was once seen is not doubted just because its holders are down.
    const record = await this.pins.read(store, id, signal, seenAtMs === undefined)
    if (record !== undefined) {
      checkInForce(store, record)
      await store.renew(record, signal)
    } else if (seenAtMs === undefined) throw noSuchPin(id)
    this.seenAtMs.set(id, store.wallMs())
  }

  private watched(store: RecordStore): string | undefined {
    return this.standing !== undefined && isWithin(store, this.standing.sinceMs, WATCH_MS)
      ? this.standing.id
      : undefined
  }

  private async standingPin(store: RecordStore, options: PinOptions): Promise<string> {
    const known = this.watched(store)
    if (known !== undefined) return known
    const slot = `standing/${store.author.keys.id}`
    const [id] = await this.saved(slot)
    let record = id === undefined ? undefined : await this.pins.read(store, id, options.signal, false)
    if (record === undefined || endedAtMs(record.versions, store.wallMs()) !== undefined) {
      const fresh = (record = await this.pins.begin(store, { ...options, name: STANDING_NAME }))
      await this.amend(store, slot, () => [fresh.id])
    } else await store.renew(record, options.signal)

    const { parts } = store.dhash
    const state = RecordState.encode({ ...record, space: store.author.keys.publicKey })
    const standing = (this.standing = { id: record.id, sinceMs: store.wallMs() })
    void new Watch(parts, recordKey(record.id), state)
      .changed(state, WATCH_MS, parts.stopping)
      .catch(() => undefined)
      .finally(() => {
        if (this.standing === standing) this.standing = undefined
      })
    return record.id
  }

  private async saved(slot: string): Promise<string[]> {
    return toHex((await this.meta().getMeta(slot)) ?? new Uint8Array(0)).match(/.{64}/g) ?? []
  }

  /** A node whose own disk is full can still write to others. It only leaves pins that it could have reused or ended. */
  private async amend(store: RecordStore, slot: string, change: (ids: string[]) => string[]): Promise<void> {
    await this.turns
      .run(slot, async () => this.meta().setMeta(slot, fromHex(change(await this.saved(slot)).join(''))))
      .catch(store.dhash.parts.onError)
  }
}

/** By the wall clock, which runs on while a laptop sleeps. */
function isWithin(store: RecordStore, sinceMs: number, durationMs: number): boolean {
  return Math.abs(store.wallMs() - sinceMs) < durationMs
}

function checkInForce(store: RecordStore, { id, versions }: PinRecord): void {
  if (endedAtMs(versions, store.wallMs()) === undefined) return
  throw new InvalidInputError(
    `The pin ${id} has ended, so blocks under it would be reclaimed. Restore it, or use another.`,
  )
}
