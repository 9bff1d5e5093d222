import { CONTENT_HEADERS } from '../../web/media-type.ts'
import { createBucket, deleteBucket, getBucketLocation, headBucket, listBuckets } from './buckets.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS } from './checksums.ts'
import { completeMultipartUpload } from './complete-multipart.ts'
import { COPY_SOURCE, copyObject } from './copy.ts'
import { notImplemented } from './errors.ts'
import { listObjects } from './list-objects.ts'
import { listMultipartUploads, listParts } from './list-uploads.ts'
import { abortMultipartUpload, createMultipartUpload, uploadPart } from './multipart.ts'
import { deleteObject, deleteObjects, getObject, getObjectTagging, putObject } from './objects.ts'

type Operation = (call: S3Call) => Promise<void>

const OVERRIDES = CONTENT_HEADERS.map((name) => `response-${name}`).join(' ')
const LISTING = 'prefix delimiter encoding-type'

/**
 * The S3 calls that are served. A row has the method and its target, the query parameter that picks the call if one
 * does, and the other parameters that it takes. The first row that fits a request is used.
 */
const OPERATIONS: [request: string, pickedBy: string, params: string, run: Operation][] = [
  ['GET service', '', 'prefix max-buckets continuation-token', listBuckets],
  ['PUT bucket', '', '', createBucket],
  ['HEAD bucket', '', '', headBucket],
  ['DELETE bucket', '', '', deleteBucket],
  ['POST bucket', 'delete', '', deleteObjects],
  ['GET bucket', 'location', '', getBucketLocation],
  ['GET bucket', 'uploads', `${LISTING} key-marker upload-id-marker max-uploads`, listMultipartUploads],
  ['GET bucket', 'list-type', `${LISTING} max-keys continuation-token start-after fetch-owner`, listObjects],
  ['GET bucket', '', `${LISTING} max-keys marker`, listObjects],
  ['POST object', 'uploads', '', createMultipartUpload],
  ['PUT object', 'uploadId', 'partNumber', uploadPart],
  ['POST object', 'uploadId', '', completeMultipartUpload],
  ['DELETE object', 'uploadId', '', abortMultipartUpload],
  ['GET object', 'uploadId', 'max-parts part-number-marker', listParts],
  ['GET object', 'tagging', '', getObjectTagging],
  ['GET object', '', OVERRIDES, getObject],
  ['HEAD object', '', OVERRIDES, getObject],
  ['PUT object', '', '', (call) => (call.header(COPY_SOURCE) === undefined ? putObject(call) : copyObject(call))],
  ['DELETE object', '', '', deleteObject],
]

/** What may follow `x-amz-`. Any other such header asks for something that would not happen. */
const KNOWN_HEADER = new RegExp(
  `^(date|content-sha256|decoded-content-length|trailer|user-agent|api-version|te|meta-.+|metadata-directive|mp-object-size` +
    `|sdk-checksum-algorithm|checksum-(mode|algorithm|type|${ALGORITHMS.join('|')})` +
    `|copy-source(-range|-if-(none-)?match|-if-(un)?modified-since)?)$`,
)

/** These are let through with the values that ask for nothing. */
const HARMLESS: Record<string, RegExp> = {
  'x-amz-acl': /^(|private|bucket-owner-full-control|public-read)$/,
  'x-amz-storage-class': /^(|STANDARD)$/,
  'x-amz-bucket-object-lock-enabled': /^false$/i,
  'x-amz-tagging': /^$/,
  'x-amz-tagging-directive': /^(COPY|REPLACE)$/,
}

/** Conditional writes are refused. Two nodes could each find that the condition holds, and both would write. */
const WRITE_CONDITIONS = ['if-match', 'if-none-match', 'if-unmodified-since']

/** Refuses a request that asks for anything more than its operation does. */
export function operationOf({ exchange: { method }, bucket, key, params, headers }: S3Call): Operation {
  const target = key !== '' ? 'object' : bucket !== '' ? 'bucket' : 'service'
  const [, pickedBy = '', known = '', run] =
    OPERATIONS.find(([request, param]) => request === `${method} ${target}` && (param === '' || params.has(param))) ??
    []
  // AWS's SDKs name the operation in x-id.
  const unknown = [...params.keys()].find((name) => !['x-id', pickedBy, ...known.split(' ')].includes(name))
  if (run === undefined || unknown !== undefined)
    throw notImplemented(`${method}${unknown ? ` ?${unknown}` : ''} on the ${target}`)

  for (const [name, value] of headers) {
    if (WRITE_CONDITIONS.includes(name) && method !== 'GET' && method !== 'HEAD')
      throw notImplemented('conditional writes')
    if (
      name.startsWith('x-amz-') &&
      !KNOWN_HEADER.test(name.slice('x-amz-'.length)) &&
      HARMLESS[name]?.test(value) !== true
    )
      throw notImplemented(`what the header ${name} asks for`)
  }
  return run
}
