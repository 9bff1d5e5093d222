import { WRITE_CONDITIONS } from '../../web/content.ts'
import { getAcl, putAcl } from './acl.ts'
import { FEATURE_OPERATIONS } from './bucket-features.ts'
import { createBucket, deleteBucket, getBucketLocation, headBucket, listBuckets } from './buckets.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS } from './checksums.ts'
import { deleteBucketCors, getBucketCors, putBucketCors } from './cors-rules.ts'
import { notImplemented, S3Error } from './errors.ts'
import { OBJECT_OPERATIONS } from './object-operations.ts'
import type { Operation } from './operation.ts'
import { deleteBucketTagging, getBucketTagging, putBucketTagging } from './tag-set.ts'

const OPERATIONS: Operation[] = [
  { request: 'GET service', params: 'prefix max-buckets continuation-token bucket-region', run: listBuckets },
  { request: 'PUT bucket', run: createBucket },
  { request: 'HEAD bucket', run: headBucket },
  { request: 'DELETE bucket', run: deleteBucket },
  { request: 'GET bucket', pickedBy: 'location', run: getBucketLocation },
  { request: 'GET bucket', pickedBy: 'cors', run: getBucketCors },
  { request: 'PUT bucket', pickedBy: 'cors', run: putBucketCors },
  { request: 'DELETE bucket', pickedBy: 'cors', run: deleteBucketCors },
  { request: 'GET bucket', pickedBy: 'tagging', run: getBucketTagging },
  { request: 'PUT bucket', pickedBy: 'tagging', run: putBucketTagging },
  { request: 'DELETE bucket', pickedBy: 'tagging', run: deleteBucketTagging },
  { request: 'GET bucket', pickedBy: 'acl', run: getAcl },
  { request: 'PUT bucket', pickedBy: 'acl', run: putAcl },
  { request: 'GET object', pickedBy: 'acl', params: 'versionId', run: getAcl },
  { request: 'PUT object', pickedBy: 'acl', params: 'versionId', run: putAcl },
  ...FEATURE_OPERATIONS,
  ...OBJECT_OPERATIONS,
]

/**
 * What may follow `x-amz-` in any call. These say how the request is sent, or describe an object if it makes one. A node
 * gives out no session tokens, so one that comes is left over from another service, and only the key counts.
 */
const COMMON_HEADERS =
  'security-token date content-sha256 decoded-content-length trailer user-agent api-version te meta-* metadata-directive ' +
  `sdk-checksum-algorithm ${['mode', 'algorithm', 'type', ...ALGORITHMS].map((name) => `checksum-${name}`).join(' ')}`

/** A call that does not act on one of these lets it through with the values that ask for nothing. */
const HARMLESS: Record<string, RegExp> = {
  'x-amz-acl': /^(|private|bucket-owner-full-control|public-read)$/,
  'x-amz-storage-class': /^(|STANDARD)$/,
  'x-amz-bucket-object-lock-enabled': /^false$/i,
  'x-amz-object-ownership': /^BucketOwner(Enforced|Preferred)$/,
  'x-amz-request-payer': /^requester$/,
  'x-amz-tagging': /^$/,
  'x-amz-tagging-directive': /^(COPY|REPLACE)$/,
}

/** Refuses a request that asks for anything more than its operation does. */
export function operationOf(call: S3Call): Operation {
  const { bucket, key, params, headers } = call
  const { method } = call.exchange
  const target = key !== '' ? 'object' : bucket !== '' ? 'bucket' : 'service'
  const rows = OPERATIONS.filter(({ request }) => request === `${method} ${target}`)
  const operation =
    rows.find(({ pickedBy }) => pickedBy !== undefined && params.has(pickedBy)) ??
    rows.find(({ pickedByHeader }) => pickedByHeader !== undefined && headers.has(pickedByHeader)) ??
    rows.find(({ pickedBy, pickedByHeader }) => (pickedBy ?? pickedByHeader) === undefined)
  // AWS's SDKs name the operation in x-id.
  const unknown = [...params.keys()].find(
    (name) => name !== 'x-id' && name !== operation?.pickedBy && !isListed(name, operation?.params),
  )
  if (unknown !== undefined) throw notImplemented(`${method} ?${unknown} on the ${target}`)
  if (operation === undefined) throw new S3Error('MethodNotAllowed', `S3 has no ${method} on the ${target}.`)
  checkHeaders(call, operation)
  return operation
}

export function checkHeaders(
  { exchange: { method }, headers }: S3Call,
  operation: Pick<Operation, 'headers' | 'conditions'>,
): void {
  const isWrite = method !== 'GET' && method !== 'HEAD'
  for (const [name, value] of headers) {
    if (isWrite && WRITE_CONDITIONS.includes(name) && !isListed(name, operation.conditions))
      throw notImplemented(`the condition ${name} on this call`)
    if (!name.startsWith('x-amz-') || HARMLESS[name]?.test(value) === true) continue
    if (!isListed(name.slice('x-amz-'.length), `${COMMON_HEADERS} ${operation.headers ?? ''}`.trim()))
      throw notImplemented(`what the header ${name} asks for`)
  }
}

function isListed(name: string, list: string | undefined): boolean {
  const entries = list?.split(' ') ?? []
  return entries.some((entry) => (entry.endsWith('*') ? name.startsWith(entry.slice(0, -1)) : name === entry))
}
