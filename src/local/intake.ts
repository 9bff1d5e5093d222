// Brings the ring's records into a replica. A record goes in last, after its keys, its archives and its blocks, so
// whatever the replica shows can be read with no ring.

import { equals } from 'uint8arrays/equals'
import { decoding } from '../access/signatures.ts'
import { archiveAddress } from '../records/archive.ts'
import type { Address } from '../records/author.ts'
import { AREAS, openRecord, recordKey, recordLabel } from '../records/kind.ts'
import { Archive } from '../records/pb/records.ts'
import { isDeletion, survivors, type ArchiveLink, type OpenedVersion } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { isRemovedVolume } from '../tables/state.ts'
import { Budget } from '../time/budget.ts'
import { BlockWalk } from './block-walk.ts'
import { fetchBlock, isShutOut, isThisDevices, volumeRemoved, type Exchange } from './exchange.ts'
import { BLOCKS_AT_ONCE, RECORDS_AT_ONCE } from './limits.ts'
import { forEach, signatureOf, type Held } from './replica.ts'

/** The areas that a replica follows. It fetches archives as records name them, and has no use for pins or grants. */
export const FOLLOWED_AREAS: number[] = [AREAS.user, AREAS.table]

export class Intake {
  private readonly fetches = new Budget(BLOCKS_AT_ONCE)
  /** One record that cannot be taken in holds up no other, so failures are thrown at the end. */
  private readonly failures: unknown[] = []

  constructor(private readonly exchange: Exchange) {}

  /** Takes in the records of these names, each as far as it is in reach. */
  async some(names: Uint8Array[]): Promise<void> {
    await forEach(names, RECORDS_AT_ONCE, (name) => this.noting(this.read(this.exchange.replica.addressOf(name))))
    if (this.failures.length > 0) throw this.failures[0]
  }

  async all(): Promise<void> {
    const { replica, ring, signal } = this.exchange
    for (const area of FOLLOWED_AREAS.map((each) => Uint8Array.of(each))) {
      const listed = new Set<Id>()
      await forEach(ring.dhash.scan(recordLabel(replica.space, area), signal), RECORDS_AT_ONCE, ({ state }) => {
        const { name, versions } = openRecord(state)
        const address = replica.addressOf(name)
        listed.add(address.id)
        return this.noting(this.takeListed(address, versions))
      })
      // The list was complete, or it would have failed. So the ring has none of the others.
      await forEach(replica.addresses('all', toHex(area)), RECORDS_AT_ONCE, async (address) => {
        if (!listed.has(address.id)) await this.noting(this.take(address, [], true))
      })
    }
    if (this.failures.length > 0) throw this.failures[0]
  }

  private async noting(job: Promise<void>): Promise<void> {
    await job.catch((error: unknown) => this.failures.push(error))
    this.exchange.signal.throwIfAborted()
  }

  /** A list says only at its end whether it was complete. So what it lacks of a record takes a read to prove. */
  private async takeListed(address: Address, theirs: OpenedVersion[]): Promise<void> {
    const held = await this.exchange.replica.record(address)
    const listed = new Set(theirs.map(signatureOf))
    const isExpected = (version: OpenedVersion): boolean =>
      listed.has(signatureOf(version)) ||
      (held.unsent.includes(signatureOf(version)) && isThisDevices(this.exchange, version))
    if (!survivors([...held.versions, ...theirs]).every(isExpected)) await this.read(address)
    else if (this.merged(held, theirs, false, false) !== undefined) await this.take(address, theirs, false)
  }

  private async read(address: Address): Promise<void> {
    const overlap = address.name[0] === AREAS.user ? undefined : 'scope'
    const { state, doubt } = await this.exchange.ring.dhash.getState(recordKey(address.id), {
      what: 'a record of the space',
      overlap,
    })
    await this.take(address, state === undefined ? [] : openRecord(state).versions, doubt === undefined)
    if (doubt !== undefined) throw doubt
  }

