import type { Receipt } from '../dhash/write.ts'

/** Turns an application's values into bytes and back. */
export interface ValueCodec<T> {
  encode(value: T): Uint8Array | string
  decode(bytes: Uint8Array): T
}

export interface CodecOptions<T> {
  /** `'json'` for JSON values and `'text'` for strings. With none, values come out as bytes. */
  codec?: ValueCodec<T> | 'json' | 'text'
  signal?: AbortSignal
}

export interface RecordReadOptions<T> extends CodecOptions<T> {
  /** How many hosts must answer, from 1 to `n`. By default 2 are asked, and one that has the record will do if it must. */
  r?: number
}

export interface RecordWriteOptions<T> extends CodecOptions<T> {
  /** What the writer read. The write replaces just those versions. With none, it replaces what is readable now. */
  context?: string
  /** The value reads as deleted after this long. */
  ttlMs?: number
  /** How many hosts must flush the write, from 1 to `n`. The default is 2. */
  w?: number
}

export interface RecordListOptions<T> extends CodecOptions<T> {
  prefix?: string
}

export interface RecordVersion<T> {
  value: T
  /** By its writer's clock. */
  writtenAtMs: number
  expiresAtMs?: number
}

export interface RecordState<T = Uint8Array> {
  /** The value of the first version. Every reader picks the same one. */
  value: T
  /** Every concurrent version, the latest by its writer's clock first. */
  versions: RecordVersion<T>[]
  /** Give it to a write, to replace these versions. */
  context: string
}

export interface RecordReceipt extends Receipt {
  /** Covers this write and what it replaced, so the next write needs no read. */
  context: string
}

type Input<T> = T extends Uint8Array ? Uint8Array | string : T

/** Names whose values change. Writes that did not see each other are all kept, until one that saw them replaces them. */
export interface Records {
  /** `undefined` if the key is absent, deleted or expired. */
  get<T = Uint8Array>(key: string, options?: RecordReadOptions<T>): Promise<RecordState<T> | undefined>
  put(key: string, value: Uint8Array | string, options?: RecordWriteOptions<never>): Promise<RecordReceipt>
  put<T>(
    key: string,
    value: T,
    options: RecordWriteOptions<T> & Required<Pick<CodecOptions<T>, 'codec'>>,
  ): Promise<RecordReceipt>
  /** Reads, gives `merge` every concurrent value (none for a new key), and writes its result in their place. */
  update<T = Uint8Array>(
    key: string,
    merge: (values: T[]) => Input<T> | Promise<Input<T>>,
    options?: Omit<RecordWriteOptions<T>, 'context'> & RecordReadOptions<T>,
  ): Promise<RecordReceipt>
  delete(key: string, options?: Omit<RecordWriteOptions<never>, 'codec' | 'ttlMs'>): Promise<RecordReceipt>
  /** The present state, and then each change. It may skip states, and always comes to the newest. */
  watch<T = Uint8Array>(key: string, options?: CodecOptions<T>): AsyncIterable<RecordState<T> | undefined>
  /**
   * Every key with a value, in byte order, or in no useful order in a private space. If some could be on hosts that did
   * not answer, it gives those that it found and then fails as unavailable.
   */
  list<T = Uint8Array>(options?: RecordListOptions<T>): AsyncIterable<RecordState<T> & { key: string }>
  /** A key that no other call, here or elsewhere, will give. Keys with one prefix sort by when they were made. */
  uniqueKey(prefix?: string): string
}
