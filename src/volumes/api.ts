import type { CallOptions, Receipt } from '../blocks/api.ts'
import type { FileContent } from '../files/api.ts'
import type { ListOptions } from '../pins/api.ts'
import type { Metadata, Objects, Uploads } from './objects-api.ts'

/** What is at a path. */
export interface VolumeEntry {
  /** From the volume's root, with `/` between names. */
  path: string
  type: 'file' | 'folder' | 'symlink'
  /** A file's length in bytes. It is 0 for anything else. */
  size: number
  /** The permission bits. */
  mode: number
  mtimeMs: number
  /** Where a link leads. */
  target?: string | undefined
  /** Changes whenever the content, mode or time does. */
  version: string
  /** What its writer has said about it, if anything. It goes with a rename or a copy, and is replaced with the content. */
  metadata?: Metadata | undefined
}

/** One version of an entry. Later writes to its path do not change what it reads. */
export interface OpenEntry extends VolumeEntry {
  /** It gives nothing for a folder or link. */
  read(range?: ByteRange): AsyncIterable<Uint8Array<ArrayBuffer>>
}

/** Serves as both `Stats` and `Dirent` of `node:fs`. */
export interface VolumeStats extends VolumeEntry {
  name: string
  mtime: Date
  isFile(): boolean
  isDirectory(): boolean
  isSymbolicLink(): boolean
}

export interface EntryOptions {
  mode?: number | undefined
  /** The default is now. */
  mtimeMs?: number | undefined
}

export interface Replacing {
  /**
   * The version that the caller has seen at the path, or `null` for none. A file or link of another version is not
   * lost: a write, rename or copy keeps it as a conflict copy, and `rm`, `chmod` and `utimes` leave it as it is.
   */
  replaces?: string | null | undefined
}

export interface WriteFileOptions extends CallOptions, EntryOptions, Replacing {
  /** `wx` fails if this node sees something at the path. It does not shut out a concurrent writer on another. */
  flag?: 'w' | 'wx' | undefined
  encoding?: 'utf8' | 'utf-8' | undefined
  /** Makes the folders above it, if they are missing. */
  recursive?: boolean | undefined
  metadata?: Metadata | undefined
  /** Hears the version that was written, which a later `stat` might no longer find. */
  onVersion?: ((version: string) => void) | undefined
}

/** `end` is the last byte to read, as in `node:fs`. */
export interface ByteRange extends CallOptions {
  start?: number | undefined
  end?: number | undefined
}

/** One step of `writeMany`. Folders above the path are implied. Removing a folder leaves whatever is still in it. */
export type VolumeChange = EntryOptions & {
  path: string
  /**
   * The version that the caller has seen at the path, or `null` for none. If another is there, that one stays: a file
   * or link becomes a conflict copy beside it, and a removal does nothing.
   */
  replaces?: string | null | undefined
} & (
    | { type: 'file'; content: FileContent }
    | { type: 'symlink'; target: string }
    | { type: 'folder' }
    | { type: 'remove' }
    | { type: 'removeFolder' }
  )

/** What became of one change. `kept` is a removal that met another version. */
export type VolumeOutcome = { path: string } & (
  | { status: 'written'; version: string }
  | { status: 'conflict'; copy: string }
  | { status: 'removed' | 'kept' }
  | { status: 'refused'; error: Error }
)

/** `content` is empty for a folder or link. It throws if the file cannot be read. */
export type VolumeReading =
  | {
      path: string
      entry: VolumeEntry
      content: AsyncIterable<Uint8Array<ArrayBuffer>> | Iterable<Uint8Array<ArrayBuffer>>
    }
  | { path: string; entry: undefined }

/** `rename` says that the path has come or gone, as in `node:fs`. */
export interface VolumeEvent {
  eventType: 'rename' | 'change'
  /** Relative to the watched folder. */
  filename: string
}

export interface VolumeSnapshot {
  id: string
  /** By its writer's clock. */
  atMs: number
  /** How many files, links and folders it has rows for. */
  entries: number
}

