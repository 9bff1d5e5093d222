import { DIGEST_BYTES } from './engine.ts'
import type { Engine, Head, Key, KeyRange, Label, Labelled, Listed, Stored, Summary } from './engine.ts'
import {
  checkHead,
  checkKey,
  checkLabels,
  checkLimit,
  checkRange,
  closedError,
  startOfSearch,
  toggleDigest,
} from './keys.ts'
import { MemoryLabels } from './memory-labels.ts'

/** A run splits above this, which balances the cost of an insert against the number of runs that a summary visits. */
const MAX_RUN_ENTRIES = 256

/** A view may pin this much of a larger buffer, beyond its own length again, before it is worth copying. */
const MAX_PINNED_BYTES = 256

interface Row extends Stored {
  key: Key
  labels: Label[]
}

/** Neighbouring entries in key order, never empty. */
interface Run {
  rows: Row[]
  /** Worked out when first asked for, and dropped on any change. */
  fingerprint: Uint8Array | undefined
}

/** An engine that keeps everything in memory, for testnets and the simulator. It uses no timer and no I/O. */
export class MemoryEngine implements Engine {
  readonly #rows = new Map<Key, Row>()
  readonly #runs: Run[] = []
  readonly #labels = new MemoryLabels()
  readonly #meta = new Map<string, Uint8Array>()
  #storedBytes = 0
  #closed = false

  get storedBytes(): number {
    return this.#storedBytes
  }

  get entryCount(): number {
    return this.#rows.size
  }

  async head(key: Key): Promise<Head | undefined> {
    const row = this.#row(key)
    return row && { state: row.state, digest: row.digest }
  }

  async get(key: Key): Promise<Stored | undefined> {
    const row = this.#row(key)
    return row && { state: row.state, digest: row.digest, body: row.body }
  }

  async put(key: Key, entry: Stored, labels: Label[]): Promise<void> {
    const old = this.#row(key)
    checkHead(entry)
    checkLabels(labels)
    if (old !== undefined) return this.#change(old, entry, unpinned(entry.body), labels)
    const { state, digest, body } = entry
    this.#insert({ key, state: unpinned(state), digest: unpinned(digest), body: unpinned(body), labels: [...labels] })
  }

  async update(key: Key, head: Head, labels: Label[]): Promise<void> {
    const row = this.#row(key)
    checkHead(head)
    checkLabels(labels)
    if (row !== undefined) this.#change(row, head, row.body, labels)
  }

  async delete(key: Key): Promise<void> {
    const row = this.#row(key)
    if (row === undefined) return
    const index = this.#runIndex(key)
    const run = this.#runs[index]!
    run.rows.splice(countThrough(run.rows, key) - 1, 1)
    run.fingerprint = undefined
    if (run.rows.length === 0) this.#runs.splice(index, 1)
    this.#rows.delete(key)
    this.#labels.replace(key, row.labels, [])
    this.#storedBytes -= sizeOf(row)
  }

  async list(range: KeyRange, limit: number): Promise<Listed[]> {
    this.#checkOpen()
    checkRange(range)
    checkLimit(limit)
    const listed: Listed[] = []
    for (let index = this.#runIndex(range.after); index < this.#runs.length; index++) {
      const { rows } = this.#runs[index]!
      for (let at = countThrough(rows, range.after); at < rows.length; at++) {
        const row = rows[at]!
        if (row.key > range.through || listed.length + 1 > limit) return listed
        listed.push({ key: row.key, digest: row.digest, sizeBytes: sizeOf(row) })
      }
    }
    return listed
  }

  async find(prefix: Label, after: Labelled | undefined, limit: number): Promise<Labelled[]> {
    this.#checkOpen()
    checkLimit(limit)
    return this.#labels.find(prefix, startOfSearch(prefix, after), limit)
  }