  private async take(address: Address, theirs: OpenedVersion[], proven: boolean): Promise<void> {
    const { replica, localKeys } = this.exchange
    const held = await replica.record(address)
    if (this.merged(held, theirs, proven, false) === undefined) return
    const had = new Set(held.versions.map(signatureOf))
    const news = survivors([...held.versions, ...theirs]).filter((version) => !had.has(signatureOf(version)))
    if (news.some((version) => !isThisDevices(this.exchange, version))) this.exchange.onNews()
    const area = address.name[0]
    if (area !== AREAS.archive) await localKeys.keepKeysFor(news.map(({ value }) => value))
    await this.archives(news.flatMap((version) => (area === AREAS.archive ? linksIn(version) : version.archives)))
    const { lacksBlocks = false, removes = false } =
      area === AREAS.table ? await this.tableParts(address, held, news) : {}
    // A root whose old chunks have been freed is one of several. Merging it takes the ring's word on what is missing,
    // so the merge is committed there, as soon as this device can.
    const toMerge = lacksBlocks && theirs.length > 1
    await replica.change(address, news.every(isDeletion), (now) => {
      // The removal of a volume would hide its unsent files, which nobody could then save.
      if (removes && now.unsent.length > 0) throw volumeRemoved()
      return this.merged(now, theirs, proven, toMerge)
    })
  }

  /** What the replica is to hold, or `undefined` if that is what it has. */
  private merged(held: Held, theirs: OpenedVersion[], proven: boolean, toMerge: boolean): Held | undefined {
    const { exchange } = this
    const { dhash, author } = exchange.ring
    const inRing = new Set(theirs.map(signatureOf))
    const isLacking = (version: OpenedVersion): boolean => proven && !inRing.has(signatureOf(version))
    // The ring has cut off what was signed after a revocation, and so must the replica. This device's own is kept.
    const ours = held.versions.filter(
      (version) => !isLacking(version) || !isShutOut(exchange, version) || isThisDevices(exchange, version),
    )
    const versions = survivors([...ours, ...theirs])
    const signatures = versions.map(signatureOf)
    const present = new Set(signatures)
    const unsent = new Set(held.unsent.filter((signature) => present.has(signature)))
    if (author.keys.writable) {
      // An unsent write that the ring has replaced got there by a send that was never acknowledged. What replaced it may
      // have too few copies, so that is sent in its place.
      if (toMerge || unsent.size < held.unsent.length) for (const signature of signatures) unsent.add(signature)
      // The replica may have the last copy of what a ring has lost. An open ring lets go of data on purpose.
      if (dhash.leaseMs === undefined)
        for (const version of versions.filter(isLacking)) unsent.add(signatureOf(version))
    }
    const same = signatures.join() === held.versions.map(signatureOf).join() && unsent.size === held.unsent.length
    return same ? undefined : { ...held, versions, unsent: [...unsent] }
  }

  private async archives(links: ArchiveLink[]): Promise<void> {
    const { replica } = this.exchange
    for (const { hash } of links) {
      const address = archiveAddress(replica.space, hash)
      if ((await replica.record(address)).versions.some(({ valueHash }) => equals(valueHash, hash))) continue
      await this.read(address)
    }
  }

  /** Fetches what these new roots lead to. Says whether the ring lacks any of that, and whether one ends a volume. */
  private async tableParts(
    address: Address,
    held: Held,
    news: OpenedVersion[],
  ): Promise<{ lacksBlocks: boolean; removes: boolean }> {
    const table = await this.exchange.tableAt(address)
    const [known, states] = [await table.statesOf(held.versions), await table.statesOf(news)]
    let lacksBlocks = false
    const visit = async (id: Id): Promise<boolean> => {
      const found = await this.fetches.run(1, () => this.block(id))
      lacksBlocks ||= !found
      return found
    }
    const walk = new BlockWalk(table, visit, false)
    for (const state of states) {
      const gaps = [...state.rowGaps, ...state.historyGaps]
      await this.archives(
        [state, ...gaps.flatMap(({ had, known: seen }) => [had, seen])].flatMap(({ archives }) => archives),
      )
      await walk.root(state, known)
    }
    return { lacksBlocks, removes: states.some(isRemovedVolume) }
  }

  private async block(id: Id): Promise<boolean> {
    const { replica, ring, localKeys, signal } = this.exchange
    signal.throwIfAborted()
    if (await replica.hasBlock(id)) return true
    const body = await fetchBlock(ring, localKeys, id)
    await (body === undefined
      ? replica.store.put(replica.rowName('absent', id), new Uint8Array(0))
      : replica.putBlock(id, body))
    return body !== undefined
  }
}

function linksIn({ value }: OpenedVersion): ArchiveLink[] {
  return value === undefined ? [] : decoding('A list of earlier writers', () => Archive.decode(value)).archives
}
