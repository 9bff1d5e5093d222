// The trash of records: the states that changes have dropped from this host's entries. Each is a local entry of the
// engine, so sync never sees it, and no other host can add one or push one out.

import QuickLRU from 'quick-lru'
import { QuotaExceededError } from '../../errors.ts'
import { DEFAULT_TRASH_MS, MiB, PAGE_ENTRIES } from '../../limits.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import { DIGEST_BYTES, ENTRY_OVERHEAD_BYTES, LOCAL_KIND } from '../../storage/engine.ts'
import type { Engine, Head, Key, Label, Labelled } from '../../storage/engine.ts'
import { WRONG_CLOCK_MS } from '../../time/limits.ts'
import type { RingClock } from '../../time/ring-clock.ts'
import { ByteCache } from '../byte-cache.ts'
import { digestOf, idOf, type Kinds } from '../entry.ts'
import { StoredReplacement } from '../pb/dhash.ts'
import { PLACE, timeIn } from '../replaced-place.ts'
import type { Capacity } from './capacity.ts'
import type { Payer, Quota } from './policy.ts'
import type { Quotas } from './quotas.ts'
import { decide, leastPauseMs, REASONS, SLOTS, type Candidate, type Kept } from './replacement-rule.ts'

/** Each is found by when it was dropped, by its author in each account that it is charged to, and by its space and entry. */
const BY_TIME = `${LOCAL_KIND}00`
const BY_ACCOUNT = `${LOCAL_KIND}01`
export const BY_ENTRY = `${LOCAL_KIND}02`
/** More than the rule lets one entry have. */
const MOST_FOR_ENTRY = 4096
/** For one write. So many of the smallest states are more than the largest write. */
const MOST_FREED = 8192
const NEAR_DIGITS = PLACE.idDigits - PLACE.timeDigits - 2 * DIGEST_BYTES
const SIZE_DIGITS = 8
const SIGNER_DIGITS = 16
const LISTINGS_BYTES = 4 * MiB
const REMEMBERED_ENTRIES = 16_384
/** A host keeps a state only if it has room for this many like it, so that its trash is not what fills it. */
const HEADROOM = 16
/**
 * Repair does not say what quota a writer has, and a guest can write to one holder and let repair do the rest. So what
 * repair replaces has this allowance, over the whole ring, for each invite or address that the entry is charged to.
 */
const REPAIR_ALLOWANCE_BYTES = 16 * MiB

/** Among an entry's accounts, it says that writers who share no invite or address have written the entry. */
const MIXED = 'm:'

export interface ReplacementsParts {
  engine: Engine
  kinds: Kinds
  clock: RingClock
  room: Capacity
  quotas: Quotas
  trashMs: number | undefined
}

export interface Change {
  key: Key
  before: Head
  after: Uint8Array
  /** With none, the change comes from repair. */
  writer: Payer | undefined
}

type Listing = (Kept & { key: Key })[]

export class Replacements {
  private readonly trashMs: number
  /** For each busy entry, the slot in which no more of its writer's own overwrites are kept, unless they have stood for `pauseMs`. */
  private readonly spentSlots = new QuickLRU<Key, { slot: number; pauseMs: number }>({ maxSize: REMEMBERED_ENTRIES })

  /** What is kept for each busy entry. It is replaced as a whole, so a write that is under way cannot put back a stale list. */
  private listings = newListings()

  constructor(private readonly parts: ReplacementsParts) {
    this.trashMs = parts.trashMs ?? DEFAULT_TRASH_MS
  }

