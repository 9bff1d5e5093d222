import type { CallOptions, Receipt } from '../blocks/api.ts'
import type { FileContent } from '../files/api.ts'

/** Up to 4,000 bytes of names and values, which mean nothing to the volume. */
export type Metadata = Record<string, string>

export interface MetadataOptions extends CallOptions {
  /** A function is called once the content has been read, so that it can give a checksum. If it throws, nothing is written. */
  metadata?: Metadata | (() => Metadata) | undefined
}

/** One version of an object. Later writes to its key do not change what it reads. */
export interface VolumeObject {
  type: 'object'
  key: string
  size: number
  mtimeMs: number
  /** The same as `VolumeEntry.version`. */
  version: string
  metadata: Metadata
  /** `end` is the last byte to read. */
  read(
    range?: CallOptions & { start?: number | undefined; end?: number | undefined },
  ): AsyncIterable<Uint8Array<ArrayBuffer>>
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

/**
 * A volume as a flat map from keys to bytes. A file's key is its path, but a key can be any text without a NUL, and `a`
 * can be beside `a/b`. A link reads as its target. An empty folder is an empty object whose key ends in `/`.
 */
export interface Objects {
  get(key: string, options?: CallOptions): Promise<VolumeObject | undefined>
  /** Concurrent calls share a commit. */
  put(key: string, content: FileContent, options?: MetadataOptions): Promise<VolumeObject & Receipt>
  /**
   * Copies without transferring any content. The copy has the source's metadata, or else what `metadata` returns. That
   * function runs inside the commit, and if it throws, nothing is written. A missing source fails with `ENOENT`.
   */
  copy(
    from: string,
    to: string,
    options?: CallOptions & { metadata?: ((source: VolumeObject) => Metadata) | undefined },
  ): Promise<VolumeObject & Receipt>
  /** Removes the objects in one commit, with any folders that this leaves empty. Missing keys are ignored. */
  remove(keys: string[], options?: CallOptions): Promise<Receipt>
  /**
   * Lists the objects as of one moment, in the order of their keys' UTF-8 bytes. Rows are fetched as you iterate, so
   * stopping early costs less.
   */
  list(options?: ObjectListOptions): AsyncIterable<VolumeObject | { type: 'prefix'; key: string }>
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
  begin(key: string, options?: CallOptions & { metadata?: Metadata | undefined }): Promise<Upload>
  get(id: string, options?: CallOptions): Promise<Upload>
  /** The first to expire comes first. */
  list(options?: CallOptions): Promise<Upload[]>
  /** Stores a part, in place of any earlier part with the same number. Numbers go from 1 to 10,000. */
  putPart(id: string, number: number, content: FileContent, options?: MetadataOptions): Promise<UploadPart>
  /** In order of number. */
  parts(id: string, options?: CallOptions): Promise<UploadPart[]>
  /**
   * Joins parts, as `parts` returned them, into the object, without reading their content. The object's metadata is by
   * default what was given to `begin`.
   */
  complete(id: string, parts: UploadPart[], options?: MetadataOptions): Promise<VolumeObject & Receipt>
  abort(id: string, options?: CallOptions): Promise<Receipt>
}
