import { codeOf } from '../../errors.ts'
import type { Metadata, ObjectPart, VolumeObject } from '../../index.ts'
import { answeredByConditions, sendContent, validatorHeaders, type Content } from '../../web/content.ts'
import { SMALL_BODY_BYTES } from '../../web/limits.ts'
import { CONTENT_HEADERS, headersIn, typeOfFile } from '../../web/media-type.ts'
import { S3 } from '../limits.ts'
import { fields, tag, type Child } from '../markup.ts'
import { asHeaderValue, type S3Call } from './call.ts'
import { checksumFields, headerOf } from './checksums.ts'
import { S3Error } from './errors.ts'
import { algorithmIn, CHECKSUM_TYPE, checksumsIn, etagOf, isDescription, typedChecksumsIn } from './metadata.ts'
import { partNumberOf } from './multipart.ts'
import { expiryHeader, requireObject, versionHeader } from './object-headers.ts'

const ATTRIBUTES = ['ETag', 'Checksum', 'ObjectParts', 'StorageClass', 'ObjectSize']
const SINCE = 'if-modified-since'

/** Serves HeadObject too. */
export async function getObject(call: S3Call): Promise<void> {
  const { key, params } = call
  const number = params.has('partNumber') ? partNumberOf(call) : undefined
  if (number !== undefined && call.header('range') !== undefined)
    throw new S3Error('InvalidRequest', 'A read may have a Range or a partNumber, but not both.')
  const object = await objectToRead(call)
  const tagCount = Object.keys(await object.getTags().catch(noneIfLost)).length
  const headers: Record<string, string> = {
    'content-type': typeOfFile(key),
    ...headersIn(object.metadata, isDescription),
    ...versionHeader(object),
    ...(!params.has('versionId') && (await expiryHeader(object).catch(noneIfLost))),
    ...(tagCount > 0 && { 'x-amz-tagging-count': String(tagCount) }),
  }
  for (const name of CONTENT_HEADERS) {
    const wanted = params.get(`response-${name}`)
    if (wanted !== undefined) headers[name] = asHeaderValue(wanted)
  }
  if (number !== undefined) return sendPart(call, object, number, headers)
  await sendContent(
    call.exchange,
    contentOf(object),
    headers,
    wantsChecksum(call) ? typedChecksumsIn(object.metadata) : {},
  )
}

export async function getObjectAttributes(call: S3Call): Promise<void> {
  const wanted = (call.header('x-amz-object-attributes') ?? '').split(',').map((name) => name.trim())
  if (!wanted.every((name) => ATTRIBUTES.includes(name)))
    throw new S3Error('InvalidArgument', `x-amz-object-attributes has to list some of ${ATTRIBUTES.join(', ')}.`)
  const object = await objectToRead(call)
  if (answeredByConditions(call.exchange, contentOf(object))) return
  const { [CHECKSUM_TYPE]: ChecksumType, ...checksums } = typedChecksumsIn(object.metadata)
  // Here alone, S3 gives a checksum of parts without their count, and an ETag without its quotes.
  const bare = Object.fromEntries(Object.entries(checksums).map(([name, value]) => [name, value.replace(/-\d+$/, '')]))
  const parts = wanted.includes('ObjectParts') ? await object.getParts() : undefined
  const all = {
    ETag: etagOf(object),
    Checksum: ChecksumType && fields({ ...checksumFields(bare), ChecksumType }),
    ObjectParts: parts && pageOfParts(call, object, parts),
    StorageClass: 'STANDARD',
    ObjectSize: object.size,
  }
  call.answer(
    'GetObjectAttributesResponse',
    fields(Object.fromEntries(Object.entries(all).filter(([name]) => wanted.includes(name)))),
    { 'last-modified': new Date(object.mtimeMs).toUTCString(), ...versionHeader(object) },
  )
}

/**
 * A restore, a push or the deletion of a version can give a key other content whose Last-Modified is no later. So
 * If-Modified-Since is dropped if the key has changed since that date, and the client gets the object.
 */
