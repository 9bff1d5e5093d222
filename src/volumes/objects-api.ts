import type { CallOptions, Receipt } from '../blocks/api.ts'
import type { FileContent } from '../files/api.ts'

/** Up to 4,000 bytes of names and values, which mean nothing to the volume. */
export type Metadata = Record<string, string>

export interface MetadataOptions extends CallOptions {
  /** A function is called once the content has been read, so that it can give a checksum. If it throws, nothing is written. */
  metadata?: Metadata | (() => Metadata) | undefined
}

/** Up to 10 tags, each with a name of up to 128 characters and a value of up to 256. */
export type Tags = Record<string, string>

/** `suspended`: the versions that there are stay, and each write replaces its key's version `null`. */
export type Versioning = 'enabled' | 'suspended'

/** It is given the key's current object, if there is one. It may be called several times. */
export type Condition = (current: VolumeObject | undefined) => boolean

export interface ConditionOptions extends CallOptions {
  /**
   * Makes the call a transaction, which fails with the code `ECONDITION` unless this returns true. No other conditional
   * write, through any node, can come between the check and the change.
   */
  onlyIf?: Condition | undefined
}

export interface VersionOptions extends CallOptions {
  /** Without it, the call is about the key's latest version. */
  versionId?: string | undefined
}

/** What removing an object leaves as its latest version, once versioning has been enabled. */
export interface DeleteMarker {
  type: 'marker'
  key: string
  versionId: string
  mtimeMs: number
}

export interface ObjectPart {
  size: number
  checksum?: string | undefined
}

export interface Expiry {
  atMs: number
  ruleId: string
}

/**
 * Picks the versions that pass all of its filters, and says when they go. A period of whole days runs on to the next
 * midnight, UTC.
 */
export interface LifecycleRule {
  id: string
  disabled?: boolean | undefined
  prefix?: string | undefined
  tags?: Tags | undefined
  largerThanBytes?: number | undefined
  smallerThanBytes?: number | undefined
  /** An object is removed this long after it was written. With versioning, that leaves a delete marker. */
  expireAfterMs?: number | undefined
  /** From this date on, objects are removed whatever their age. */
  expireAtMs?: number | undefined
  /** A version is deleted for good this long after it stopped being the latest. */
  expireOldAfterMs?: number | undefined
  /** How many of a key's newest old versions `expireOldAfterMs` spares. */
  keepOldVersions?: number | undefined
  /** A delete marker is removed once its key has no other version. */
  removeLoneMarkers?: boolean | undefined
  abortUploadsAfterMs?: number | undefined
  metadata?: Metadata | undefined
}

/** How many objects, old versions and unfinished uploads lifecycle rules have removed. */
export interface Expired {
  objects: number
  versions: number
  uploads: number
}

/** One version of an object. Later writes to its key do not change what it reads. */
export interface VolumeObject {
  type: 'object'
  key: string
  size: number
  /** The file's modification time. Once versioning has been enabled, it is when this version was made. */
  mtimeMs: number
  /** When it last changed in the volume. A restore, or becoming current again, is a change that `mtimeMs` may not show. */
  changedAtMs: number
  /** The same as `VolumeEntry.version`. */
  version: string
  /** Names it among its key's versions. It has none if versioning has never been enabled. */
  versionId?: string
  metadata: Metadata
  /** `end` is the last byte to read. */
  read(
    range?: CallOptions & { start?: number | undefined; end?: number | undefined },
  ): AsyncIterable<Uint8Array<ArrayBuffer>>
  getTags(): Promise<Tags>
  /** In order, if it was uploaded in parts. */
  getParts(): Promise<ObjectPart[] | undefined>
  /** When a lifecycle rule is due to remove it, if it is its key's current object. */
  getExpiry(): Promise<Expiry | undefined>
}

export interface ObjectListOptions extends CallOptions {
  prefix?: string | undefined
  /** Only keys and prefixes that come after this one are given. */
  after?: string | undefined
  /**
   * Groups keys, as in S3. All keys that match up to the first delimiter after `prefix` are listed as one `prefix`
   * item. With `/`, the keys `a/b` and `a/c` give `a/`. The rest of a group is skipped without being read.
   */
  delimiter?: string | undefined
}

export interface VersionListOptions extends ObjectListOptions {
  /** The listing begins with the versions of the key `after` that are older than this one. */
  afterVersionId?: string | undefined
}

export type ListedVersion = (VolumeObject | DeleteMarker) & { versionId: string; isLatest: boolean }

/**
 * A volume as a flat map from keys to bytes. A file's key is its path, but a key can be any text without a NUL, and `a`
 * can be beside `a/b`. A link reads as its target. An empty folder is an empty object whose key ends in `/`.
 */