/** Each is the size of one copy, with equal files counted once. */
export interface VolumeUsage {
  /** The files that it has now. */
  liveBytes: number
  /** The files that only its snapshots have. */
  historyBytes: number
}

/** What a check of a volume has found. */
export interface VolumeCheck {
  /** How many files it checked. */
  files: number
  /** The files whose content the ring has lost, in whole or in part. */
  missing: string[]
  /** The files that could not be checked, because hosts did not answer. */
  unavailable: string[]
  /** Where the ring has lost the entries themselves: those whose paths sort from `from` to `to`. */
  lostRanges: { from: string; to: string }[]
  /** The fewest verified copies that any block has. */
  minCopies: number
}

/** What a volume's handle accepts while hosts are out of reach. */
export interface VolumeAccess {
  /** If too few hosts answer to prove that a state is the newest, read the last one in reach, and do not fail. */
  allowStale?: boolean | undefined
  /** How many hosts must flush each write, from 1 to `n`. The default is 2. */
  w?: number | undefined
}

export interface VolumeInfo {
  /** That of its space. */
  readonly id: string
  /** Its name in the user's list. One opened by token alone has none. */
  readonly name?: string | undefined
  readonly public: boolean
  readonly writable: boolean
  /** The user made it under this name, so removing it frees it. */
  readonly own: boolean
  /** How long a snapshot is kept once a later one has replaced it. */
  readonly keepMs: number
  /** Tells it from an earlier volume of the same name, which had the same id. */
  readonly createdAtMs: number
}

/**
 * A tree of files that several writers can change. Calls are named as in `node:fs/promises`, and their errors have its
 * `code`, `syscall` and `path`. Paths are relative to the root. Links are never followed.
 */
export interface Volume extends VolumeInfo {
  readonly objects: Objects
  readonly uploads: Uploads

  readFile(path: string, options: 'utf8' | 'utf-8' | (ByteRange & { encoding: 'utf8' | 'utf-8' })): Promise<string>
  readFile(path: string, options?: ByteRange): Promise<Uint8Array<ArrayBuffer>>
  writeFile(path: string, content: FileContent, options?: WriteFileOptions | 'utf8' | 'utf-8'): Promise<Receipt>
  createReadStream(path: string, options?: ByteRange): ReadableStream<Uint8Array<ArrayBuffer>>
  /** The file appears, whole, when the stream has closed. An aborted stream changes nothing. */
  createWriteStream(path: string, options?: WriteFileOptions): WritableStream<Uint8Array | string>
  readdir(
    path: string,
    options: CallOptions & { withFileTypes: true; recursive?: boolean | undefined },
  ): Promise<VolumeStats[]>
  readdir(
    path?: string,
    options?: CallOptions & { withFileTypes?: false | undefined; recursive?: boolean | undefined },
  ): Promise<string[]>
  stat(path: string, options?: CallOptions): Promise<VolumeStats>
  /** With `version`, it opens that one, if the path has it now or had it in one of the last 1,000 snapshots. */
  open(path: string, options?: CallOptions & { version?: string | undefined }): Promise<OpenEntry>
  /** Moves no bytes. It replaces a file with a file, and fails on anything else that is in the way. */
  cp(
    from: string,
    to: string,
    options?: CallOptions & Replacing & { recursive?: boolean | undefined },
  ): Promise<Receipt>
  /** `change` runs inside the commit. */
  updateMetadata(path: string, change: (metadata: Metadata) => Metadata, options?: CallOptions): Promise<Receipt>
  mkdir(path: string, options?: CallOptions & EntryOptions & { recursive?: boolean | undefined }): Promise<Receipt>
  rename(from: string, to: string, options?: CallOptions & Replacing): Promise<Receipt>
  rm(
    path: string,
    options?: CallOptions & Replacing & { recursive?: boolean | undefined; force?: boolean | undefined },
  ): Promise<Receipt>
  rmdir(path: string, options?: CallOptions): Promise<Receipt>
  symlink(target: string, path: string, options?: CallOptions): Promise<Receipt>
  readlink(path: string, options?: CallOptions): Promise<string>
  chmod(path: string, mode: number, options?: CallOptions & Replacing): Promise<Receipt>
  /** A number is in seconds. The time of access is not kept. */
  utimes(path: string, atime: Date | number, mtime: Date | number, options?: CallOptions & Replacing): Promise<Receipt>
  /** Changes to a file, or to what is in a folder, from when the loop begins. `onReady` hears when that is. */
  watch(
    path?: string,
    options?: CallOptions & { recursive?: boolean | undefined; onReady?: (() => void) | undefined },
  ): AsyncIterable<VolumeEvent>