  /**
   * Runs `write`, and keeps what it drops. The engine takes the kept state first and flushes both together. With no
   * room or quota for it, the write goes ahead alone.
   */
  async keeping({ key, before, after, writer }: Change, write: () => Promise<unknown>): Promise<unknown> {
    const { engine, kinds, clock, room, quotas } = this.parts
    const kind = kinds.of(key)
    const atMs = Math.floor(clock.wallMs())
    const dropped = kind.dropped?.(before.state, after, atMs)
    const slot = this.slotOf(atMs)
    if (dropped === undefined) return write()
    const writtenAtMs = Math.min(dropped.writtenAtMs, 16 ** PLACE.timeDigits - 1)
    const stoodMs = this.stoodMs(writtenAtMs, atMs)
    const spent = dropped.by === 'self' ? this.spentSlots.get(key) : undefined
    if (spent?.slot === slot && stoodMs < spent.pauseMs) return write()

    const details = dropped.details()
    const state = kind.prune?.(details.state, clock) ?? details.state
    const bytes = state.length + ENTRY_OVERHEAD_BYTES
    const prefix = BY_ENTRY + kind.labels(state)[0]!.slice(0, 2 * kind.leastPrefixBytes!) + idOf(key)
    const { listings } = this
    const kept = listings.get(key) ?? (dropped.first === true ? [] : await this.list(prefix))
    listings.set(key, kept)
    const { displaced } = details
    const signer = (displaced === undefined ? '' : toHex(sha256(displaced.signer)))
      .slice(0, SIGNER_DIGITS)
      .padEnd(SIGNER_DIGITS, '0')
    const candidate: Candidate = { slot, bytes: state.length, writtenAtMs, stoodMs, signer }
    const verdict = decide(kept, candidate, dropped.by, displaced && (displaced.owner ? 'owner' : 'grant'))
    if (verdict === undefined) this.spentSlots.set(key, { slot, pauseMs: leastPauseMs(kept, slot) })
    if (verdict === undefined || kept.length >= MOST_FOR_ENTRY || room.bytes < HEADROOM * bytes) return write()

    const digest = toHex(before.digest)
    // It is beside its entry in the index, so that one page is written for the two.
    const localKey = key.slice(0, NEAR_DIGITS) + hex(atMs, PLACE.timeDigits) + digest + LOCAL_KIND
    const rest =
      hex(REASONS.indexOf(verdict.reason), 2) +
      hex(state.length, SIZE_DIGITS) +
      hex(writtenAtMs, PLACE.timeDigits) +
      signer +
      digest.slice(0, 8)
    const label = prefix + hex(atMs, PLACE.timeDigits) + rest
    const charged = quotasFor(before, writer, details.byAuthor)
    const accounts = charged.map(({ account }) => account)
    // Only a guest's blocks show their user, so any other's go by the peer.
    const authors = [details.author, details.byAuthor ? writer?.peer : undefined].flatMap((each) => each ?? [])
    let writing: Promise<unknown> | undefined
    const both = async (): Promise<void> => {
      const storing = this.store(localKey, { state, label, authors }, accounts)
      const evicting = verdict.evicted.map((each) => engine.delete(each.key))
      writing = write()
      await Promise.allSettled([storing, writing, ...evicting])
      listings.delete(key)
      await storing
      listings.set(key, [
        ...kept.filter((each) => !verdict.evicted.includes(each)),
        { ...candidate, key: localKey, reason: verdict.reason },
      ])
    }
    await quotas.take({ accounts, quotas: charged }, () => ({ bytes, slight: false }), both).catch(unlessNoRoom)
    return writing ?? write()
  }

  /** What is kept under a key, unless it has been freed or damaged. */
  async read(key: Key): Promise<(StoredReplacement & Pick<Head, 'accounts'>) | undefined> {
    const head = await this.parts.engine.head(key)
    if (head === undefined || toHex(head.digest) !== toHex(digestOf(key, head.state))) return undefined
    return { ...StoredReplacement.decode(head.state), accounts: head.accounts }
  }

  /** Frees those that have surely been kept for the trash period, or with `all` every one. */
  async sweep(all: boolean): Promise<void> {
    const { clock } = this.parts
    const ageMs = ({ label }: Labelled): number => clock.provenAgeMs(Number.parseInt(label.slice(BY_TIME.length), 16))
    if (all) this.spentSlots.clear()
    await this.free(BY_TIME, (place) => all || ageMs(place) >= this.trashMs)
    await this.redate()
  }

  /**
   * Frees the oldest states that one user signed, to make room for that user's write. It frees none
   * unless that is enough. Others' states stay, or anyone who shares an account could empty its trash.
   */
  async makeRoom(author: string, excess: ReadonlyMap<string, number>): Promise<void> {
    const { engine } = this.parts
    const keys = new Set<Key>()
    for (const [account, bytes] of excess) {
      let left = bytes
      for (const { key, label } of await engine.find(accountLabel(account, author), undefined, MOST_FREED)) {
        if (left <= 0) break
        keys.add(key)
        left -= Number.parseInt(label.slice(-SIZE_DIGITS), 16)
      }
      if (left > 0) return
    }
    await this.delete([...keys])
  }

  /** Forgets what it knows of the disk. */
  forget(): void {
    this.listings = newListings()
  }

  private async list(prefix: Label): Promise<Listing> {
    return (await this.parts.engine.find(prefix, undefined, MOST_FOR_ENTRY)).map((place) => this.keptAt(place))
  }

  private async delete(keys: Key[]): Promise<void> {
    if (keys.length > 0)
      await Promise.all(keys.map((key) => this.parts.engine.delete(key))).finally(() => this.forget())
  }

