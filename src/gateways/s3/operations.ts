import { createBucket, deleteBucket, getBucketLocation, headBucket, listBuckets } from './buckets.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS } from './checksums.ts'
import { notImplemented } from './errors.ts'
import { OBJECT_OPERATIONS } from './object-operations.ts'
import type { Operation } from './operation.ts'

const OPERATIONS: Operation[] = [
  { request: 'GET service', params: 'prefix max-buckets continuation-token', run: listBuckets },
  { request: 'PUT bucket', run: createBucket },
  { request: 'HEAD bucket', run: headBucket },
  { request: 'DELETE bucket', run: deleteBucket },
  { request: 'GET bucket', pickedBy: 'location', run: getBucketLocation },
  ...OBJECT_OPERATIONS,
]

/** What may follow `x-amz-` in any call. These say how the request is sent, or describe an object if it makes one. */
const COMMON_HEADERS =
  'date content-sha256 decoded-content-length trailer user-agent api-version te meta-* metadata-directive ' +
  `sdk-checksum-algorithm ${['mode', 'algorithm', 'type', ...ALGORITHMS].map((name) => `checksum-${name}`).join(' ')}`

/** A call that does not act on one of these lets it through with the values that ask for nothing. */
const HARMLESS: Record<string, RegExp> = {
  'x-amz-acl': /^(|private|bucket-owner-full-control|public-read)$/,
  'x-amz-storage-class': /^(|STANDARD)$/,
  'x-amz-bucket-object-lock-enabled': /^false$/i,
  'x-amz-tagging': /^$/,
  'x-amz-tagging-directive': /^(COPY|REPLACE)$/,
}

const WRITE_CONDITIONS = ['if-match', 'if-none-match', 'if-unmodified-since']

/** Refuses a request that asks for anything more than its operation does. */
export function operationOf({ exchange: { method }, bucket, key, params, headers }: S3Call): Operation {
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
  if (operation === undefined || unknown !== undefined)
    throw notImplemented(`${method}${unknown ? ` ?${unknown}` : ''} on the ${target}`)

  const isWrite = method !== 'GET' && method !== 'HEAD'
  for (const [name, value] of headers) {
    if (isWrite && WRITE_CONDITIONS.includes(name) && !isListed(name, operation.conditions))
      throw notImplemented(`the condition ${name} on this call`)
    if (!name.startsWith('x-amz-') || HARMLESS[name]?.test(value) === true) continue
    if (!isListed(name.slice('x-amz-'.length), `${COMMON_HEADERS} ${operation.headers ?? ''}`.trim()))
      throw notImplemented(`what the header ${name} asks for`)
  }
  return operation
}

function isListed(name: string, list: string | undefined): boolean {
  const entries = list?.split(' ') ?? []
  return entries.some((entry) => (entry.endsWith('*') ? name.startsWith(entry.slice(0, -1)) : name === entry))
}
