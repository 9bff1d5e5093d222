import { createHash } from 'node:crypto'
import type { Condition, Metadata, UploadPart, Volume, VolumeObject } from '../../index.ts'
import { S3 } from '../limits.ts'
import { fields } from '../markup.ts'
import { elementsIn, MalformedXmlError, textIn, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS, algorithmNamed, checksumFields, hasherOf, headerOf, isCrc, joinedCrc } from './checksums.ts'
import { conditionOf } from './conditions.ts'
import { S3Error } from './errors.ts'
import { algorithmIn, CHECKSUM_TYPE } from './metadata.ts'
import { CHECKSUM_ALGORITHM, ofUpload, uploadOf } from './multipart.ts'
import { addHeaders, writtenHeaders } from './object-headers.ts'
import { xmlOf } from './payload.ts'

/** In an object's metadata. It tells an upload that was completed from one of the same bytes that was aborted. */
const UPLOAD_ID = 'upload-id'

/** A part as the client remembers it. */
interface ListedPart {
  number: number
  etag: string
  element: XmlElement
}

export async function completeMultipartUpload(call: S3Call): Promise<void> {
  const { bucket, key, exchange } = call
  const volume = await call.writableVolume()
  const onlyIf = conditionOf(call)
  // An upload that does not exist is reported as that, whatever is wrong with its list of parts.
  const named = await xmlOf(call, 'CompleteMultipartUpload', { ofObject: true })
    .then(partsNamed)
    .catch(async (error: unknown) => {
      await uploadOf(call, volume)
      throw error
    })
  const etag = `${createHash('md5')
    .update(named.map((part) => part.etag).join(''), 'hex')
    .digest('hex')}-${named.length}`
  await call.answerWithKeepAlive('CompleteMultipartUploadResult', async () => {
    const object = await complete(call, volume, { named, etag, onlyIf }).catch(async (error: unknown) => {
      // A client that has missed the answer asks again. Its upload has ended, or its own object now fails its condition.
      const mayBeDone = error instanceof S3Error && ['NoSuchUpload', 'PreconditionFailed'].includes(error.code)
      const made = mayBeDone ? await volume.objects.get(key, { signal: call.signal }) : undefined
      if (made?.metadata.etag !== etag || made.metadata[UPLOAD_ID] !== call.params.get('uploadId')) throw error
      return made
    })
    addHeaders(call, await writtenHeaders(object))
    const { metadata } = object
    const Location = `http://${exchange.header('host')}${exchange.rawPath}`
    return fields({
      Location,
      Bucket: bucket,
      Key: key,
      ETag: `"${etag}"`,
      ...checksumFields(metadata),
      ChecksumType: metadata[CHECKSUM_TYPE],
    })
  })
}

async function complete(
  call: S3Call,
  volume: Volume,
  { named, etag, onlyIf }: { named: ListedPart[]; etag: string; onlyIf: Condition | undefined },
): Promise<VolumeObject> {
  const { signal } = call
  const upload = await uploadOf(call, volume)
  const stored = new Map(
    (await ofUpload(volume.uploads.parts(upload.id, { signal }))).map((part) => [part.number, part]),
  )
  const parts = named.map((part) => matched(part, stored.get(part.number)))
  const small = parts.slice(0, -1).find(({ size }) => size < S3.leastPartBytes)
  if (small !== undefined)
    throw new S3Error('EntityTooSmall', `Part ${small.number} is under 5 MiB, and only the last may be.`)
  const size = parts.reduce((total, part) => total + part.size, 0)
  if (Number(call.header('x-amz-mp-object-size') ?? size) !== size)
    throw new S3Error('InvalidRequest', `The parts have ${size} bytes, which is not the x-amz-mp-object-size.`)

  const { [CHECKSUM_ALGORITHM]: _, ...description } = upload.metadata
  const metadata = { ...description, ...(await checksumOf(call, upload.metadata, parts)), etag, [UPLOAD_ID]: upload.id }
  const algorithm = algorithmIn(metadata)
  const checksums = algorithm && parts.map((part) => part.metadata[headerOf(algorithm)] ?? '')
  return ofUpload(volume.uploads.complete(upload.id, parts, { metadata, checksums, onlyIf, signal }))
}

function partsNamed(request: XmlElement): ListedPart[] {
  const parts = elementsIn(request, 'Part').map((element) => {
    const etag = textIn(element, 'ETag')?.replace(/["\s]/g, '').toLowerCase() ?? ''
    return { number: Number(textIn(element, 'PartNumber')), etag, element }
  })
  if (parts.length === 0 || !parts.every(({ number }) => Number.isInteger(number)))
    throw new MalformedXmlError('it needs at least one part, and each needs its number.')
  if (parts.some(({ number }, index) => index > 0 && number <= parts[index - 1]!.number))
    throw new S3Error('InvalidPartOrder', 'The parts have to be in rising order of number.')
  const unfit = parts.find(({ etag }) => !/^[\da-f]{32}$/.test(etag))
  if (unfit !== undefined) throw new S3Error('InvalidPart', `Part ${unfit.number} needs the ETag that its upload gave.`)
  return parts
}

function matched({ number, etag, element }: ListedPart, part: UploadPart | undefined): UploadPart {
  const checksums = Object.entries(checksumFields(part?.metadata ?? {}))
  if (part?.metadata.etag === etag && checksums.every(([name, value]) => (textIn(element, name) ?? value) === value))
    return part
  throw new S3Error('InvalidPart', `Part ${number} has not been uploaded, or has another ETag or checksum.`)
}

/** The object's checksum, of the kind that the upload began with. It has to match any that the request gives. */
async function checksumOf(call: S3Call, plan: Metadata, parts: UploadPart[]): Promise<Metadata> {
  const algorithm = algorithmNamed(plan[CHECKSUM_ALGORITHM])
  const unplanned = ALGORITHMS.find((other) => other !== algorithm && call.header(headerOf(other)) !== undefined)
  if (unplanned !== undefined)
    throw new S3Error('InvalidRequest', `The upload did not begin with the checksum ${unplanned}.`)
  if (algorithm === undefined) return {}
  const name = headerOf(algorithm)
  const digests = parts.map(({ metadata, size }) => ({ digest: Buffer.from(metadata[name] ?? '', 'base64'), size }))
  const isWhole = plan[CHECKSUM_TYPE] === 'FULL_OBJECT' && isCrc(algorithm)
  const hasher = await hasherOf(algorithm)
  for (const { digest } of digests) hasher.update(digest)
  const value = (isWhole ? joinedCrc(algorithm, digests) : hasher.digest()).toString('base64')
  if ((call.header(name)?.replace(/-\d+$/, '') ?? value) !== value)
    throw new S3Error('BadDigest', `The object does not match its ${name}.`)
  return { [name]: isWhole ? value : `${value}-${parts.length}` }
}
