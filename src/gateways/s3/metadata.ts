import { createHash } from 'node:crypto'
import type { Metadata, VolumeObject } from '../../index.ts'
import { CONTENT_HEADERS, headersIn } from '../../web/media-type.ts'
import { S3 } from '../limits.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS, headerOf, type Algorithm } from './checksums.ts'
import { S3Error } from './errors.ts'

// An object's metadata has its headers under their own names, and `etag` without its quotes.

const USER_PREFIX = 'x-amz-meta-'
export const CHECKSUM_TYPE = 'x-amz-checksum-type'

/** Whether a header is one that the writer chooses, and that is stored with the object. */
export function isDescription(name: string): boolean {
  return name.startsWith(USER_PREFIX) || CONTENT_HEADERS.includes(name)
}

export function descriptionIn({ headers }: S3Call): Metadata {
  const { 'content-encoding': encodings = '', ...metadata } = Object.fromEntries(
    [...headers].filter(([name]) => isDescription(name)),
  )
  const own = Object.entries(metadata).filter(([name]) => name.startsWith(USER_PREFIX))
  if (
    own.reduce((bytes, [name, value]) => bytes + name.length - USER_PREFIX.length + value.length, 0) >
    S3.userMetadataBytes
  )
    throw new S3Error('MetadataTooLarge', `User metadata may have ${S3.userMetadataBytes} bytes.`)
  const encoding = encodings
    .split(',')
    .filter((name) => name.trim().toLowerCase() !== 'aws-chunked')
    .join(',')
    .trim()
  return {
    'content-type': 'binary/octet-stream',
    ...metadata,
    ...(encoding !== '' && { 'content-encoding': encoding }),
  }
}

export function checksumsIn(metadata: Metadata): Metadata {
  return headersIn(metadata, (name) => name.startsWith('x-amz-checksum-'))
}

export function algorithmIn(metadata: Metadata): Algorithm | undefined {
  return ALGORITHMS.find((algorithm) => headerOf(algorithm) in metadata)
}

/** An object's checksum with its type. Only an upload in parts records a type. */
export function typedChecksumsIn(metadata: Metadata): Metadata {
  return algorithmIn(metadata) === undefined ? {} : { [CHECKSUM_TYPE]: 'FULL_OBJECT', ...checksumsIn(metadata) }
}

/**
 * An object's ETag. A file that did not come over S3 has no recorded MD5, and a client that took its ETag for one would
 * report damage. So it gets the form of a multipart upload's ETag, which clients know is not an MD5.
 */
export function etagOf({ metadata: { etag = '' }, version }: VolumeObject): string {
  return /^[\da-f]{32}(-\d+)?$/.test(etag) ? etag : `${createHash('md5').update(version).digest('hex')}-1`
}

export function isoTime(atMs: number): string {
  return new Date(Math.floor(atMs / 1000) * 1000).toISOString()
}