async function objectToRead(call: S3Call): Promise<VolumeObject> {
  const object = await requireObject(call, await call.volume())
  const { exchange, params } = call
  const hasChanged = Math.floor(object.changedAtMs / 1000) > Date.parse(exchange.header(SINCE) ?? '') / 1000
  // An id other than null always stands for the same content.
  if (hasChanged && (params.get('versionId') ?? 'null') === 'null') delete exchange.request.headersDistinct[SINCE]
  return object
}

/** An object that was not uploaded in parts is its own first part. */
async function sendPart(call: S3Call, object: VolumeObject, number: number, given: Metadata): Promise<void> {
  const { exchange, signal } = call
  const content = contentOf(object)
  if (answeredByConditions(exchange, content, given)) return
  const parts = await object.getParts()
  const all = parts ?? [{ size: object.size }]
  const part = all[number - 1]
  if (part === undefined) {
    const details = { PartNumberRequested: number, ActualPartCount: all.length }
    throw new S3Error('InvalidPartNumber', `The object's last part is number ${all.length}.`, undefined, details)
  }
  const start = all.slice(0, number - 1).reduce((total, { size }) => total + size, 0)
  const end = start + part.size - 1
  const headers = {
    ...given,
    ...validatorHeaders(content),
    ...(parts && { 'x-amz-mp-parts-count': parts.length }),
    ...(wantsChecksum(call) && (parts ? checksumOfPart(object, part) : checksumsIn(object.metadata))),
    'accept-ranges': 'bytes',
    'content-length': part.size,
  }
  // HTTP has no way to write an empty range.
  if (part.size === 0) return exchange.stream(200, headers, [])
  if (exchange.method !== 'HEAD' && part.size > SMALL_BODY_BYTES) await exchange.waitForTransferSlot()
  const range = { 'content-range': `bytes ${start}-${end}/${object.size}` }
  await exchange.stream(206, { ...headers, ...range }, object.read({ start, end, signal }))
}

/** As in S3, the parts themselves are listed only if they have checksums. */
function pageOfParts(call: S3Call, object: VolumeObject, parts: ObjectPart[]): Child {
  const [after, asked] = [countIn(call, 'x-amz-part-number-marker', 0), countIn(call, 'x-amz-max-parts', S3.pageItems)]
  if (parts[0]?.checksum === undefined) return fields({ PartsCount: parts.length })
  const most = Math.min(asked, S3.pageItems)
  const page = parts.slice(after, after + most)
  const paging = { PartNumberMarker: after, NextPartNumberMarker: after + page.length, MaxParts: most }
  return [
    fields({ PartsCount: parts.length, ...paging, IsTruncated: most > 0 && after + most < parts.length }),
    page.map((part, index) =>
      tag(
        'Part',
        fields({ PartNumber: after + index + 1, Size: part.size, ...checksumFields(checksumOfPart(object, part)) }),
      ),
    ),
  ]
}

function checksumOfPart({ metadata }: VolumeObject, { checksum }: ObjectPart): Metadata {
  const algorithm = algorithmIn(metadata)
  return algorithm === undefined || checksum === undefined ? {} : { [headerOf(algorithm)]: checksum }
}

/** An object can still be read if the ring has lost its tags, or the bucket's rules. */
function noneIfLost(error: unknown): Metadata {
  if (codeOf(error) === 'ELOST') return {}
  throw error
}

function countIn(call: S3Call, header: string, otherwise: number): number {
  const text = call.header(header) ?? String(otherwise)
  if (!/^\d{1,15}$/.test(text)) throw new S3Error('InvalidArgument', `${header} has to be a whole number.`)
  return Number(text)
}

function wantsChecksum(call: S3Call): boolean {
  return call.header('x-amz-checksum-mode')?.toUpperCase() === 'ENABLED'
}

function contentOf(object: VolumeObject): Content {
  return { ...object, etag: etagOf(object) }
}
