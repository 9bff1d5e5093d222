// One space's rows in a device's store. protocols/local.md lists them.

import type { SpaceKeys } from '../access/space-keys.ts'
import { formatToken } from '../access/space-token.ts'
import { NotFoundError } from '../errors.ts'
import { textOf, type Address } from '../records/author.ts'
import { openRecord, recordId } from '../records/kind.ts'
import { RecordState } from '../records/pb/records.ts'
import type { OpenedVersion } from '../records/versions.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { RECORDS_LOCK, type ReplicaStore } from '../storage/replica-store.ts'
import { sleep } from '../time/bell.ts'
import type { Clock } from '../time/clock.ts'
import { readAhead } from '../time/read-ahead.ts'
import { BLOCKS_AT_ONCE, PAGE_ROWS, QUIET_WAIT } from './limits.ts'
import { SavedAccess, SavedRecord } from './pb/local.ts'

/** A row's name is the space's id, one of these, and what tells it from the others of its kind. */
export const ROWS = { access: '00', record: '01', name: '02', block: '03', absent: '04', garbage: '05' }

/** A record as the replica has it. One that it lacks has no versions. */
export interface Held extends Omit<SavedRecord, 'state'> {
  versions: OpenedVersion[]
}

export function signatureOf({ signature }: OpenedVersion): string {
  return toHex(signature)
}

/** Every name with this prefix, in order, a page at a time. */
export async function* namesIn(store: ReplicaStore, which: 'all' | 'flagged', prefix: string): AsyncGenerator<string> {
  for (let after: string | undefined; ;) {
    const page = await store.list(which, prefix, after, PAGE_ROWS)
    yield* page
    if (page.length < PAGE_ROWS) return
    after = page.at(-1)
  }
}

/** Runs a job on each item, so many at a time, and fails with the first that does. No job outlasts the call, or its locks. */
export async function forEach<T>(
  items: Iterable<T> | AsyncIterable<T>,
  atOnce: number,
  job: (item: T) => Promise<unknown>,
): Promise<void> {
  const running = new Set<Promise<unknown>>()
  const load = (item: T): Promise<unknown> => {
    const done = job(item).finally(() => running.delete(done))
    running.add(done)
    return done
  }
  const results = readAhead(items, { admits: (_item, queued) => queued < atOnce, load })
  try {
    while ((await results.next()).done !== true);
  } finally {
    await Promise.allSettled(running)
  }
}

export class Replica {
  /** How many blocks this process has added since its last sweep. */
  addedBlocks = 0
  readonly space: Uint8Array

  constructor(
    readonly store: ReplicaStore,
    readonly id: string,
    private readonly clock: Clock,
  ) {
    this.space = fromHex(id)
  }

  rowName(kind: keyof typeof ROWS, rest = ''): string {
    return this.id + ROWS[kind] + rest
  }

  /** Each token has a row of its own, so a revoked one is not lent the keys of another. */
  accessRow({ token }: SpaceKeys): string {
    return this.rowName('access', toHex(sha256(formatToken(token!))))
  }

  addressOf(name: Uint8Array): Address {
    return { id: recordId(this.space, name), name }
  }

  stateOf({ name }: Address, versions: OpenedVersion[]): Uint8Array {
    return RecordState.encode({ space: this.space, name, versions })
  }

  async record({ name }: Address): Promise<Held> {
    const bytes = await this.store.get(this.rowName('record', toHex(name)))
    if (bytes === undefined) return { versions: [], unsent: [], label: '' }
    const { state, ...rest } = SavedRecord.decode(bytes)
    return { ...rest, versions: openRecord(state).versions }
  }

  /** Readers know a record by its id, which is the hash of its name. Rows are by name, so that they can be listed. */
  async addressAt(id: Id): Promise<Address | undefined> {
    const name = await this.store.get(this.rowName('name', id))
    return name && { id, name }
  }

  /** The records whose names begin with these hex digits. Those that are `flagged` have unsent versions. */
  async *addresses(which: 'all' | 'flagged', start = ''): AsyncGenerator<Address> {
    const prefix = this.rowName('record')
    for await (const row of namesIn(this.store, which, prefix + start))
      yield this.addressOf(fromHex(row.slice(prefix.length)))
  }

  async hasUnsent(): Promise<boolean> {
    return (await this.store.list('flagged', this.rowName('record'), undefined, 1)).length > 0
  }

