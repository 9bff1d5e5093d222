import { codeOf } from '../../errors.ts'
import type { Metadata, Volume, VolumeObject } from '../../index.ts'
import { evaluateConditions } from '../../web/content.ts'
import { splitTarget } from '../../web/exchange.ts'
import { headersIn } from '../../web/media-type.ts'
import { fields } from '../markup.ts'
import { objectNamed, type S3Call } from './call.ts'
import { algorithmNamed, checksumFields } from './checksums.ts'
import { conditionOf, preconditionFailed } from './conditions.ts'
import { noSuchKey, S3Error } from './errors.ts'
import {
  algorithmIn,
  CHECKSUM_TYPE,
  descriptionIn,
  etagOf,
  isDescription,
  isoTime,
  typedChecksumsIn,
} from './metadata.ts'
import { addHeaders, requireObject, versionHeader, writtenHeaders } from './object-headers.ts'
import { tagsInHeader } from './object-tags.ts'
import { digested } from './payload.ts'

export const COPY_SOURCE = 'x-amz-copy-source'
export const SOURCE_VERSION = 'x-amz-copy-source-version-id'

/** Within a bucket it moves no bytes. Another bucket has other keys and pins, so there the bytes are stored again. */
export async function copyObject(call: S3Call): Promise<void> {
  const { exchange, key, signal } = call
  const { objects, id } = await call.writableVolume()
  const onlyIf = conditionOf(call)
  const { volume, object: found, versionId } = await sourceOf(call)
  let source = found
  const replacement = replaces(call, 'metadata') ? descriptionIn(call) : undefined
  const tags = replaces(call, 'tagging') ? ((await tagsInHeader(call)) ?? {}) : undefined
  const asked = algorithmNamed(call.header('x-amz-checksum-algorithm'))
  const changes = replacement ?? asked ?? versionId ?? call.header('x-amz-storage-class')
  if (volume.id === id && source.key === key && changes === undefined)
    throw new S3Error(
      'InvalidRequest',
      'An object can be copied to itself only to replace its metadata, or from a version.',
    )

  async function byReference(): Promise<VolumeObject> {
    function metadata(now: VolumeObject): Metadata {
      checkConditions(call, now)
      source = now
      if (replacement === undefined) return now.metadata
      return { ...headersIn(now.metadata, (name) => !isDescription(name)), ...replacement }
    }
    return objects.copy(source.key, key, { versionId, metadata, tags, onlyIf, signal }).catch((error: unknown) => {
      throw codeOf(error) === 'ENOENT' ? noSuchKey(source.key) : error
    })
  }

  async function byValue(): Promise<VolumeObject> {
    const { chunks, digests } = digested(source.read({ signal }), [asked ?? algorithmIn(source.metadata)])
    const metadata = (): Metadata => ({ ...(replacement ?? headersIn(source.metadata, isDescription)), ...digests })
    const options = { metadata, tags: tags ?? (await source.getTags()), onlyIf, signal }
    return objects.put(key, await exchange.toStore(chunks), options)
  }

  await call.answerWithKeepAlive('CopyObjectResult', async () => {
    const copy = await (volume.id === id && asked === undefined ? byReference() : byValue())
    addHeaders(call, { ...versionHeader(source, SOURCE_VERSION), ...(await writtenHeaders(copy)) })
    return fields({
      LastModified: isoTime(copy.mtimeMs),
      ETag: `"${etagOf(copy)}"`,
      ...checksumFields(copy.metadata),
      ChecksumType: typedChecksumsIn(copy.metadata)[CHECKSUM_TYPE],
    })
  })
}

/** The object that a copy names, if it meets the copy's conditions. `versionId` is set only if the copy names one. */
export async function sourceOf(
  call: S3Call,
): Promise<{ volume: Volume; object: VolumeObject; versionId: string | undefined }> {
  const { path, query } = splitTarget(call.header(COPY_SOURCE) ?? '')
  const versionId = /^versionId=([^&]*)$/.exec(query)?.[1]
  // Some clients escape the slash after the bucket too.
  const { bucket, key } = objectNamed(path.replace(/%2f/gi, '/'))
  if (key === '' || (query !== '' && versionId === undefined))
    throw new S3Error(
      'InvalidArgument',
      'The source of a copy is BUCKET/KEY, percent-encoded, or that and ?versionId=ID.',
    )
  const volume = await call.volume(bucket)
  const object = await requireObject(call, volume, { key, versionId }).catch((error: unknown) => {
    if (!(error instanceof S3Error && error.code === 'MethodNotAllowed')) throw error
    throw new S3Error('InvalidRequest', 'The source of a copy cannot be a delete marker.')
  })
  checkConditions(call, object)
  return { volume, object, versionId }
}

function replaces(call: S3Call, what: 'metadata' | 'tagging'): boolean {
  const directive = call.header(`x-amz-${what}-directive`) ?? 'COPY'
  if (directive === 'COPY' || directive === 'REPLACE') return directive === 'REPLACE'
  throw new S3Error('InvalidArgument', `The ${what} directive is COPY or REPLACE.`)
}

function checkConditions(call: S3Call, source: VolumeObject): void {
  const header = (name: string): string | undefined => call.header(`${COPY_SOURCE}-${name}`)
  const verdict = evaluateConditions(header, { etag: etagOf(source), mtimeMs: source.mtimeMs })
  if (verdict === 'go') return
  const [byTag, byDate] = verdict === 'failed' ? ['Match', 'Unmodified-Since'] : ['None-Match', 'Modified-Since']
  throw preconditionFailed(`${COPY_SOURCE}-If-${header(`if-${byTag.toLowerCase()}`) === undefined ? byDate : byTag}`)
}
