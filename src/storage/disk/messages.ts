import type { Head, Key, KeyRange, Label, Labelled, Listed, StoreOptions, Summary, Total } from '../engine.ts'

/** A body kept as a file. Numbers only rise, so a replaced body never shares a name with its successor. */
export interface BodyFile {
  key: Key
  number: number
}

/** Where the index says that a body is: the bytes themselves, or the number and length of its file. */
export type Body = Uint8Array | { number: number; lengthBytes: number }

export interface Indexed extends Head {
  body: Body
}

export interface LabelledHead extends Head {
  labels: Label[]
}

/**
 * A piece of an entry that a rebuild could not copy whole, such as a body file whose row is lost, or a row whose key
 * is. It waits in the `strays` table until `Identify` has looked at it.
 */
export interface Stray {
  id: number
  key?: Key | undefined
  state?: Uint8Array | undefined
  accounts?: string | undefined
  /** The labels that were found for it, in order. They are looked for only if it has a key and no state. */
  labels: Label[]
  body: Body
}

/**
 * The body files that belong to puts still under way, which a rebuild must leave alone: the unsettled ones, and all
 * from `nextNumber` on.
 */
export interface FilesInUse {
  unsettled: number[]
  nextNumber: number
}

export interface Rebuilt {
  /** What was wrong with the old index. */
  reason: string
  /** How many entries it had, if that is known. */
  entriesBefore: number | undefined
  /** `entriesBefore` came from an old index that was up to date. */
  countIsExact: boolean
  /** The new index may lack some entries, or parts of some. */
  entriesLost: boolean
  /** The node's own values could not all be read, and had no copy. */
  valuesLost: boolean
}

/** What the worker is started with. */
export interface Setup {
  dataDir: string
  storeDir: string
  /** The prefixes of the names of the values that need no copy outside the index. */
  uncopiedValues: string[]
}

export type Read =
  | { op: 'head'; key: Key }
  | { op: 'get'; key: Key }
  | { op: 'list'; range: KeyRange; limit: number }
  | { op: 'find'; prefix: Label; after: Labelled; limit: number }
  | { op: 'summarize'; range: KeyRange }
  | { op: 'totals'; prefix: string; limit: number }
  | { op: 'getMeta'; name: string }
  | { op: 'unused'; files: BodyFile[] }
  | { op: 'strays' }
  | { op: 'check' }

export type Write =
  | ({ op: 'put'; key: Key; body: Body } & LabelledHead & StoreOptions)
  | ({ op: 'insert'; key: Key; body: Body } & LabelledHead & StoreOptions)
  | ({ op: 'update'; key: Key } & LabelledHead & StoreOptions)
  | { op: 'delete'; key: Key }
  | { op: 'setMeta'; name: string; value: Uint8Array }
  | { op: 'shredMeta'; name: string }
  | { op: 'checkRoom' }
  | { op: 'adopt'; id: number; entry: ({ key: Key; body: Body } & LabelledHead) | undefined }

export type Call = Read | Write | { op: 'rebuild'; inUse: FilesInUse }

export interface Results {
  head: Head | undefined
  get: Indexed | undefined
  list: Listed[]
  find: Labelled[]
  summarize: Summary
  totals: Total[]
  getMeta: Uint8Array | undefined
  /** Those of the files that no entry uses. */
  unused: BodyFile[]
  /** The number of the file that the entry no longer uses, if it had one. */
  put: number | undefined
  delete: number | undefined
  insert: boolean
  update: undefined
  setMeta: undefined
  shredMeta: undefined
  /** Fails as a put would on a full disk. */
  checkRoom: undefined
  /** The next batch of strays that have yet to be identified. */
  strays: Stray[]
  /** Removes a stray, and stores the entry that it turned out to be, unless the index has that entry already. */
  adopt: undefined
  check: undefined
  rebuild: Rebuilt
}

/** What the main thread knows about files. It rides along with the next commit, and so costs no flush of its own. */
export interface FileNews {
  /** Each file with a lower number has been indexed or removed. */
  settledBelow: number
  /** Discarded files that are now gone. */
  removed: number[]
}

export interface Batch extends FileNews {
  /** The calls are numbered from here. */
  firstId: number
  calls: Call[]
}

export type Request = Batch | 'close'

/** Errors lose their class between threads. */
export interface Failure {
  /** `suspended` means that the call had no effect, and should be made again after a rebuild. */
  cause: 'full' | 'locked' | 'damaged' | 'suspended' | 'other'
  message: string
}

export type Outcome = { id: number; value: unknown } | { id: number; failure: Failure }

export interface Totals {
  storedBytes: number
  entryCount: number
  /** False from when the disk fills until it has room again. */
  hasReserve: boolean
  /** A call has failed on damage, and no rebuild has succeeded since. */
  unrepaired: boolean
}

export interface Reply extends Totals {
  outcomes: Outcome[]
}

/** What the last run left for this one to tidy. */
export interface FileLedger {
  settledBelow: number
  nextNumber: number
  /** Files that lost their entry, and may still exist. */
  discarded: BodyFile[]
}

/** The worker's first message. */
export type Greeting = { totals: Totals; ledger: FileLedger; rebuilt: Rebuilt | undefined } | { failure: Failure }

const WRITES = new Set<Call['op']>(['put', 'insert', 'update', 'delete', 'setMeta', 'shredMeta', 'checkRoom', 'adopt'])

export function isWrite(call: Call): call is Write {
  return WRITES.has(call.op)
}

/** The bytes that a call carries to the worker, leaving out keys and digests. */
export function payloadBytes(call: Call): number {
  if ('body' in call) return headBytes(call) + (call.body instanceof Uint8Array ? call.body.length : 0)
  if (call.op === 'update') return headBytes(call)
  return call.op === 'setMeta' ? call.value.length : 0
}

function headBytes({ state, labels }: LabelledHead): number {
  return labels.reduce((sum, label) => sum + label.length, state.length)
}
