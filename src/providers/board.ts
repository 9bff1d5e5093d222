import type { PeerId, PrivateKey } from '@libp2p/interface'
import type { CID } from 'multiformats/cid'
import QuickLRU from 'quick-lru'
import { checkDuration } from '../access/grant.ts'
import { worstOf } from '../dhash/client/write.ts'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { DAY_MS } from '../limits.ts'
import type { Address } from '../records/author.ts'
import { AREAS } from '../records/kind.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import { contextOf, type Context, type OpenedVersion } from '../records/versions.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import { hasOutlived } from '../time/ring-clock.ts'
import { openAnnouncement, sealAnnouncement, type Announced } from './announcement.ts'
import type { AnnounceOptions, AnnounceReceipt } from './api.ts'
import {
  DEFAULT_TTL_MS,
  INHERITED_DOTS,
  MAX_PROVIDERS,
  MAX_SKEW_MS,
  MAX_TTL_MS,
  REMEMBERED_ANNOUNCEMENTS,
} from './limits.ts'

/**
 * How often an announcement is tried. Many providers that announce at once can fill the record, which then refuses
 * writes. The next attempt reads their versions and replaces the excess, which makes room.
 */
const ATTEMPTS = 3

interface StoredAnnouncement extends Announced {
  version: OpenedVersion
}

/** A record as it was read. */
interface BoardReading {
  versions: OpenedVersion[]
  /** Each provider's latest announcement that is in force, the longest-lived first. */
  listings: StoredAnnouncement[]
  /**
   * Announcements that have expired by the agreed time, but not by a proven age. The clock may be wrong, so they are
   * hidden from lists, but stay in the record while there is room.
   */
  doubtful: StoredAnnouncement[]
}

/**
 * Announcements in the ring. A CID has one record, with a concurrent version for each provider. To keep the record from
 * growing, each announcement also replaces the versions that are no longer needed: see `replacing`.
 */
export class Board {
  private readonly opened = new QuickLRU<string, Announced>({ maxSize: REMEMBERED_ANNOUNCEMENTS })
  private readonly queue = new KeyedQueue()

  constructor(private readonly self: { peerId: PeerId; privateKey: PrivateKey }) {}

  async announce(
    store: RecordStore,
    cid: CID,
    addresses: Uint8Array[],
    { ttlMs = DEFAULT_TTL_MS, signal }: AnnounceOptions = {},
  ): Promise<AnnounceReceipt> {
    checkDuration("An announcement's lifetime", ttlMs)
    if (ttlMs > MAX_TTL_MS)
      throw new InvalidInputError(`An announcement lasts ${MAX_TTL_MS / DAY_MS} days at most. Announce again to stay.`)
    const address = addressOf(store, cid)
    return this.queue.run(address.id, async () => {
      for (let attempt = 1; ; attempt++) {
        const reading = await this.read(store, cid, 'nothing', signal)
        const announcedAtMs = Math.floor(store.wallMs())
        const expiresAtMs = Math.ceil(announcedAtMs + ttlMs)
        const fields = { record: fromHex(address.id), addresses, announcedAtMs, expiresAtMs }
        const value = await sealAnnouncement(this.self.privateKey, fields)
        try {
          const written = await store.write(address, { value, ttlMs, context: this.replacing(reading, 1) }, { signal })
          return { ...worstOf(written), expiresAtMs }
        } catch (error) {
          if (!(error instanceof TooLargeError) || attempt === ATTEMPTS) throw error
        }
      }
    })
  }

  withdraw(store: RecordStore, cid: CID, signal?: AbortSignal): Promise<void> {
    const address = addressOf(store, cid)
    return this.queue.run(address.id, async () => {
      const isListed = (listings: StoredAnnouncement[]): boolean =>
        listings.some(({ peer }) => peer.equals(this.self.peerId))
      const reading = await this.readSurely(store, cid, isListed, signal)
      if (!isListed(reading.listings)) return
      await store.write(address, { value: undefined, ttlMs: Infinity, context: this.replacing(reading, 0) }, { signal })
    })
  }

