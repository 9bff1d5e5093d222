import type { WriteOptions } from '../dhash/client/write.ts'
import { UnavailableError, unlessUnavailable } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import { withoutOutlived } from '../records/archive.ts'
import type { Address } from '../records/author.ts'
import { AREAS, openRecord, recordKey } from '../records/kind.ts'
import { newWriter } from '../records/past.ts'
import type { Deliver, RecordStore, WithStore, Written } from '../records/store.ts'
import { contextOf, survivors, type OpenedVersion } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'
import { sleep } from '../time/bell.ts'
import { Chunks } from './chunks.ts'
import { withoutFailedCommits } from './failed-commits.ts'
import { MISSING_MS } from './limits.ts'
import { mergeStates } from './merge.ts'
import { decodeState, encodeState, type State } from './state.ts'

/** A table's state, and the concurrent versions of the root record that were merged to give it. */
export interface Merged {
  state: State
  versions: OpenedVersion[]
  /** This node knows of a commit that the ring has lost. The next commit puts it back. */
  unsaved: boolean
}

export interface RootReading extends Merged {
  /** Why a newer state may exist. With none, this one has every commit that was acknowledged and not degraded. */
  doubt: Error | undefined
}

/**
 * Reads and writes the record that holds a table's root. Each read is merged with the versions that this node has seen
 * before, so the table never goes back in time for this node.
 */
export class RootRecord {
  readonly chunks: Chunks
  private versions: OpenedVersion[] = []
  /**
   * Set while a proven read lacks versions that this node has seen. `lost` names those versions, and `ring` is what the
   * ring has instead.
   */
  private rolledBack: { lost: Set<string>; ring: OpenedVersion[] } | undefined
  private merged: { name: string; result: Promise<Merged>; goodUntil: number } | undefined
  private reading: Promise<unknown> | undefined
  private nextReading: Promise<Error | undefined> | undefined

  constructor(
    readonly withStore: WithStore,
    /** The table's name, or the address of its root if the name is not known. */
    private readonly name: string | Address,
    /** What errors call it. */
    private readonly what: string,
  ) {
    this.chunks = new Chunks(withStore)
  }

  /** The newest state in reach, proven or not. */
  async read(store: RecordStore): Promise<RootReading> {
    const doubt = await this.refresh(store)
    return { ...(await this.known(store)), doubt }
  }

  /** Reads the state, and fails unless it is proven to have every acknowledged commit. */
  async readProven(store: RecordStore): Promise<RootReading> {
    const doubt = await this.refresh(store)
    if (doubt !== undefined) throw doubt
    return { ...(await this.known(store)), doubt }
  }

  async write(
    store: RecordStore,
    { versions }: Pick<Merged, 'versions'>,
    state: State,
    { undoable, ...options }: WriteOptions & { undoable?: boolean; deliver?: Deliver | undefined },
  ): Promise<Written> {
    const as = undoable === true ? newWriter(store) : undefined
    const draft = { value: encodeState(state), context: contextOf(versions), ttlMs: Infinity, as }
    const written = await store.write(this.address(store), draft, { ...options, overlap: 'scope' })
    this.absorb([written.version])
    return written
  }

  /**
   * Takes in the root that the table's register has, as if it had been read from the ring. A transaction then builds on
   * the one before it even if the ring has lost that.
   */
  async takeAgreed(store: RecordStore, state: Uint8Array | undefined): Promise<void> {
    if (state === undefined) return
    const { parts, clock } = store.dhash
    const key = recordKey(this.address(store).id)
    await parts.kinds.validate(key, state, undefined)
    const inForce = parts.kinds.of(key).hasLapsed?.(state, clock) === true ? undefined : parts.kinds.inForce(key, state)
    if (inForce !== undefined) this.absorb(openRecord(inForce).versions)
  }

  /** The state that `first` reads, and then each later one. It waits out any outage. */
  async *watch(store: RecordStore, first: () => Promise<Merged>, signal: AbortSignal): AsyncGenerator<State> {
    const { dhash } = store
    const watching = dhash.watch(recordKey(this.address(store).id))
    let shown: State | undefined
    for (;;) {
      const heard = watching.state
      if (heard !== undefined) this.absorb(openRecord(heard).versions)
      const state = (await unlessUnavailable(shown === undefined ? first() : this.known(store)))?.state
      signal.throwIfAborted()
      if (state === undefined) await sleep(dhash.clock, SECOND_MS, signal)
      else if (state === shown) await watching.changed(heard, state.rowGaps.length > 0 ? MISSING_MS : Infinity, signal)
      else yield (shown = state)
    }
  }

