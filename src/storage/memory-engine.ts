import type { Engine, Head, Key, KeyRange, Label, Labelled, Listed, Stored, Summary, Total } from './engine.ts'
import { checkHead, checkKey, checkLabels, closedError } from './keys.ts'
import { MemoryIndex, type Indexed } from './memory-index.ts'

/** A view may pin this much of a larger buffer, beyond its own length again, before it is worth copying. */
const MAX_PINNED_BYTES = 256

type Row = Indexed & Stored

/** An engine that keeps everything in memory, for testnets and the simulator. It uses no timer and no I/O. */
export class MemoryEngine implements Engine {
  private closed = false

  constructor(
    private readonly index = new MemoryIndex<Row>(),
    private readonly meta = new Map<string, Uint8Array>(),
  ) {}

  /** Another engine on the same contents, as if a disk were opened again. */
  reopened(): MemoryEngine {
    return new MemoryEngine(this.index, this.meta)
  }

  get storedBytes(): number {
    return this.index.storedBytes
  }

  get entryCount(): number {
    return this.index.size
  }

  async head(key: Key): Promise<Head | undefined> {
    const row = this.row(key)
    return row && { state: row.state, digest: row.digest, accounts: row.accounts }
  }

  async get(key: Key): Promise<Stored | undefined> {
    const row = this.row(key)
    return row && { state: row.state, digest: row.digest, accounts: row.accounts, body: row.body }
  }

  async put(key: Key, entry: Stored, labels: Label[]): Promise<void> {
    this.row(key)
    this.write(key, entry, unpinned(entry.body), labels)
  }

  async insert(key: Key, entry: Stored, labels: Label[]): Promise<boolean> {
    const absent = this.row(key) === undefined
    this.write(key, entry, absent ? unpinned(entry.body) : undefined, labels)
    return absent
  }

  async update(key: Key, head: Head, labels: Label[]): Promise<void> {
    this.write(key, head, this.row(key)?.body, labels)
  }

  async delete(key: Key): Promise<void> {
    if (this.row(key) !== undefined) this.index.set(key, undefined)
  }

  async list(range: KeyRange, limit: number): Promise<Listed[]> {
    this.checkOpen()
    return this.index.list(range, limit)
  }

  async find(prefix: Label, after: Labelled | undefined, limit: number): Promise<Labelled[]> {
    this.checkOpen()
    return this.index.find(prefix, after, limit)
  }

  async summarize(range: KeyRange): Promise<Summary> {
    this.checkOpen()
    return this.index.summarize(range)
  }

  async totals(prefix: string, limit: number): Promise<Total[]> {
    this.checkOpen()
    return this.index.totals(prefix, limit)
  }

  async getMeta(name: string): Promise<Uint8Array | undefined> {
    this.checkOpen()
    return this.meta.get(name)
  }

  async setMeta(name: string, value: Uint8Array): Promise<void> {
    this.checkOpen()
    this.meta.set(name, unpinned(value))
  }

  async shredMeta(name: string): Promise<void> {
    this.checkOpen()
    this.meta.delete(name)
  }

  async close(): Promise<void> {
    this.closed = true
  }

  private checkOpen(): void {
    if (this.closed) throw closedError()
  }

  private row(key: Key): Row | undefined {
    this.checkOpen()
    const row = this.index.get(key)
    if (row === undefined) checkKey(key)
    return row
  }

  private write(key: Key, head: Head, body: Uint8Array | undefined, labels: Label[]): void {
    checkHead(head)
    checkLabels(labels)
    if (body === undefined) return
    const [state, digest] = [unpinned(head.state), unpinned(head.digest)]
    const sizeBytes = state.length + body.length
    this.index.set(key, { key, state, digest, body, labels: [...labels], accounts: head.accounts, sizeBytes })
  }
}

/** Keeping a small view of a network frame would keep the whole frame. */
function unpinned(bytes: Uint8Array): Uint8Array {
  // V8 keeps arrays of up to 64 bytes on its heap, and reading their `buffer` costs more than a copy.
  if (bytes.length <= 64) return new Uint8Array(bytes)
  return bytes.buffer.byteLength > 2 * bytes.length + MAX_PINNED_BYTES ? new Uint8Array(bytes) : bytes
}