export interface Objects {
  get(key: string, options?: CallOptions): Promise<VolumeObject | undefined>
  getVersion(key: string, options?: VersionOptions): Promise<VolumeObject | DeleteMarker | undefined>
  /** Concurrent calls share a commit. */
  put(
    key: string,
    content: FileContent,
    options?: MetadataOptions & ConditionOptions & { tags?: Tags | undefined },
  ): Promise<VolumeObject & Receipt>
  /**
   * Copies without transferring any content. The copy has the source's metadata, or else what `metadata` returns. That
   * function runs inside the commit, and if it throws, nothing is written. A missing source fails with `ENOENT`.
   * `versionId` is the source's, and `onlyIf` is about the target. Without `tags`, the copy has the source's.
   */
  copy(
    from: string,
    to: string,
    options?: VersionOptions &
      ConditionOptions & { metadata?: ((source: VolumeObject) => Metadata) | undefined; tags?: Tags | undefined },
  ): Promise<VolumeObject & Receipt>
  /**
   * Removes the objects in one commit, with any folders that this leaves empty. Missing keys are ignored. With
   * versioning, each key gets a delete marker, all of the same `versionId`. `onlyIf` has to hold for every key.
   */
  remove(keys: string[], options?: ConditionOptions): Promise<Receipt & { versionId?: string }>
  /** Deletes a version or a delete marker for good, in a transaction. If it was the latest, the one before it now is. */
  removeVersion(
    key: string,
    versionId: string,
    options?: ConditionOptions,
  ): Promise<Receipt & { removed: 'object' | 'marker' | undefined }>
  /** Replaces all the tags of a version, in a transaction. It fails with `ENOENT` if there is no such version. */
  setTags(key: string, tags: Tags, options?: VersionOptions): Promise<Receipt & { versionId?: string }>
  /**
   * Lists the objects as of one moment, in the order of their keys' UTF-8 bytes. Rows are fetched as you iterate, so
   * stopping early costs less.
   */
  list(options?: ObjectListOptions): AsyncIterable<VolumeObject | { type: 'prefix'; key: string }>
  /** Like `list`, with every version and delete marker of each key, the newest first. */
  listVersions(options?: VersionListOptions): AsyncIterable<ListedVersion | { type: 'prefix'; key: string }>
  getVersioning(options?: CallOptions): Promise<Versioning | undefined>
  /** While it is enabled, every write to the volume keeps the version that it replaces, whichever call or node makes it. */
  setVersioning(versioning: Versioning, options?: CallOptions): Promise<Receipt>
  getLifecycle(options?: CallOptions): Promise<LifecycleRule[]>
  /** Replaces all the rules. Each running node that lists the volume, and may write it, applies them every few hours. */
  setLifecycle(rules: LifecycleRule[], options?: CallOptions): Promise<Receipt>
  /** Applies the rules now. */
  applyLifecycle(options?: CallOptions): Promise<Expired>
  /** A text that is kept with the volume, and means nothing to it. It is no object, and a restore leaves it alone. */
  getSetting(name: string, options?: CallOptions): Promise<string | undefined>
  /** The text may have 2 MiB. `undefined` removes it. */
  setSetting(name: string, text: string | undefined, options?: CallOptions): Promise<Receipt>
}

export interface Upload {
  id: string
  key: string
  createdAtMs: number
  expiresAtMs: number
  metadata: Metadata
}

export interface UploadPart {
  number: number
  size: number
  mtimeMs: number
  metadata: Metadata
}

/**
 * Objects that arrive in parts, in any order and through any nodes. An upload lasts 7 days, or the volume's `keepMs` if
 * that is shorter. Unused parts are freed with the volume's other garbage. A call on an upload that has ended fails
 * with `NotFoundError`.
 */
export interface Uploads {
  begin(
    key: string,
    options?: CallOptions & { metadata?: Metadata | undefined; tags?: Tags | undefined },
  ): Promise<Upload>
  get(id: string, options?: CallOptions): Promise<Upload>
  /** The first to expire comes first. */
  list(options?: CallOptions): Promise<Upload[]>
  /** Stores a part, in place of any earlier part with the same number. Numbers go from 1 to 10,000. */
  putPart(id: string, number: number, content: FileContent, options?: MetadataOptions): Promise<UploadPart>
  /** In order of number. */
  parts(id: string, options?: CallOptions): Promise<UploadPart[]>
  /**
   * Joins parts, as `parts` returned them, into the object, without reading their content. The object's metadata is by
   * default what was given to `begin`. `checksums` has a text for each part, which `getParts` gives back.
   */
  complete(
    id: string,
    parts: UploadPart[],
    options?: MetadataOptions & ConditionOptions & { checksums?: string[] | undefined },
  ): Promise<VolumeObject & Receipt>
  abort(id: string, options?: CallOptions): Promise<Receipt>
}