  /**
   * Everything under a folder at one moment, each folder before what is in it. `recursive: false` stays out of
   * subfolders. With a checkpoint as `since`, each entry says whether a commit that the checkpoint lacks wrote it.
   * If the ring has lost some rows, it gives the rest and then fails with `ELOST`.
   */
  walk(
    path?: string,
    options?: CallOptions & { recursive?: boolean | undefined; since?: string | undefined },
  ): AsyncIterable<VolumeEntry & { newer?: boolean | undefined }>
  /** Reads many paths at one moment, in the order given, and fetches ahead. */
  readMany(paths: Iterable<string> | AsyncIterable<string>, options?: CallOptions): AsyncIterable<VolumeReading>
  /**
   * Makes many changes in few commits, and gives each one's outcome, in order, once it is committed. Content that is a
   * stream is read to its end before the next change is taken.
   */
  writeMany(
    changes: Iterable<VolumeChange> | AsyncIterable<VolumeChange>,
    options?: CallOptions & { onReceipt?: ((receipt: Receipt) => void) | undefined },
  ): AsyncIterable<VolumeOutcome>

  /** The snapshots that are kept, newest first. Each commit makes one. */
  log(options?: CallOptions): AsyncIterable<VolumeSnapshot>
  /** Makes the volume as it was in a snapshot. That is a new change, so it can be undone in the same way. */
  restore(snapshot: string, options?: CallOptions): Promise<{ changed: number }>
  /** Moves the snapshots from before the last `keepMs`, by default all but the present, to the trash at once. */
  prune(options?: CallOptions & { keepMs?: number | undefined }): Promise<{ snapshots: number }>
  /** How much its files take, and how much more its snapshots keep. */
  usage(options?: CallOptions): Promise<VolumeUsage>

  /** Names the present state, for `includes`. It is `stale` only on a handle that allows that. */
  checkpoint(options?: CallOptions): Promise<{ checkpoint: string; stale: boolean }>
  /** False if the volume has gone back since that checkpoint, because the ring has lost changes to it. */
  includes(checkpoint: string, options?: CallOptions): Promise<boolean>
  /** Has the holders verify every block that the volume needs. Writing a missing file again mends it. */
  check(options?: CallOptions): Promise<VolumeCheck>
  /** Gives up, for good, the entries that the ring has lost, so that listings no longer fail with `ELOST`. */
  acceptLoss(options?: CallOptions): Promise<Receipt>

  /** A token with which another node of the ring can read the volume, or with `write` also change it. */
  share(options?: { write?: boolean | undefined }): string
}

/** A user's volumes. Each has keys of its own. */
export interface Volumes {
  /** Makes a volume, private unless `public` is set. If the user has it already, it opens that, and sets any `keepMs`. */
  create(
    name: string,
    options?: CallOptions & VolumeAccess & { public?: boolean | undefined; keepMs?: number | undefined },
  ): Promise<Volume>
  /** Opens one of the user's by name, or anyone's by token. With `name`, a token is added to the user's list. */
  open(nameOrToken: string, options?: CallOptions & VolumeAccess & { name?: string | undefined }): Promise<Volume>
  /** In order of name. Spaces that hold no volume are left out. */
  list(options?: ListOptions): Promise<VolumeInfo[]>
  /**
   * Frees a volume of the user's own, with its snapshots, for everyone. Anyone else's is only taken off the list.
   * With `ifEmpty`, one of the user's own that has more than folders in it fails with `ENOTEMPTY`.
   */
  remove(
    name: string,
    options?: CallOptions & { ifEmpty?: boolean | undefined; w?: number | undefined },
  ): Promise<{ freed: boolean }>
}