  /** The providers of a CID. The list may be stale, but an empty one is always proven. */
  async list(store: RecordStore, cid: CID, signal?: AbortSignal): Promise<Announced[]> {
    const { listings } = await this.readSurely(store, cid, ({ length }) => length > 0, signal)
    return listings.slice(0, MAX_PROVIDERS)
  }

  /**
   * The context for this node's next write. The write spares other providers' announcements, and replaces every other
   * version. If fewer than `room` of the `MAX_PROVIDERS` places would be free, it also replaces the announcements that
   * expire soonest.
   */
  private replacing({ versions, listings, doubtful }: BoardReading, room: number): Context {
    const others = [...listings, ...doubtful].filter(({ peer }) => !peer.equals(this.self.peerId))
    const staying = new Set(others.slice(0, MAX_PROVIDERS - room).map(({ version }) => version))
    const going = versions.filter((version) => !staying.has(version))
    const dots = [...going.map(({ dot }) => dot), ...contextOf(going).dots.slice(0, INHERITED_DOTS)]
    return contextOf(dots.map((dot) => ({ dot, context: [], archives: [] })))
  }

  /** Reads the record. If it lacks what the caller wants, the holder may be stale, so it is read again with proof. */
  private async readSurely(
    store: RecordStore,
    cid: CID,
    hasWanted: (listings: StoredAnnouncement[]) => boolean,
    signal: AbortSignal | undefined,
  ): Promise<BoardReading> {
    const reading = await this.read(store, cid, 'absence', signal)
    if (reading.versions.length === 0 || hasWanted(reading.listings)) return reading
    return this.read(store, cid, 'everything', signal)
  }

  private async read(
    store: RecordStore,
    cid: CID,
    prove: 'nothing' | 'absence' | 'everything',
    signal: AbortSignal | undefined,
  ): Promise<BoardReading> {
    const { id } = addressOf(store, cid)
    const what = `the providers of ${cid.toString()}`
    const { versions = [] } = (await readRecord(store.dhash, id, { what, prove, signal })) ?? {}
    const wallMs = store.wallMs()
    const latest = new Map<string, StoredAnnouncement>()
    for (const version of versions) {
      const announced = await this.open(version)
      if (announced === undefined || toHex(announced.record) !== id) continue
      // An announcement from a clock that was far ahead would count as its provider's latest, and hide the real one.
      if (announced.expiresAtMs > wallMs + MAX_TTL_MS + MAX_SKEW_MS) continue
      const name = announced.peer.toString()
      if (announced.announcedAtMs >= (latest.get(name)?.announcedAtMs ?? 0)) latest.set(name, { ...announced, version })
    }
    const all = [...latest.values()].sort((a, b) => b.expiresAtMs - a.expiresAtMs)
    const { clock } = store.dhash
    return {
      versions,
      listings: all.filter(({ expiresAtMs }) => expiresAtMs > wallMs),
      doubtful: all.filter(
        ({ announcedAtMs, expiresAtMs }) => expiresAtMs <= wallMs && !hasOutlived(clock, announcedAtMs, expiresAtMs),
      ),
    }
  }

  private async open({ value, valueHash }: OpenedVersion): Promise<Announced | undefined> {
    if (value === undefined) return undefined
    const name = toHex(valueHash)
    // The value is a view into a whole reply. It is copied, so that the cache does not keep that reply in memory.
    const announced = this.opened.get(name) ?? (await openAnnouncement(Uint8Array.from(value)))
    if (announced !== undefined) this.opened.set(name, announced)
    return announced
  }
}

/** The key is hashed, so that holders do not learn the CID, and any multihash fits. */
export function addressOf({ author }: RecordStore, cid: CID): Address {
  return author.address(AREAS.provider, toHex(sha256(cid.multihash.bytes)))
}
