/** A cache that drops what was least recently used. Its bound is in bytes, where that of `quick-lru` is a count. */
export class ByteCache<Value> {
  /** In order of use, least recent first. */
  private readonly values = new Map<string, Value>()
  private usedBytes = 0

  constructor(
    private readonly capacityBytes: number,
    private readonly sizeOf: (value: Value) => number,
  ) {}

  get size(): number {
    return this.values.size
  }

  get(key: string): Value | undefined {
    const value = this.values.get(key)
    if (value !== undefined && this.values.delete(key)) this.values.set(key, value)
    return value
  }

  set(key: string, value: Value): void {
    this.delete(key)
    if (this.sizeOf(value) > this.capacityBytes) return
    this.values.set(key, value)
    this.usedBytes += this.sizeOf(value)
    if (this.usedBytes <= this.capacityBytes) return
    // A sixteenth goes at once, since finding a map's first key is slow after many have been deleted.
    for (const oldest of this.values.keys()) {
      if (oldest === key || this.usedBytes <= (this.capacityBytes * 15) / 16) break
      this.delete(oldest)
    }
  }

  delete(key: string): void {
    const value = this.values.get(key)
    if (value !== undefined) this.usedBytes -= this.sizeOf(value)
    this.values.delete(key)
  }

  deleteWhere(test: (value: Value) => boolean): void {
    for (const [key, value] of this.values) if (test(value)) this.delete(key)
  }
}
