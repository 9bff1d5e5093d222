import type { DatabaseSync, StatementSync } from 'node:sqlite'
import { DIGEST_BYTES, LOCAL_KIND, type Key, type KeyRange, type Summary } from '../engine.ts'
import { isLocal, toggleDigest } from '../keys.ts'

/** A key's first four hex digits name its bucket. Sixteen buckets make a group, which is one row. */
const BUCKET_DIGITS = 4
const GROUP_BUCKETS = 16
const GROUPS = 16 ** BUCKET_DIGITS / GROUP_BUCKETS

/** The condition that a row of `entries` is part of the ring. */
export const NOT_LOCAL = `substr(key, -1) != x'${LOCAL_KIND}'`

/** A tally is the XOR of some digests, and then how many they are as 32 bits, little-endian. */
const TALLY_BYTES = DIGEST_BYTES + 4

/**
 * The count and fingerprint of each fixed bucket of keys, changed in the same transaction as the entries.
 * A summary reads two rows and the entries of two buckets, however wide its range.
 */
export class Fingerprints {
  /** One tally for each group. */
  private readonly groups = Buffer.alloc(GROUPS * TALLY_BYTES)
  /** The groups that the open transaction has changed. */
  private readonly changed = new Map<number, Buffer>()
  private readonly read: StatementSync
  private readonly write: StatementSync
  private readonly erase: StatementSync
  private readonly digests: StatementSync

  constructor(db: DatabaseSync) {
    this.read = db.prepare('SELECT tallies FROM buckets WHERE id = ?')
    this.write = db.prepare('INSERT INTO buckets VALUES (?, ?) ON CONFLICT DO UPDATE SET tallies = excluded.tallies')
    this.erase = db.prepare('DELETE FROM buckets WHERE id = ?')
    this.digests = db.prepare(`SELECT digest FROM entries WHERE key > unhex(?) AND key <= unhex(?) AND ${NOT_LOCAL}`)
    for (const row of db.prepare('SELECT id, tallies FROM buckets').all()) {
      this.total(row.id as number, asBuffer(row.tallies as Uint8Array))
    }
  }

  /** Notes that a key's digest went from one value to another. Undefined stands for an absent entry. */
  replace(key: Key, before: Uint8Array | undefined, after: Uint8Array | undefined): void {
    if (isLocal(key)) return
    const bucket = bucketOf(key)
    const group = Math.floor(bucket / GROUP_BUCKETS)
    const tallies = this.load(group)
    this.changed.set(group, tallies)
    for (const tally of [tallyAt(tallies, bucket % GROUP_BUCKETS), tallyAt(this.groups, group)]) {
      if (before) toggleDigest(tally, before)
      if (after) toggleDigest(tally, after)
      tally.writeInt32LE(tally.readInt32LE(DIGEST_BYTES) + (after ? 1 : 0) - (before ? 1 : 0), DIGEST_BYTES)
    }
  }

  /** Writes the changed groups into the open transaction. */
  save(): void {
    for (const [group, tallies] of this.changed) {
      if (this.groups.readInt32LE(group * TALLY_BYTES + DIGEST_BYTES) === 0) this.erase.run(group)
      else this.write.run(group, tallies)
    }
  }

  committed(): void {
    this.changed.clear()
  }

  rolledBack(): void {
    const groups = [...this.changed.keys()]
    this.changed.clear()
    for (const group of groups) this.total(group, this.load(group))
  }

  summarize({ after, through }: KeyRange): Summary {
    const summary = emptySummary()
    if (after >= through) return summary
    const first = after === '' ? -1 : bucketOf(after)
    const last = bucketOf(through)
    if (first === last) {
      this.addEntries(summary, after, through)
      return summary
    }
    // A bare prefix sorts below every key that starts with it.
    if (first >= 0) this.addEntries(summary, after, prefixOf(first + 1))
    this.addBuckets(summary, first + 1, last)
    this.addEntries(summary, prefixOf(last), through)
    return summary
  }

  private addEntries(summary: Summary, after: string, through: string): void {
    for (const row of this.digests.all(after, through)) {
      toggleDigest(summary.fingerprint, row.digest as Uint8Array)
      summary.count++
    }
  }

  /** Adds the buckets from `from` up to but not including `to`. */
  private addBuckets(summary: Summary, from: number, to: number): void {
    for (let group = Math.floor(from / GROUP_BUCKETS); group * GROUP_BUCKETS < to; group++) {
      const start = Math.max(from - group * GROUP_BUCKETS, 0)
      const end = Math.min(to - group * GROUP_BUCKETS, GROUP_BUCKETS)
      if (end - start === GROUP_BUCKETS) addTallies(summary, this.groups, group, group + 1)
      else addTallies(summary, this.load(group), start, end)
    }
  }

  private load(group: number): Buffer {
    const changed = this.changed.get(group)
    if (changed !== undefined) return changed
    const row = this.read.get(group)
    return row ? asBuffer(row.tallies as Uint8Array) : Buffer.alloc(GROUP_BUCKETS * TALLY_BYTES)
  }

  private total(group: number, tallies: Buffer): void {
    const summary = emptySummary()
    addTallies(summary, tallies, 0, GROUP_BUCKETS)
    this.groups.set(summary.fingerprint, group * TALLY_BYTES)
    this.groups.writeInt32LE(summary.count, group * TALLY_BYTES + DIGEST_BYTES)
  }
}

function addTallies(summary: Summary, tallies: Buffer, from: number, to: number): void {
  for (let at = from * TALLY_BYTES; at < to * TALLY_BYTES; at += TALLY_BYTES) {
    const count = tallies.readInt32LE(at + DIGEST_BYTES)
    if (count === 0) continue
    summary.count += count
    for (let i = 0; i < DIGEST_BYTES; i++) summary.fingerprint[i]! ^= tallies[at + i]!
  }
}

function emptySummary(): Summary {
  return { count: 0, fingerprint: new Uint8Array(DIGEST_BYTES) }
}

function tallyAt(tallies: Buffer, index: number): Buffer {
  return tallies.subarray(index * TALLY_BYTES, (index + 1) * TALLY_BYTES)
}

function bucketOf(key: Key): number {
  return Number.parseInt(key.slice(0, BUCKET_DIGITS), 16)
}

function prefixOf(bucket: number): string {
  return bucket.toString(16).padStart(BUCKET_DIGITS, '0')
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
}