  private async free(prefix: Label, isDue: (place: Labelled) => boolean): Promise<void> {
    const { engine } = this.parts
    for (let due: Labelled[] = []; ;) {
      due = (await engine.find(prefix, due.at(-1), PAGE_ENTRIES)).filter(isDue)
      await this.delete(due.map(({ key }) => key))
      if (due.length < PAGE_ENTRIES) return
    }
  }

  /** A wrong clock may have dated some in the future, which would keep them until then. Their period starts now. */
  private async redate(): Promise<void> {
    const { engine, clock } = this.parts
    const nowMs = Math.floor(clock.wallMs())
    const start = { label: BY_TIME + hex(nowMs + WRONG_CLOCK_MS, PLACE.timeDigits), key: '' }
    for (const { key } of await engine.find(BY_TIME, start, PAGE_ENTRIES)) {
      const found = await this.read(key)
      if (found === undefined) await engine.delete(key)
      else {
        const { state, label, authors, accounts } = found
        const end = label.length - PLACE.restDigits
        const redated = label.slice(0, end - PLACE.timeDigits) + hex(nowMs, PLACE.timeDigits) + label.slice(end)
        await this.store(key, { state, label: redated, authors }, accounts?.split(' ') ?? []).catch(unlessNoRoom)
      }
      this.forget()
    }
  }

  private store(key: Key, stored: StoredReplacement, accounts: string[]): Promise<void> {
    const state = StoredReplacement.encode(stored)
    const { label, authors } = stored
    const time = hex(timeIn(label), PLACE.timeDigits)
    const labels = [label, BY_TIME + time]
    const size = hex(state.length + ENTRY_OVERHEAD_BYTES, SIZE_DIGITS)
    for (const author of authors) labels.push(...accounts.map((account) => accountLabel(account, author) + time + size))
    const head = { state, digest: digestOf(key, state), accounts: accounts.join(' ') || undefined }
    return this.parts.engine.put(key, { ...head, body: new Uint8Array(0) }, labels)
  }

  private keptAt({ label, key }: Labelled): Kept & { key: Key } {
    const rest = label.slice(-PLACE.restDigits)
    const numberAt = (from: number, to: number): number => Number.parseInt(rest.slice(from, to), 16)
    const [atMs, writtenAtMs] = [timeIn(label), numberAt(10, 22)]
    return {
      key,
      slot: this.slotOf(atMs),
      reason: REASONS[numberAt(0, 2)]!,
      bytes: numberAt(2, 10),
      writtenAtMs,
      stoodMs: this.stoodMs(writtenAtMs, atMs),
      signer: rest.slice(22, 22 + SIGNER_DIGITS),
    }
  }

  private stoodMs(writtenAtMs: number, atMs: number): number {
    return this.slotOf(writtenAtMs) === this.slotOf(atMs) ? atMs - writtenAtMs : 0
  }

  private slotOf(atMs: number): number {
    return Math.floor((atMs * SLOTS) / this.trashMs)
  }
}

/** The accounts that a write adds to an entry whose replaced states are kept. */
export function accountsAfter(before: Head, { accounts }: Payer): string[] {
  if (before.accounts === accounts.join(' ')) return accounts
  const [earlier, own] = [payersIn(before.accounts?.split(' ') ?? []), payersIn(accounts)]
  const mixes = earlier.length + own.length > 0 && !own.some((account) => earlier.includes(account))
  return mixes ? [MIXED, ...accounts] : accounts
}

function payersIn(accounts: string[]): string[] {
  return accounts.filter((account) => !account.startsWith('s:') && account !== MIXED)
}

/**
 * The quotas that a dropped state counts against: those of the writer that the entry counted against already. A writer
 * who has used up its own quota must not be able to destroy another's version for good. But users cost nothing to
 * make, so another user's version is free of charge only if another payer has written the entry too.
 */
function quotasFor(before: Head, writer: Payer | undefined, byAuthor: boolean): Quota[] {
  const accounts = before.accounts?.split(' ') ?? []
  if (writer !== undefined && !byAuthor && accounts.includes(MIXED)) return []
  if (writer !== undefined) return writer.quotas.filter(({ account }) => accounts.includes(account))
  return payersIn(accounts).map((account) => ({
    account: `r:${account}:`,
    bytes: REPAIR_ALLOWANCE_BYTES,
    name: () => 'the trash',
  }))
}

function newListings(): ByteCache<Listing> {
  return new ByteCache(LISTINGS_BYTES, ({ length }) => 300 * (1 + length))
}

function accountLabel(account: string, author: string): Label {
  return BY_ACCOUNT + toHex(sha256(`${account} ${author}`)).slice(0, 32)
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, '0')
}

function unlessNoRoom(error: unknown): void {
  if (!(error instanceof QuotaExceededError)) throw error
}
