import { LRUCache } from 'lru-cache'
import type { BlockPutOptions } from '../blocks/api.ts'
import type { MetaStore } from '../chord/own-record.ts'
import { InvalidInputError } from '../errors.ts'
import { MINUTE_MS } from '../limits.ts'
import type { RecordStore, WithStore } from '../records/store.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import { Turns } from '../time/turns.ts'
import type { PinOptions } from './api.ts'
import { describePin, endedAtMs, factsOf, writePin, type PinFacts, type PinRecord } from './pin-record.ts'
import { checkPinOptions, noSuchPin, pinIdOf, SpacePins } from './pins.ts'

/** For how long a pin that was seen in force is trusted. It is nothing beside the trash period. */
const TRUST_MS = MINUTE_MS
const STANDING_NAME = '(blocks put without a pin)'
const NONE = new Uint8Array(0)

/** Sees to it that whatever this node writes into one space goes under a pin that is in force. */
export class PinKeeper {
  readonly pins: SpacePins
  /** Until when each pin needs no second look. It goes by the wall clock, which runs on while a laptop sleeps. */
  private readonly trusted = new LRUCache<string, number>({ maxSize: 4096, sizeCalculation: () => 1 })
  /** The pins of the adds that are under way. */
  private readonly adding = new Set<string>()
  private readonly turns = new Turns()
  private standing: string | undefined

  constructor(
    private readonly withStore: WithStore,
    private readonly meta: () => MetaStore,
    node: string,
  ) {
    this.pins = new SpacePins(withStore, node, (id) => this.trusted.delete(id))
  }

  /** The id of the pin that a put is to go under. */
  pinFor({ pin, w, signal }: BlockPutOptions): Promise<string> {
    return this.withStore(signal, async (store) => {
      store.author.keys.signer()
      const given = pin === undefined ? undefined : pinIdOf(pin)
      const known = given ?? this.standing
      if (known !== undefined && this.trusts(store, known)) return known
      // Many puts may start at once, and one look at the pin serves them all.
      return this.turns.run(given ?? '', () =>
        given === undefined ? this.standingPin(store, { w, signal }) : this.checked(store, given, signal),
      )
    })
  }

  /** Runs an add under a pin of its own, which is written first so that an add that dies cannot leak unseen. */
  async during<T extends Partial<PinFacts>>(options: PinOptions, add: (pin: string) => Promise<T>): Promise<T> {
    const { name = '', ttlMs, signal } = options
    checkPinOptions(options)
    const slot = (store: RecordStore): string => `unfinished/${toHex(sha256(store.author.keys.id, name))}`
    const begun = await this.withStore(signal, async (store) => {
      store.author.keys.signer()
      let record = name === '' ? undefined : await this.saved(store, slot(store), signal)
      if (record === undefined || this.adding.has(record.id) || describePin(store, record).state !== 'unfinished') {
        record = await this.pins.begin(store, options, { unfinished: true })
        if (name !== '') await this.remember(store, slot(store), fromHex(record.id))
      }
      signal?.throwIfAborted()
      this.adding.add(record.id)
      this.trust(store, record)
      return record
    })
    try {
      const result = await add(begun.id)
      await this.withStore(signal, async (store) => {
        const record = (await this.pins.read(store, begun.id, signal, false)) ?? begun
        checkInForce(store, record)
        this.trust(
          store,
          await writePin(
            store,
            record,
            { ...factsOf(store, record), unfinished: undefined, ttlMs, ...result },
            options,
          ),
        )
        if (name !== '') await this.remember(store, slot(store), NONE)
      })
      return result
    } finally {
      this.adding.delete(begun.id)
    }
  }

  private async checked(store: RecordStore, id: string, signal: AbortSignal | undefined): Promise<string> {
    if (this.trusts(store, id)) return id
    if (id.length < 64) throw new InvalidInputError("A put or an add needs all 64 hex digits of a pin's id.")
    // A pin that was once seen is not doubted just because its holders are down.
    const seen = this.trusted.has(id)
    const record = await this.pins.read(store, id, signal, !seen)
    if (record === undefined && !seen) throw noSuchPin(id)
    if (record !== undefined) checkInForce(store, record)
    this.trust(store, record ?? { id, versions: [] })
    return id
  }

  private async standingPin(store: RecordStore, options: PinOptions): Promise<string> {
    if (this.standing !== undefined && this.trusts(store, this.standing)) return this.standing
    const slot = `standing/${store.author.keys.id}`
    let record = await this.saved(store, slot, options.signal)
    if (record === undefined || endedAtMs(record.versions, store.wallMs()) !== undefined) {
      record = await this.pins.begin(store, { ...options, name: STANDING_NAME })
      await this.remember(store, slot, fromHex(record.id))
    }
    this.trust(store, record)
    return (this.standing = record.id)
  }

  private async saved(
    store: RecordStore,
    slot: string,
    signal: AbortSignal | undefined,
  ): Promise<PinRecord | undefined> {
    const id = (await this.meta().getMeta(slot)) ?? NONE
    return id.length === 0 ? undefined : this.pins.read(store, toHex(id), signal, false)
  }

  /** A node whose own disk is full can still write to others. It only makes a new pin where it could have reused one. */
  private async remember(store: RecordStore, slot: string, id: Uint8Array): Promise<void> {
    await this.meta().setMeta(slot, id).catch(store.dhash.parts.onError)
  }

  private trusts(store: RecordStore, id: string): boolean {
    const leftMs = (this.trusted.get(id) ?? -Infinity) - store.wallMs()
    return leftMs > 0 && leftMs <= TRUST_MS
  }

  private trust(store: RecordStore, { id, versions }: Pick<PinRecord, 'id' | 'versions'>): void {
    const ends = versions.map(({ expiresAtMs }) => (expiresAtMs > 1 ? expiresAtMs : Infinity))
    this.trusted.set(id, Math.min(store.wallMs() + TRUST_MS, ...ends))
  }
}

function checkInForce(store: RecordStore, { id, versions }: PinRecord): void {
  if (endedAtMs(versions, store.wallMs()) === undefined) return
  throw new InvalidInputError(
    `The pin ${id} has ended, so blocks under it would be reclaimed. Restore it, or use another.`,
  )
}
