import { decoding } from '../access/signatures.ts'
import { Watch } from '../dhash/watch.ts'
import { UnavailableError } from '../errors.ts'
import { SECOND_MS } from '../limits.ts'
import type { Address } from '../records/author.ts'
import { AREAS, openRecord } from '../records/kind.ts'
import { readRecord, recordKey, type RecordStore, type WithStore, type Written } from '../records/store.ts'
import { contextOf, survivors, type Opened } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'
import { sleep } from '../time/bell.ts'
import { Chunks } from './chunks.ts'
import { mergeStates, stateOf, type State } from './merge.ts'
import { Root } from './pb/tables.ts'

/** A state, and the versions of the record that it is the merge of. */
export interface Reading {
  state: State
  versions: Opened[]
}

/** A table's record as this node knows it. What it reads is merged with what it has seen, so it never goes back. */
export class Head {
  readonly chunks: Chunks
  private versions: Opened[] = []
  private merged: { name: string; reading: Promise<Reading> } | undefined
  private reading: Promise<unknown> | undefined
  private nextReading: Promise<void> | undefined

  constructor(
    readonly withStore: WithStore,
    readonly name: string,
  ) {
    this.chunks = new Chunks(withStore)
  }

  /** With `certain`, it fails unless it has every acknowledged commit. */
  async read(store: RecordStore, certain = false): Promise<Reading> {
    await (certain ? this.fetch(store, 'everything') : this.refresh(store))
    return this.known(store)
  }

  async write(store: RecordStore, { versions }: Reading, root: Root): Promise<Written> {
    const draft = { value: Root.encode(root), context: contextOf(versions), ttlMs: Infinity }
    const written = await store.write(this.address(store), draft, {})
    this.absorb([written.version])
    return written
  }

  /** The present state, and then each later one. It waits out any outage. */
  async *watch(store: RecordStore, signal: AbortSignal): AsyncGenerator<State> {
    const { parts } = store.dhash
    const watching = new Watch(parts, recordKey(this.address(store).id), undefined)
    let shown: Reading | undefined
    for (;;) {
      const heard = watching.state
      if (heard !== undefined) this.absorb(openRecord(heard).versions)
      const reading = await (shown === undefined ? this.read(store) : this.known(store)).catch((error: unknown) => {
        if (!(error instanceof UnavailableError)) throw error
      })
      signal.throwIfAborted()
      if (reading === undefined) await sleep(parts.clock, SECOND_MS, signal)
      else if (reading === shown) await watching.changed(heard, Infinity, signal)
      else yield (shown = reading).state
    }
  }

  private address({ author }: RecordStore): Address {
    return author.address(AREAS.table, this.name)
  }

  /** Callers share a read, but never one that began before they called. */
  private refresh(store: RecordStore): Promise<void> {
    return (this.nextReading ??= Promise.allSettled([this.reading]).then(() => {
      this.nextReading = undefined
      return (this.reading = this.fetch(store, 'absence'))
    }))
  }

  private async fetch(store: RecordStore, prove: 'absence' | 'everything'): Promise<void> {
    const what = `the table ${JSON.stringify(this.name.slice(0, 100))}`
    this.absorb((await readRecord(store.dhash, this.address(store).id, { what, prove }))?.versions ?? [])
  }

  private absorb(versions: Opened[]): void {
    this.versions = survivors([...this.versions, ...versions])
  }

  private known(store: RecordStore): Promise<Reading> {
    const { versions, chunks } = this
    chunks.attach(store)
    const name = versions.map(({ signature }) => toHex(signature)).join()
    if (this.merged?.name === name) return this.merged.reading

    const { id } = this.address(store)
    // A version with no value only renews a lease.
    const states = versions
      .filter(({ value }) => value !== undefined)
      .map((version) =>
        stateOf(
          chunks,
          decoding('The root of the table', () => Root.decode(store.author.valueOf(id, version))),
        ),
      )
    const reading = mergeStates(states.length === 0 ? [stateOf(chunks)] : states).then((state) => ({ state, versions }))
    const merged = (this.merged = { name, reading })
    reading.catch(() => {
      if (this.merged === merged) this.merged = undefined
    })
    return reading
  }
}
