import type { Metadata } from '../../index.ts'
import { S3 } from '../limits.ts'
import { fields, tag } from '../markup.ts'
import { OWNER } from './buckets.ts'
import type { S3Call } from './call.ts'
import { checksumFields } from './checksums.ts'
import { keyEncoding } from './list-objects.ts'
import { CHECKSUM_TYPE, isoTime } from './metadata.ts'
import { CHECKSUM_ALGORITHM, ofUpload, uploadOf } from './multipart.ts'

const COMMON = { Initiator: OWNER, Owner: OWNER, StorageClass: 'STANDARD' }

export async function listParts(call: S3Call): Promise<void> {
  const volume = await call.volume()
  const { id, key, metadata: plan } = await uploadOf(call, volume)
  const [after, most] = [
    call.count('part-number-marker', 0),
    Math.min(call.count('max-parts', S3.pageItems), S3.pageItems),
  ]
  const rest = (await ofUpload(volume.uploads.parts(id, { signal: call.signal }))).filter(
    ({ number }) => number > after,
  )
  const page = rest.slice(0, most)
  const paging = { PartNumberMarker: after, NextPartNumberMarker: page.at(-1)?.number ?? after, MaxParts: most }
  call.answer('ListPartsResult', [
    fields({ Bucket: call.bucket, Key: key, UploadId: id, ...COMMON, ...checksumPlanIn(plan) }),
    fields({ ...paging, IsTruncated: most > 0 && rest.length > most }),
    page.map(({ number, size, mtimeMs, metadata }) => {
      const facts = { PartNumber: number, LastModified: isoTime(mtimeMs), ETag: `"${metadata.etag}"`, Size: size }
      return tag('Part', fields({ ...facts, ...checksumFields(metadata) }))
    }),
  ])
}

export async function listMultipartUploads(call: S3Call): Promise<void> {
  const shown = keyEncoding(call)
  const [prefix = '', delimiter = '', keyMarker = '', idMarker = ''] = [
    'prefix',
    'delimiter',
    'key-marker',
    'upload-id-marker',
  ].map((name) => call.params.get(name))
  const most = Math.min(call.count('max-uploads', S3.pageItems), S3.pageItems)
  const order = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b))

  // Those under a common prefix stand for it, and have no id.
  const rest = (await (await call.volume()).uploads.list({ signal: call.signal }))
    .filter(({ key }) => key.startsWith(prefix))
    .map((upload) => {
      const at = delimiter === '' ? -1 : upload.key.indexOf(delimiter, prefix.length)
      return at === -1 ? upload : { ...upload, key: upload.key.slice(0, at + delimiter.length), id: '' }
    })
    .filter(({ key, id }) => (key === keyMarker ? idMarker !== '' && id > idMarker : order(key, keyMarker) > 0))
    .sort((a, b) => order(a.key, b.key))
    .filter(({ key, id }, index, all) => id !== '' || key !== all[index - 1]?.key)
  const page = rest.slice(0, most)

  call.answer('ListMultipartUploadsResult', [
    fields({
      Bucket: call.bucket,
      Prefix: shown(prefix),
      Delimiter: shown(delimiter || undefined),
      EncodingType: call.params.get('encoding-type'),
    }),
    fields({
      KeyMarker: shown(keyMarker),
      UploadIdMarker: idMarker,
      NextKeyMarker: shown(page.at(-1)?.key),
      NextUploadIdMarker: page.at(-1)?.id,
    }),
    fields({ MaxUploads: most, IsTruncated: most > 0 && rest.length > most }),
    page
      .filter(({ id }) => id !== '')
      .map(({ key, id, createdAtMs, metadata }) =>
        tag(
          'Upload',
          fields({
            Key: shown(key),
            UploadId: id,
            ...COMMON,
            Initiated: isoTime(createdAtMs),
            ...checksumPlanIn(metadata),
          }),
        ),
      ),
    page.filter(({ id }) => id === '').map(({ key }) => tag('CommonPrefixes', tag('Prefix', shown(key)))),
  ])
}

function checksumPlanIn(metadata: Metadata): Record<string, string | undefined> {
  return { ChecksumAlgorithm: metadata[CHECKSUM_ALGORITHM], ChecksumType: metadata[CHECKSUM_TYPE] }
}
