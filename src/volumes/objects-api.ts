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
  /** As an entry's. */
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
  /** Keys that have this after the prefix are given as one, up to and with it. What is under that is not read. */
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
   * Moves no bytes. `metadata` is called inside the commit, and gives the copy's in place of the source's. If it throws,
   * nothing is written. A missing source fails with `ENOENT`.
   */
  copy(
    from: string,
    to: string,
    options?: CallOptions & { metadata?: ((source: VolumeObject) => Metadata) | undefined },
  ): Promise<VolumeObject & Receipt>
  /** Removes those that are there, in one commit, and with them the folders that they leave empty. */
  remove(keys: string[], options?: CallOptions): Promise<Receipt>
  /** In the order of the keys' UTF-8 bytes, at one moment. Its cost follows how much of it is taken. */
  list(options?: ObjectListOptions): AsyncIterable<VolumeObject | { type: 'prefix'; key: string }>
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
 * Objects that arrive in parts, in any order and through any nodes. An upload lasts 7 days, or the volume's `keepMs` if that
 * is shorter, and what it leaves is freed with the volume's other garbage. One that has ended is a `NotFoundError`.
 */
export interface Uploads {
  begin(key: string, options?: CallOptions & { metadata?: Metadata | undefined }): Promise<Upload>
  get(id: string, options?: CallOptions): Promise<Upload>
  /** The first to expire comes first. */
  list(options?: CallOptions): Promise<Upload[]>
  /** It replaces any part of that number, which is from 1 to 10,000. */
  putPart(id: string, number: number, content: FileContent, options?: MetadataOptions): Promise<UploadPart>
  /** In order of number. */
  parts(id: string, options?: CallOptions): Promise<UploadPart[]>
  /** Makes the object of these results of `parts`, without reading them. Its metadata is by default the upload's. */
  complete(id: string, parts: UploadPart[], options?: MetadataOptions): Promise<VolumeObject & Receipt>
  abort(id: string, options?: CallOptions): Promise<Receipt>
}