  address({ author }: RecordStore): Address {
    return typeof this.name === 'string' ? author.address(AREAS.table, this.name) : this.name
  }

  /**
   * Concurrent callers share one fetch. A fetch that began before a call could miss a commit acknowledged in between,
   * so such a caller waits for the next fetch.
   */
  private refresh(store: RecordStore): Promise<Error | undefined> {
    return (this.nextReading ??= Promise.allSettled([this.reading]).then(() => {
      this.nextReading = undefined
      return (this.reading = this.fetch(store))
    }))
  }

  /** Adds the ring's versions to those that this node knows. Returns why the read is not proven, if it is not. */
  private async fetch(store: RecordStore): Promise<Error | undefined> {
    const before = this.versions
    try {
      const key = recordKey(this.address(store).id)
      const { state, doubt } = await store.dhash.getState(key, { what: this.what, overlap: 'scope' })
      const ring = state === undefined ? [] : openRecord(state).versions
      this.absorb(ring)
      if (doubt === undefined) this.noteRollback(before, ring)
      return doubt
    } catch (error) {
      if (error instanceof UnavailableError) return error
      throw error
    }
  }

  /**
   * Notes the versions that this node knew before a proven read, and that the ring no longer has. A root can be lost
   * with all its holders, and its chunks with it. A commit built on that root alone would replace the older root that
   * the ring still has whole. So `merge` uses both roots, and the chunk cache is dropped so that the merge sees which
   * chunks really remain.
   */
  private noteRollback(before: OpenedVersion[], ring: OpenedVersion[]): void {
    const held = new Set(ring.map(nameOf))
    const lost = before.filter((version) => this.versions.includes(version) && !held.has(nameOf(version))).map(nameOf)
    if (lost.some((name) => this.rolledBack?.lost.has(name) !== true)) this.chunks.forget()
    this.rolledBack = lost.length === 0 ? undefined : { lost: new Set(lost), ring }
  }

  private absorb(versions: OpenedVersion[]): void {
    this.versions = survivors([...this.versions, ...versions])
  }

  /** The merge of the versions that this node knows, cached until they change. */
  private known(store: RecordStore): Promise<Merged> {
    const { clock } = store.dhash
    this.chunks.attach(store, this.address(store).id)
    const name = [this.rolledBack !== undefined, ...this.versions.map(nameOf)].join()
    if (this.merged?.name === name && clock.now() < this.merged.goodUntil) return this.merged.result

    const merged = (this.merged = { name, result: this.merge(store), goodUntil: Infinity })
    merged.result.then(
      ({ state }) => {
        // Lost chunks are looked for again from time to time.
        if (state.rowGaps.length > 0) merged.goodUntil = clock.now() + MISSING_MS
      },
      () => (merged.goodUntil = -Infinity),
    )
    return merged.result
  }

  private async merge(store: RecordStore): Promise<Merged> {
    const { chunks, rolledBack } = this
    const current = (versions: OpenedVersion[]): Promise<OpenedVersion[]> =>
      withoutOutlived(store.dhash, store.author.keys.publicKey, versions)
    const versions = await current(this.versions)
    const names = versions.map(nameOf)
    const unsaved = names.some((name) => rolledBack?.lost.has(name))
    const older = unsaved ? (await current(rolledBack!.ring)).filter((version) => !names.includes(nameOf(version))) : []

    const { id } = this.address(store)
    await store.prepareToOpen([...older, ...versions])
    // A version with no value only renews a lease.
    const states = [...older, ...versions]
      .filter(({ value }) => value !== undefined)
      .map((version) => decodeState(chunks, store.author.valueOf(id, version)))
    const merged = await mergeStates(store, states.length === 0 ? [decodeState(chunks)] : states)
    return { state: await withoutFailedCommits(store, states, merged), versions, unsaved }
  }
}

function nameOf({ signature }: OpenedVersion): string {
  return toHex(signature)
}