  async summarize(range: KeyRange): Promise<Summary> {
    this.#checkOpen()
    checkRange(range)
    const fingerprint = new Uint8Array(DIGEST_BYTES)
    let count = 0
    const first = this.#runIndex(range.after)
    const last = Math.min(this.#runIndex(range.through), this.#runs.length - 1)
    for (let index = first; index <= last; index++) {
      const run = this.#runs[index]!
      const from = index === first ? countThrough(run.rows, range.after) : 0
      const to = index === last ? countThrough(run.rows, range.through) : run.rows.length
      if (to <= from) continue
      count += to - from
      const whole = to - from === run.rows.length
      const part = (whole ? run.fingerprint : undefined) ?? fingerprintOf(run.rows, from, to)
      if (whole) run.fingerprint = part
      toggleDigest(fingerprint, part)
    }
    return { count, fingerprint }
  }

  async getMeta(name: string): Promise<Uint8Array | undefined> {
    this.#checkOpen()
    return this.#meta.get(name)
  }

  async setMeta(name: string, value: Uint8Array): Promise<void> {
    this.#checkOpen()
    this.#meta.set(name, unpinned(value))
  }

  async close(): Promise<void> {
    this.#closed = true
  }

  #checkOpen(): void {
    if (this.#closed) throw closedError()
  }

  #row(key: Key): Row | undefined {
    this.#checkOpen()
    const row = this.#rows.get(key)
    if (row === undefined) checkKey(key)
    return row
  }

  #insert(row: Row): void {
    this.#rows.set(row.key, row)
    this.#labels.replace(row.key, [], row.labels)
    this.#storedBytes += sizeOf(row)
    const index = this.#runIndex(row.key)
    const run = (this.#runs[index] ??= { rows: [], fingerprint: undefined })
    run.rows.splice(countThrough(run.rows, row.key), 0, row)
    run.fingerprint = undefined
    if (run.rows.length > MAX_RUN_ENTRIES) {
      this.#runs.splice(index + 1, 0, { rows: run.rows.splice(MAX_RUN_ENTRIES / 2), fingerprint: undefined })
    }
  }

  #change(row: Row, head: Head, body: Uint8Array, labels: Label[]): void {
    this.#labels.replace(row.key, row.labels, labels)
    row.labels = [...labels]
    this.#storedBytes += head.state.length + body.length - sizeOf(row)
    row.state = unpinned(head.state)
    row.digest = unpinned(head.digest)
    row.body = body
    this.#runs[this.#runIndex(row.key)]!.fingerprint = undefined
  }

  /** The last run that starts at or below the key, or else the first. */
  #runIndex(key: Key): number {
    let low = 0
    let high = this.#runs.length - 1
    while (low < high) {
      const middle = (low + high + 1) >> 1
      if (this.#runs[middle]!.rows[0]!.key <= key) low = middle
      else high = middle - 1
    }
    return low
  }
}

/** How many of the sorted rows are at or below the key. */
function countThrough(rows: Row[], key: Key): number {
  let low = 0
  let high = rows.length
  while (low < high) {
    const middle = (low + high) >> 1
    if (rows[middle]!.key <= key) low = middle + 1
    else high = middle
  }
  return low
}

function fingerprintOf(rows: Row[], from: number, to: number): Uint8Array {
  const fingerprint = new Uint8Array(DIGEST_BYTES)
  for (let at = from; at < to; at++) toggleDigest(fingerprint, rows[at]!.digest)
  return fingerprint
}

function sizeOf(row: Row): number {
  return row.state.length + row.body.length
}

/** Keeping a small view of a network frame would keep the whole frame. */
function unpinned(bytes: Uint8Array): Uint8Array {
  // V8 keeps arrays of up to 64 bytes on its heap, and reading their `buffer` costs more than a copy.
  if (bytes.length <= 64) return new Uint8Array(bytes)
  return bytes.buffer.byteLength > 2 * bytes.length + MAX_PINNED_BYTES ? new Uint8Array(bytes) : bytes
}
