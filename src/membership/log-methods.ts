// The two calls by which nodes exchange the access log, and the digests that tell them where their copies differ.

import { concat } from 'uint8arrays/concat'
import { RING, type AccessLog } from '../access/log/access-log.ts'
import { MAX_STATEMENT_BYTES } from '../access/log/limits.ts'
import type { Statement } from '../access/log/statement.ts'
import { ReadLogReply, ReadLogRequest, WriteLogReply, WriteLogRequest } from '../access/pb/authority.ts'
import { KiB } from '../limits.ts'
import { wireAddress } from '../net/method-codes.ts'
import type { Method } from '../net/rpc.ts'
import { sha256 } from '../ring/hash.ts'

/** One message has this much, or a single statement that is larger. Each statement costs its reader a signature check. */
const PAGE_BYTES = 256 * KiB
const MAX_PAGE_BYTES = MAX_STATEMENT_BYTES + 16 * KiB
const BUCKETS = 256
const BUCKET_DIGEST_BYTES = 8
/** Clients ask again every second about the spaces that they are writing, and mostly nothing has changed. */
const REMEMBERED_SELECTIONS = 1024

export const READ_LOG: Method<ReadLogRequest, ReadLogReply> = {
  ...wireAddress('chord', 'readLog'),
  role: 'guest',
  request: ReadLogRequest,
  reply: ReadLogReply,
  maxRequestBytes: 4 * KiB,
  maxReplyBytes: MAX_PAGE_BYTES,
}

export const WRITE_LOG: Method<WriteLogRequest, WriteLogReply> = {
  ...wireAddress('chord', 'writeLog'),
  role: 'guest',
  request: WriteLogRequest,
  reply: WriteLogReply,
  maxRequestBytes: MAX_PAGE_BYTES,
  maxReplyBytes: 16 * KiB,
}

/** How many statements, from this one on, go into one message or one page on disk. */
export function pageLength(statements: readonly Statement[], from: number): number {
  let [end, bytes] = [from, 0]
  while (end < statements.length && ((bytes += statements[end]!.bytes.length) <= PAGE_BYTES || end === from)) end++
  return end - from
}

export function* pagesOf(statements: readonly Statement[]): Generator<Statement[]> {
  for (let from = 0; from < statements.length;) yield statements.slice(from, (from += pageLength(statements, from)))
}

/** The statements that stand about some topics. */
export class Selection {
  readonly digest: Uint8Array
  private bucketDigests: Uint8Array | undefined
  private readonly ids: string[]

  constructor(readonly statements: Statement[]) {
    this.ids = statements.map(({ id }) => id).sort()
    this.digest = sha256(this.ids.join(''))
  }

  get buckets(): Uint8Array {
    if (this.bucketDigests === undefined) {
      const ids = Map.groupBy(this.ids, bucketOf)
      const digestOf = (bucket: number): Uint8Array =>
        sha256(ids.get(bucket)?.join('') ?? '').subarray(0, BUCKET_DIGEST_BYTES)
      this.bucketDigests = concat(Array.from({ length: BUCKETS }, (_, bucket) => digestOf(bucket)))
    }
    return this.bucketDigests
  }

  /** The statements in the buckets whose digests are not these. */
  differingFrom(theirs: Uint8Array): Statement[] {
    const differing = new Set<number>()
    for (const [at, byte] of this.buckets.entries())
      if (byte !== theirs[at]) differing.add(Math.floor(at / BUCKET_DIGEST_BYTES))
    return this.statements.filter(({ id }) => differing.has(bucketOf(id)))
  }
}

function bucketOf(id: string): number {
  return Number.parseInt(id.slice(0, 2), 16)
}

/** Remembers selections until the log changes. */
export class Selections {
  private readonly remembered = new Map<string, Selection>()
  private version = -1

  constructor(private readonly log: AccessLog) {}

  of(topics: string[]): Selection {
    return this.remember(topics.join(), () => this.log.select(topics))
  }

  /** Enough for a host to see that it is off the roster. It does not say who has joined since. */
  forOutsiders(): Selection {
    return this.remember('outsiders', () => this.log.select([RING]).filter(({ kind }) => kind !== 'admission'))
  }

  private remember(name: string, select: () => Statement[]): Selection {
    if (this.version !== this.log.version || this.remembered.size >= REMEMBERED_SELECTIONS) this.remembered.clear()
    this.version = this.log.version
    if (!this.remembered.has(name)) this.remembered.set(name, new Selection(select()))
    return this.remembered.get(name)!
  }
}
