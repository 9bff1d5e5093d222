import type { VolumeObject } from '../../index.ts'
import { encodedPath } from '../../web/url-paths.ts'
import { S3 } from '../limits.ts'
import { fields, tag, type Child } from '../markup.ts'
import { OWNER } from './buckets.ts'
import type { S3Call } from './call.ts'
import { S3Error } from './errors.ts'
import { algorithmIn, CHECKSUM_TYPE, etagOf, isoTime, typedChecksumsIn } from './metadata.ts'

/** Serves both versions of ListObjects. */
export async function listObjects(call: S3Call): Promise<void> {
  const { params, signal } = call
  const isV2 = params.get('list-type') === '2'
  const shown = keyEncoding(call)
  const [prefix = '', delimiter, token] = ['prefix', 'delimiter', 'continuation-token'].map((name) => params.get(name))
  const start = params.get(isV2 ? 'start-after' : 'marker')
  const maxKeys = call.count('max-keys', S3.pageItems)
  const withOwner = !isV2 || params.get('fetch-owner') === 'true'

  const [contents, prefixes]: [Child[], Child[]] = [[], []]
  let [last, truncated] = ['', false]
  const { objects } = await call.volume()
  for await (const found of objects.list({ prefix, delimiter, after: token ? keyInToken(token) : start, signal })) {
    if (contents.length + prefixes.length === Math.min(maxKeys, S3.pageItems)) {
      truncated = maxKeys > 0
      break
    }
    last = found.key
    if (found.type === 'prefix') {
      prefixes.push(tag('CommonPrefixes', tag('Prefix', shown(found.key))))
      continue
    }
    contents.push(
      tag('Contents', fields({ Key: shown(found.key), ...listedFacts(found), Owner: withOwner ? OWNER : undefined })),
    )
  }

  const paging = isV2
    ? {
        KeyCount: contents.length + prefixes.length,
        StartAfter: shown(start),
        ContinuationToken: token,
        NextContinuationToken: truncated ? tokenOf(last) : undefined,
      }
    : { Marker: shown(start ?? ''), NextMarker: truncated ? shown(last) : undefined }
  const asked = { Name: call.bucket, Prefix: shown(prefix), Delimiter: shown(delimiter || undefined), MaxKeys: maxKeys }
  const head = fields({ ...asked, ...paging, EncodingType: params.get('encoding-type'), IsTruncated: truncated })
  call.answer('ListBucketResult', [head, contents, prefixes])
}

export function listedFacts(object: VolumeObject): Record<string, Child> {
  return {
    LastModified: isoTime(object.mtimeMs),
    ETag: `"${etagOf(object)}"`,
    ChecksumAlgorithm: algorithmIn(object.metadata)?.toUpperCase(),
    ChecksumType: typedChecksumsIn(object.metadata)[CHECKSUM_TYPE],
    Size: object.size,
    StorageClass: 'STANDARD',
  }
}

/** How the client wants keys to be written. XML cannot carry every character. */
export function keyEncoding({ params }: S3Call): (key: string | undefined) => string | undefined {
  const encoding = params.get('encoding-type')
  if (encoding !== undefined && encoding !== 'url')
    throw new S3Error('InvalidArgument', 'The only encoding-type is url.')
  return (key) => (encoding === undefined || key === undefined ? key : encodedPath(key))
}

/** A continuation token holds only the last key that was listed, so any node can go on from it. */
function tokenOf(key: string): string {
  return Buffer.from(key).toString('base64url')
}

function keyInToken(token: string): string {
  const key = Buffer.from(token, 'base64url').toString()
  if (tokenOf(key) !== token) throw new S3Error('InvalidArgument', 'That is not a continuation token.')
  return key
}
