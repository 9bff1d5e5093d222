import { codeOf } from '../../errors.ts'
import type { Metadata, Volume, VolumeObject } from '../../index.ts'
import { conditionFailed, evaluateConditions } from '../../web/content.ts'
import { splitTarget } from '../../web/exchange.ts'
import { headersIn } from '../../web/media-type.ts'
import { fields } from '../markup.ts'
import { objectNamed, type S3Call } from './call.ts'
import { ALGORITHMS, algorithmNamed, checksumFields, headerOf } from './checksums.ts'
import { noSuchKey, notImplemented, S3Error } from './errors.ts'
import { descriptionIn, etagOf, isDescription, isoTime } from './metadata.ts'
import { digested } from './payload.ts'

export const COPY_SOURCE = 'x-amz-copy-source'

/** Within a bucket it moves no bytes. Another bucket has other keys and pins, so there the bytes are stored again. */
export async function copyObject(call: S3Call): Promise<void> {
  const { exchange, key, signal } = call
  const { objects, id } = await call.writableVolume()
  const { volume, object: source } = await sourceOf(call)
  const directive = call.header('x-amz-metadata-directive') ?? 'COPY'
  if (directive !== 'COPY' && directive !== 'REPLACE')
    throw new S3Error('InvalidArgument', 'The metadata directive is COPY or REPLACE.')
  const replacement = directive === 'REPLACE' ? descriptionIn(call) : undefined
  const asked = algorithmNamed(call.header('x-amz-checksum-algorithm'))
  if (volume.id === id && source.key === key && replacement === undefined && asked === undefined)
    throw new S3Error('InvalidRequest', 'An object can be copied to itself only to replace its metadata.')

  async function byReference(): Promise<VolumeObject> {
    function metadata(now: VolumeObject): Metadata {
      checkConditions(call, now)
      if (replacement === undefined) return now.metadata
      return {
        ...Object.fromEntries(Object.entries(now.metadata).filter(([name]) => !isDescription(name))),
        ...replacement,
      }
    }
    return objects.copy(source.key, key, { metadata, signal }).catch((error: unknown) => {
      throw codeOf(error) === 'ENOENT' ? noSuchKey() : error
    })
  }

  async function byValue(): Promise<VolumeObject> {
    const algorithm = asked ?? ALGORITHMS.find((known) => headerOf(known) in source.metadata)
    const { chunks, digests } = digested(source.read({ signal }), [algorithm])
    const metadata = (): Metadata => ({ ...(replacement ?? headersIn(source.metadata, isDescription)), ...digests })
    return objects.put(key, await exchange.toStore(chunks), { metadata, signal })
  }

  await call.answerWithKeepAlive('CopyObjectResult', async () => {
    const copy = await (volume.id === id && asked === undefined ? byReference() : byValue())
    return fields({ LastModified: isoTime(copy.mtimeMs), ETag: `"${etagOf(copy)}"`, ...checksumFields(copy.metadata) })
  })
}

/** The object that a copy names, if it meets the copy's conditions. */
export async function sourceOf(call: S3Call): Promise<{ volume: Volume; object: VolumeObject }> {
  const { path, query } = splitTarget(call.header(COPY_SOURCE) ?? '')
  if (query !== '') throw notImplemented('versions of objects')
  // Some clients escape the slash after the bucket too.
  const { bucket, key } = objectNamed(path.replace(/%2f/gi, '/'))
  if (key === '') throw new S3Error('InvalidArgument', 'The source of a copy is BUCKET/KEY.')
  const volume = await call.volume(bucket)
  const object = await volume.objects.get(key, { signal: call.signal })
  if (object === undefined) throw noSuchKey()
  checkConditions(call, object)
  return { volume, object }
}

function checkConditions(call: S3Call, source: VolumeObject): void {
  const verdict = evaluateConditions((name) => call.header(`${COPY_SOURCE}-${name}`), {
    etag: etagOf(source),
    mtimeMs: source.mtimeMs,
  })
  if (verdict !== 'go') throw conditionFailed()
}