  /** Reads a record and writes what `change` makes of it, with no other tab in between. `undefined` leaves it as it is. */
  change(address: Address, frees: boolean | undefined, change: (held: Held) => Held | undefined): Promise<void> {
    const { store } = this
    const row = this.rowName('record', toHex(address.name))
    const write = async (): Promise<void> => {
      const held = await this.record(address)
      const next = change(held)
      if (next === undefined) return
      const present = new Set(next.versions.map(signatureOf))
      const unsent = [...new Set(next.unsent)].filter((signature) => present.has(signature))
      const nameRow = this.rowName('name', address.id)
      if (!(await store.has(nameRow))) await store.put(nameRow, address.name, { frees })
      const saved = SavedRecord.encode({ state: this.stateOf(address, next.versions), unsent, label: next.label })
      await (present.size === 0 ? store.delete(row) : store.put(row, saved, { flagged: unsent.length > 0, frees }))
      store.announce(row)
    }
    return store.locks.shared(RECORDS_LOCK, () => store.locks.exclusive(row, write))
  }

  /** The ring has acknowledged these versions, or a commit that has merged them. */
  markSent(address: Address, versions: OpenedVersion[]): Promise<void> {
    const sent = new Set(versions.map(signatureOf))
    return this.change(address, true, (held) => ({ ...held, unsent: held.unsent.filter((each) => !sent.has(each)) }))
  }

  async block(id: Id): Promise<Uint8Array | undefined> {
    const body = await this.store.get(this.rowName('block', id))
    if (body === undefined || toHex(sha256(body)) === id) return body
    // While the damaged row is there, writing the same content again would store nothing.
    await this.store.delete(this.rowName('block', id))
    return undefined
  }

  hasBlock(id: Id): Promise<boolean> {
    return this.store.has(this.rowName('block', id))
  }

  /** Fails for a block of the present state that nobody has, unless it was lost before the replica took its root in. */
  async checkWasLostByRing(id: Uint8Array, rowKey: Uint8Array): Promise<void> {
    if (await this.store.has(this.rowName('absent', toHex(id)))) return
    const where = JSON.stringify(textOf(rowKey).slice(0, 200))
    throw new NotFoundError(
      `Unsent data at ${where} is damaged on this device, so its table or volume cannot be sent. Write it again, or delete it.`,
    )
  }

  async putBlock(id: Id, body: Uint8Array, frees?: boolean): Promise<void> {
    await this.store.put(this.rowName('block', id), body, { frees })
    this.addedBlocks++
  }

  /** Runs a write. No block is deleted meanwhile, so those that it has seen or stored are still there when it names them. */
  writing<T>(job: () => Promise<T>): Promise<T> {
    return this.store.locks.shared(`${this.id} writing`, job)
  }

  /** Runs a job at a moment when no tab is writing, and holds up writes until it ends. Says whether such a moment came. */
  async whenQuiet(job: () => Promise<void>): Promise<boolean> {
    for (const until = this.clock.now() + QUIET_WAIT.forMs; this.clock.now() < until;) {
      if (await this.store.locks.ifFree(`${this.id} writing`, job)) return true
      await sleep(this.clock, QUIET_WAIT.everyMs)
    }
    return false
  }

  /** One tab at a time sends, takes in or sweeps. */
  inTurn<T>(job: () => Promise<T>): Promise<T> {
    return this.store.locks.exclusive(`${this.id} turn`, job)
  }

  eraseIfNeverFilled(): Promise<void> {
    return this.inTurn(async () => {
      // The row that says so may have been dropped as damaged.
      if (await this.hasUnsent()) return
      for await (const row of namesIn(this.store, 'all', this.rowName('access')))
        if (SavedAccess.decode((await this.store.get(row)) ?? new Uint8Array(0)).filled) return
      await this.erase()
    })
  }

  /** Rows go in order of kind, so an erasure that breaks off leaves no access without records, and no root without blocks. */
  async erase(): Promise<void> {
    const { store } = this
    for (const kind of Object.values(ROWS)) {
      await forEach(namesIn(store, 'all', this.id + kind), BLOCKS_AT_ONCE, async (row) => {
        await store.delete(row)
        if (kind === ROWS.access) store.announce(row)
      })
    }
  }
}
