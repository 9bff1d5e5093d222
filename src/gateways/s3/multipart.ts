import { codeOf } from '../../errors.ts'
import type { Metadata, Upload, Volume } from '../../index.ts'
import { MAX_PARTS } from '../../volumes/limits.ts'
import { fields } from '../markup.ts'
import type { S3Call } from './call.ts'
import { algorithmNamed, checksumFields, isCrc, type Algorithm } from './checksums.ts'
import { COPY_SOURCE, SOURCE_VERSION, sourceOf } from './copy.ts'
import { S3Error } from './errors.ts'
import { CHECKSUM_TYPE, checksumsIn, descriptionIn, isoTime } from './metadata.ts'
import { addHeaders, versionHeader } from './object-headers.ts'
import { tagsInHeader } from './object-tags.ts'
import { digested, payloadOf, type Payload } from './payload.ts'

/** This and the checksum's type are in an upload's metadata, beside what is to be the object's. */
export const CHECKSUM_ALGORITHM = 'x-amz-checksum-algorithm'

export async function createMultipartUpload(call: S3Call): Promise<void> {
  const { bucket, key, signal } = call
  const { uploads } = await call.writableVolume()
  const checksum = checksumPlan(call)
  const { id } = await uploads.begin(key, {
    metadata: { ...descriptionIn(call), ...checksum },
    tags: await tagsInHeader(call),
    signal,
  })
  call.answer('InitiateMultipartUploadResult', fields({ Bucket: bucket, Key: key, UploadId: id }), checksum)
}

/** Serves UploadPartCopy too. */
export async function uploadPart(call: S3Call): Promise<void> {
  const { exchange, signal } = call
  const volume = await call.writableVolume()
  const number = partNumberOf(call)
  const upload = await uploadOf(call, volume)
  const also = algorithmNamed(upload.metadata[CHECKSUM_ALGORITHM])
  const store = async ({ chunks, digests }: Payload) =>
    ofUpload(
      volume.uploads.putPart(upload.id, number, await exchange.toStore(chunks), { metadata: () => digests, signal }),
    )

  if (call.header(COPY_SOURCE) === undefined) {
    const { metadata } = await store(payloadOf(call, { also }))
    return exchange.reply(200, { etag: `"${metadata.etag}"`, ...checksumsIn(metadata) })
  }
  const copied = await copiedPayload(call, also)
  await call.answerWithKeepAlive('CopyPartResult', async () => {
    const { metadata, mtimeMs } = await store(copied)
    return fields({ LastModified: isoTime(mtimeMs), ETag: `"${metadata.etag}"`, ...checksumFields(metadata) })
  })
}

export async function abortMultipartUpload(call: S3Call): Promise<void> {
  const volume = await call.writableVolume()
  await ofUpload(volume.uploads.abort((await uploadOf(call, volume)).id, { signal: call.signal }))
  call.exchange.reply(204)
}

export function partNumberOf(call: S3Call): number {
  const number = call.count('partNumber', 0)
  if (number >= 1 && number <= MAX_PARTS) return number
  throw new S3Error('InvalidArgument', `A part's number is from 1 to ${MAX_PARTS}.`)
}

export async function uploadOf({ params, key, signal }: S3Call, { uploads }: Volume): Promise<Upload> {
  const upload = await ofUpload(uploads.get(params.get('uploadId') ?? '', { signal }))
  if (upload.key !== key) throw new S3Error('NoSuchUpload', 'That upload is for another key.')
  return upload
}

/** Another client may complete or abort an upload at any step. This reports that as S3's NoSuchUpload. */
export function ofUpload<T>(step: Promise<T>): Promise<T> {
  return step.catch((error: unknown) => {
    throw codeOf(error) === 'ENOENT' ? new S3Error('NoSuchUpload', (error as Error).message) : error
  })
}

function checksumPlan(call: S3Call): Metadata {
  const algorithm = algorithmNamed(call.header(CHECKSUM_ALGORITHM))
  if (algorithm === undefined) return {}
  const type = call.header(CHECKSUM_TYPE) ?? (algorithm === 'crc64nvme' ? 'FULL_OBJECT' : 'COMPOSITE')
  if (type !== 'COMPOSITE' && !(type === 'FULL_OBJECT' && isCrc(algorithm)))
    throw new S3Error('InvalidRequest', 'The type of checksum is COMPOSITE, or for a CRC also FULL_OBJECT.')
  return { [CHECKSUM_ALGORITHM]: algorithm.toUpperCase(), [CHECKSUM_TYPE]: type }
}

/** A part's ETag is the MD5 of its bytes, so they have to be read. */
async function copiedPayload(call: S3Call, algorithm: Algorithm | undefined): Promise<Payload> {
  const { object } = await sourceOf(call)
  const { signal } = call
  addHeaders(call, versionHeader(object, SOURCE_VERSION))
  const range = call.header(`${COPY_SOURCE}-range`)
  if (range === undefined) return digested(object.read({ signal }), [algorithm])
  const [start = NaN, end = NaN] = /^bytes=(\d+)-(\d+)$/.exec(range)?.slice(1).map(Number) ?? []
  if (!(start <= end)) throw new S3Error('InvalidArgument', 'The range of a copy has to be bytes=FIRST-LAST.')
  if (end >= object.size) throw new S3Error('InvalidRange', `The range goes past the source's ${object.size} bytes.`)
  return digested(object.read({ start, end, signal }), [algorithm])
}
