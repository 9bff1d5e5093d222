import {
  DIGEST_BYTES,
  ENTRY_OVERHEAD_BYTES,
  type Key,
  type KeyRange,
  type Label,
  type Labelled,
  type Listed,
  type Summary,
  type Total,
} from './engine.ts'
import { charge, checkLimit, checkRange, isLocal, startOfSearch, toggleDigest } from './keys.ts'
import { SortedRuns } from './sorted-runs.ts'

export interface Indexed extends Listed {
  labels: Label[]
  accounts?: string | undefined
}

/** Answers an engine's questions about ranges and labels from memory. */
export class MemoryIndex<Row extends Indexed> {
  storedBytes = 0
  private localCount = 0
  private readonly rows = new Map<Key, Row>()
  private readonly bytesByAccount = new Map<string, number>()
  /** A run remembers its fingerprint. */
  private readonly byKey = new SortedRuns<Row, { key: Key }, Uint8Array>((a, b) => a.key <= b.key)
  private readonly byLabel = new SortedRuns<Labelled, Labelled>((a, b) =>
    a.label === b.label ? a.key <= b.key : a.label < b.label,
  )

  get size(): number {
    return this.rows.size - this.localCount
  }

  get(key: Key): Row | undefined {
    return this.rows.get(key)
  }

  /** Adds, replaces or removes the row of a key. */
  set(key: Key, row: Row | undefined): void {
    const old = this.rows.get(key)
    if (row === undefined) this.rows.delete(key)
    else this.rows.set(key, row)
    if (isLocal(key)) {
      const added = Number(row !== undefined) - Number(old !== undefined)
      this.localCount += added
      this.storedBytes += added * ENTRY_OVERHEAD_BYTES
    } else {
      if (old !== undefined) this.byKey.remove(old)
      if (row !== undefined) this.byKey.insert(row)
    }
    this.storedBytes += (row?.sizeBytes ?? 0) - (old?.sizeBytes ?? 0)
    if (old !== undefined) charge(this.bytesByAccount, old, -1)
    if (row !== undefined) charge(this.bytesByAccount, row, 1)

    const missing = new Set(row?.labels)
    for (const label of new Set(old?.labels)) if (!missing.delete(label)) this.byLabel.remove({ label, key })
    for (const label of missing) this.byLabel.insert({ label, key })
  }

  list(range: KeyRange, limit: number): Listed[] {
    checkRange(range)
    checkLimit(limit)
    return this.byKey
      .take({ key: range.after }, limit, ({ key }) => key <= range.through)
      .map(({ key, digest, sizeBytes }) => ({ key, digest, sizeBytes }))
  }

  find(prefix: Label, after: Labelled | undefined, limit: number): Labelled[] {
    checkLimit(limit)
    return this.byLabel
      .take(startOfSearch(prefix, after), limit, ({ label }) => label.startsWith(prefix))
      .map((place) => ({ ...place }))
  }

  totals(prefix: string, limit: number): Total[] {
    checkLimit(limit)
    return [...this.bytesByAccount]
      .flatMap(([account, bytes]) => (account.startsWith(prefix) ? { account, bytes } : []))
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, limit)
  }

  summarize(range: KeyRange): Summary {
    checkRange(range)
    const [after, through] = [{ key: range.after }, { key: range.through }]
    const summary = { count: 0, fingerprint: new Uint8Array(DIGEST_BYTES) }
    for (const run of this.byKey.runsFrom(after)) {
      const [from, to] = [this.byKey.countThrough(run, after), this.byKey.countThrough(run, through)]
      if (to > from) {
        summary.count += to - from
        const whole = to - from === run.items.length
        const part = whole ? (run.memo ??= fingerprintOf(run.items)) : fingerprintOf(run.items.slice(from, to))
        toggleDigest(summary.fingerprint, part)
      }
      if (to < run.items.length) break
    }
    return summary
  }
}

function fingerprintOf(rows: Listed[]): Uint8Array {
  const fingerprint = new Uint8Array(DIGEST_BYTES)
  for (const { digest } of rows) toggleDigest(fingerprint, digest)
  return fingerprint
}
