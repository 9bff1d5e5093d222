/** A cache that drops what was least recently used. Its bound is in bytes, where that of `quick-lru` is a count. */
export class ByteCache<Value> {
  /** In order of use, least recent first. `place` is the value of `placed` when the entry went to the end. */
  private readonly entries = new Map<string, { value: Value; place: number }>()
  private placed = 0
  private usedBytes = 0

  constructor(
    private readonly capacityBytes: number,
    private readonly sizeOf: (value: Value) => number,
  ) {}

  get size(): number {
    return this.entries.size
  }

  get(key: string): Value | undefined {
    const entry = this.entries.get(key)
    // A map is slow to move one key again and again, so an entry that is near the end already stays where it is.
    if (entry !== undefined && this.placed - entry.place > this.entries.size / 16) {
      this.entries.delete(key)
      this.entries.set(key, entry)
      entry.place = ++this.placed
    }
    return entry?.value
  }

  set(key: string, value: Value): void {
    this.delete(key)
    if (this.sizeOf(value) > this.capacityBytes) return
    this.entries.set(key, { value, place: ++this.placed })
    this.usedBytes += this.sizeOf(value)
    if (this.usedBytes <= this.capacityBytes) return
    // A sixteenth goes at once, since finding a map's first key is slow after many have been deleted.
    for (const oldest of this.entries.keys()) {
      if (oldest === key || this.usedBytes <= (this.capacityBytes * 15) / 16) break
      this.delete(oldest)
    }
  }

  delete(key: string): void {
    const entry = this.entries.get(key)
    if (entry !== undefined) this.usedBytes -= this.sizeOf(entry.value)
    this.entries.delete(key)
  }

  deleteWhere(test: (value: Value) => boolean): void {
    for (const [key, { value }] of this.entries) if (test(value)) this.delete(key)
  }
}
