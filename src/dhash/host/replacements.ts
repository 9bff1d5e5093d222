// The trash of records: the states that changes have dropped from this host's entries. Each is a local entry of the
// engine, so sync never sees it, and no other host can add one or push one out.

import QuickLRU from 'quick-lru'
import { QuotaExceededError } from '../../errors.ts'
import { DEFAULT_TRASH_MS, MiB, PAGE_ENTRIES } from '../../limits.ts'
import { sha256, toHex } from '../../ring/hash.ts'
import { ENTRY_OVERHEAD_BYTES, LOCAL_KIND, type Engine, type Head, type Key, type Label } from '../../storage/engine.ts'
import type { Labelled } from '../../storage/engine.ts'
import { WRONG_CLOCK_MS } from '../../time/limits.ts'
import type { RingClock } from '../../time/ring-clock.ts'
import { digestOf, idOf, type Kinds } from '../entry.ts'
import { StoredReplacement } from '../pb/dhash.ts'
import { PLACE, timeIn } from '../replaced-place.ts'
import type { Capacity } from './capacity.ts'
import type { Payer, Quota } from './policy.ts'
import type { Quotas } from './quotas.ts'
import { decide, REASONS, SLOTS, type Kept } from './replacement-rule.ts'

/** Each is found by when it was dropped, by the accounts that it is charged to, and by its space and entry. */
const BY_TIME = `${LOCAL_KIND}00`
const BY_ACCOUNT = `${LOCAL_KIND}01`
export const BY_ENTRY = `${LOCAL_KIND}02`
/** More than the rule lets one entry have. */
const MOST_FOR_ENTRY = 4096
const REMEMBERED_ENTRIES = 16_384
/** A host keeps a state only if it has room for this many like it, so that its trash is not what fills it. */
const HEADROOM = 16
/**
 * Repair does not say what quota a writer has, and a guest can write to one holder and let repair do the rest. So what
 * repair replaces has this allowance, over the whole ring, for each invite or address that the entry is charged to.
 */
const REPAIR_ALLOWANCE_BYTES = 16 * MiB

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

export class Replacements {
  private readonly trashMs: number
  /** For each busy entry, the slot in which no more of its writer's own overwrites are kept. That saves a disk read. */
  private readonly spentSlots = new QuickLRU<Key, number>({ maxSize: REMEMBERED_ENTRIES })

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
    if (dropped === undefined || (dropped.by === 'self' && this.spentSlots.get(key) === slot)) return write()

    const state = kind.prune?.(dropped.state, clock) ?? dropped.state
    const bytes = state.length + ENTRY_OVERHEAD_BYTES
    const prefix = BY_ENTRY + kind.labels(state)[0]!.slice(0, 2 * kind.leastPrefixBytes!) + idOf(key)
    const places = dropped.first === true ? [] : await engine.find(prefix, undefined, MOST_FOR_ENTRY)
    const kept = places.map((place) => this.keptAt(place))
    const verdict = decide(kept, { ...dropped, state }, slot)
    if (verdict === undefined) this.spentSlots.set(key, slot)
    if (verdict === undefined || kept.length === MOST_FOR_ENTRY || room.bytes < HEADROOM * bytes) return write()

    const localKey = toHex(sha256(`${key} ${atMs}`, state)) + LOCAL_KIND
    const rest = hex(REASONS.indexOf(verdict.reason), 2) + hex(state.length, 8) + localKey.slice(0, 8)
    const charged = quotasFor(before, writer)
    const accounts = charged.map(({ account }) => account)
    let writing: Promise<unknown> | undefined
    const both = async (): Promise<void> => {
      const storing = this.store(localKey, { state, label: prefix + hex(atMs, PLACE.timeDigits) + rest }, accounts)
      const evicting = verdict.evicted.map((each) => engine.delete(each.key))
      writing = write()
      await Promise.allSettled([storing, writing, ...evicting])
      await storing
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

  freeAccount(account: string): Promise<void> {
    return this.free(accountLabel(account), () => true)
  }

  private async free(prefix: Label, isDue: (place: Labelled) => boolean): Promise<void> {
    const { engine } = this.parts
    for (let due: Labelled[] = []; ;) {
      due = (await engine.find(prefix, due.at(-1), PAGE_ENTRIES)).filter(isDue)
      await Promise.all(due.map(({ key }) => engine.delete(key)))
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
        const { state, label, accounts } = found
        const end = label.length - PLACE.restDigits
        const redated = label.slice(0, end - PLACE.timeDigits) + hex(nowMs, PLACE.timeDigits) + label.slice(end)
        await this.store(key, { state, label: redated }, accounts?.split(' ') ?? []).catch(unlessNoRoom)
      }
    }
  }

  private store(key: Key, stored: StoredReplacement, accounts: string[]): Promise<void> {
    const state = StoredReplacement.encode(stored)
    const labels = [stored.label, BY_TIME + hex(timeIn(stored.label), PLACE.timeDigits), ...accounts.map(accountLabel)]
    const head = { state, digest: digestOf(key, state), accounts: accounts.join(' ') || undefined }
    return this.parts.engine.put(key, { ...head, body: new Uint8Array(0) }, labels)
  }

  private keptAt({ label, key }: Labelled): Kept & { key: Key } {
    const rest = label.slice(-PLACE.restDigits)
    const [reason, bytes] = [rest.slice(0, 2), rest.slice(2, 10)].map((digits) => Number.parseInt(digits, 16))
    return { key, slot: this.slotOf(timeIn(label)), reason: REASONS[reason!]!, bytes: bytes! }
  }

  private slotOf(atMs: number): number {
    return Math.floor((atMs * SLOTS) / this.trashMs)
  }
}

/**
 * The quotas that a dropped state counts against: those of the writer that the entry counted against already. A writer
 * who has used up its own quota must not be able to destroy another's version for good.
 */
function quotasFor(before: Head, writer: Payer | undefined): Quota[] {
  const accounts = before.accounts?.split(' ') ?? []
  if (writer !== undefined) return writer.quotas.filter(({ account }) => accounts.includes(account))
  return accounts
    .filter((account) => !account.startsWith('s:'))
    .map((account) => ({ account: `r:${account}:`, bytes: REPAIR_ALLOWANCE_BYTES, name: () => 'the trash' }))
}

function accountLabel(account: string): Label {
  return BY_ACCOUNT + toHex(sha256(account)).slice(0, 32)
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, '0')
}

function unlessNoRoom(error: unknown): void {
  if (!(error instanceof QuotaExceededError)) throw error
}
