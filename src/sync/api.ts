import type {
  EntryOrigin,
  Receipt,
  ReusedRange,
  VolumeChange,
  VolumeCheck,
  VolumeEntry,
  VolumeInfo,
  VolumeOutcome,
  WantedPath,
} from '../index.ts'
import type { Clock } from '../time/clock.ts'

/** What `lstat` says of an entry. The time of change shows an edit that has put the other time back. */
export interface Stamp {
  size: number
  mode: number
  mtimeMs: number
  ctimeMs: number
}

export interface DiskEntry extends Stamp {
  type: 'file' | 'folder' | 'symlink' | 'named pipe' | 'socket' | 'device'
  /** Which file system it is on. */
  device: number
}

/**
 * A disk. Paths are absolute, with `/` between names, and a link at the end of one is not followed. A failure has the
 * `code` that Node would give it, and its reason as its message. Nothing survives a power cut until it is flushed.
 */
export interface FileSystem {
  stat(path: string): DiskEntry | undefined
  /** Tells a folder from others that have been at its path. */
  identityOf(path: string): string
  /** Tells a folder from every other, wherever it is moved on its file system. Some file systems cannot. */
  lastingIdentityOf?(path: string): string | undefined
  /** The names in a folder. One that is not UTF-8 comes as its bytes. */
  list(path: string): (string | Uint8Array)[]
  readLink(path: string): string | Uint8Array
  /** A file's content, from the byte at `start` on. */
  read(path: string, start?: number): Iterable<Uint8Array>
  /** Opens a file. A new one gets `mode`, by default 0o600, less the umask. `create` fails if there is one already. */
  open(path: string, how: 'create' | 'append', mode?: number): OpenFile
  makeFolder(path: string, mode: number): void
  makeLink(path: string, target: string): void
  rename(from: string, to: string): void
  removeFile(path: string): void
  removeFolder(path: string): void
  setMode(path: string, mode: number): void
  setTime(path: string, mtimeMs: number): void
  /** Makes durable each file's content, mode and time, and each folder's names and links. A file's name is its folder's. */
  flush(paths: string[]): Promise<void>
  /** Throws if a name would mean something else on this system. */
  checkName?(name: string): void
  /**
   * Tells of changes to the entries of a folder, until the function that it returns is called. It throws if the system
   * has no more watches. `onChange` gets no name if events may have been dropped, here or in any other folder.
   */
  watch(path: string, onChange: (name: string | undefined) => void): () => void
  /** One watch covers the folders below too, and its names are paths. */
  readonly watchesDeeply?: boolean
  /** The folders under this one on which something is mounted, as far as the system tells. No watch reports a mount. */
  mountsUnder?(path: string): Set<string>
  /** The files under a folder that some program has open for writing, as far as the system tells. */
  openForWriting?(path: string): Set<string>
}

export interface OpenFile {
  write(bytes: Uint8Array): void
  close(): void
}

export interface ListingQuery {
  /** The checkpoint that each entry's `newer` refers to. */
  since?: string | undefined
  /** Checkpoints to look for in the volume. */
  expected: string[]
  /**
   * Is given the paths that have changed since then, if they can be told. It returns those to list, as `walk` takes
   * them, or nothing for all. Only a volume in this process can use it.
   */
  choose?: ((changed: string[] | undefined) => string[] | undefined) | undefined
}

export type ListedEntry = VolumeEntry & EntryOrigin

/** What is known of the state that was listed. */
export interface ListedState {
  /** Taken before the listing, so the listing shows all that it includes. */
  checkpoint: string
  stale: boolean
  /** For each expected checkpoint, whether the volume includes it. */
  included: boolean[]
  /** Says which rows are lost, if the listing lacks any. */
  damage?: string | undefined
}

/** The entries or outcomes that follow come from no later state than this. */
export interface CheckpointReached {
  type: 'checkpoint'
  checkpoint: string
}

/** `lost` and `unavailable` are the ring's doing. */
export type FailureKind = 'lost' | 'unavailable' | 'other'

/**
 * Each path's entry, then any content, and then `end`. One that has gone has only its `end`. The content of a path that
 * was asked for with a `base` may have ranges of that in place of bytes.
 */
export type ReadItem =
  | VolumeEntry
  | Uint8Array
  | ReusedRange
  | { type: 'end'; path: string; failure?: string; kind?: FailureKind }

type FileChange = Extract<VolumeChange, { type: 'file' }>

/** A file's content follows its header. `discard` after that content says that it is not to be kept, and why. */
export type WriteHeader =
  | Omit<FileChange, 'content'>
  | Exclude<VolumeChange, FileChange>
  | { type: 'discard'; reason: string }

export type WriteOutcome =
  | Exclude<VolumeOutcome, { status: 'refused' }>
  | { path: string; status: 'refused'; reason: string }

/** What a check has found amiss. */
export type CheckFindings = Pick<VolumeCheck, 'missing' | 'unavailable' | 'lostRanges'>

export type Source<Item> = Iterable<Item> | AsyncIterable<Item>
export type Sink<Item> = (item: Item) => void | Promise<void>

/** A volume, in this process or behind the control API. Each call waits for its sink, so a slow disk slows the ring's side. */
export interface SyncVolume {
  readonly info: Pick<VolumeInfo, 'id' | 'createdAtMs' | 'public' | 'writable'>
  list(query: ListingQuery, onEntry: Sink<ListedEntry>): Promise<ListedState>
  read(paths: Source<WantedPath>, onItem: Sink<ReadItem | CheckpointReached>): Promise<void>
  /** Gives one outcome for each change, in order, and the worst receipt if anything was committed. */
  write(
    parts: Source<WriteHeader | Uint8Array>,
    onItem: Sink<WriteOutcome | CheckpointReached>,
  ): Promise<Receipt | null>
  /** Verifies every block that the volume needs. */
  check(): Promise<CheckFindings>
  acceptLoss(): Promise<void>
}

/** The first two count entries, and the last two bytes. Verifying has no count. */
export type Stage = 'scanning' | 'comparing' | 'verifying' | 'pushing' | 'pulling'

export type Progress = (reading: { done: number; total?: number }) => void

/** All that a push or pull touches. */
export interface SyncParts {
  fs: FileSystem
  volume: SyncVolume
  clock: Clock
  /** The node's data folder. Folders' states are kept in it, and it is never pushed. */
  dataDir: string
  /** An id for each loss that the ring has had. A push verifies the volume when these have changed. */
  losses: string[]
  signal: AbortSignal
  /** Hears each warning and failure as it arises. */
  onNote?: ((message: string) => void) | undefined
  /** Runs one stage of the work, and may show how far it is. */
  during?: <Result>(stage: Stage, work: (progress: Progress) => Promise<Result>) => Promise<Result>
}
