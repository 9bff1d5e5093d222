import type { Metadata, VolumeObject } from '../../index.ts'
import { sendContent } from '../../web/content.ts'
import { CONTENT_HEADERS, headersIn, typeOfFile } from '../../web/media-type.ts'
import { S3 } from '../limits.ts'
import { fields, tag } from '../markup.ts'
import { elementsIn, MalformedXmlError, textIn } from '../xml.ts'
import { asHeaderValue, checkedKey, type S3Call } from './call.ts'
import { noSuchKey, notImplemented } from './errors.ts'
import { checksumsIn, descriptionIn, etagOf, isDescription } from './metadata.ts'
import { payloadOf, xmlOf } from './payload.ts'

/** Serves HeadObject too. */
export async function getObject(call: S3Call): Promise<void> {
  const { key, params, signal } = call
  const object = await (await call.volume()).objects.get(key, { signal })
  if (object === undefined) throw noSuchKey()
  const headers: Record<string, string> = {
    'content-type': typeOfFile(key),
    ...headersIn(object.metadata, isDescription),
  }
  for (const name of CONTENT_HEADERS) {
    const wanted = params.get(`response-${name}`)
    if (wanted !== undefined) headers[name] = asHeaderValue(wanted)
  }
  const checksums = call.header('x-amz-checksum-mode')?.toUpperCase() === 'ENABLED' ? checksumsIn(object.metadata) : {}
  await sendContent(call.exchange, { ...object, etag: etagOf(object) }, headers, checksums)
}

/** No object can be given tags, so it is true that it has none. The AWS CLI asks before it copies a large one. */
export async function getObjectTagging(call: S3Call): Promise<void> {
  if ((await (await call.volume()).objects.get(call.key, { signal: call.signal })) === undefined) throw noSuchKey()
  call.answer('Tagging', tag('TagSet'))
}

/** What an upload has, whether it came as a PUT or as a form. */
export interface Upload {
  key: string
  content: AsyncGenerator<Uint8Array>
  /** It is called once the content has been read, so that it can give the `etag` and checksums of `digested`. */
  metadata: () => Metadata
  tags?: Record<string, string> | undefined
}

/** Stores an object in the call's bucket. `headers` are those of the answer: its ETag, checksums and version. */
export async function storeObject(
  call: S3Call,
  { key, content, metadata }: Upload,
): Promise<{ object: VolumeObject; headers: Record<string, string> }> {
  const { objects } = await call.writableVolume()
  const object = await objects.put(key, await call.exchange.toStore(content), { metadata, signal: call.signal })
  return { object, headers: { etag: `"${etagOf(object)}"`, ...checksumsIn(object.metadata) } }
}

export async function putObject(call: S3Call): Promise<void> {
  const { exchange, key, signal } = call
  const { objects } = await call.writableVolume()
  const description = descriptionIn(call)
  const { chunks, digests } = payloadOf(call)
  const metadata = (): typeof digests => ({ ...description, ...digests })
  const object = await objects.put(key, await exchange.toStore(chunks), { metadata, signal })
  exchange.reply(200, { etag: `"${etagOf(object)}"`, ...checksumsIn(digests) })
}

export async function deleteObject(call: S3Call): Promise<void> {
  await (await call.writableVolume()).objects.remove([call.key], { signal: call.signal })
  call.exchange.reply(204)
}

/** It is one commit, so all of them go or none does. */
export async function deleteObjects(call: S3Call): Promise<void> {
  const { objects } = await call.writableVolume()
  const request = await xmlOf(call, 'Delete')
  const keys = elementsIn(request, 'Object').map((object) => {
    const condition = elementsIn(object).find(({ name }) => name !== 'Key')
    if (condition !== undefined) throw notImplemented(`deleting by ${condition.name}`)
    return checkedKey(textIn(object, 'Key') ?? '')
  })
  if (keys.length === 0 || keys.length > S3.pageItems || keys.includes(''))
    throw new MalformedXmlError(`it needs 1 to ${S3.pageItems} objects, each with a key.`)
  await objects.remove(keys, { signal: call.signal })
  const told = textIn(request, 'Quiet')?.trim() === 'true' ? [] : keys
  call.answer(
    'DeleteResult',
    told.map((Key) => tag('Deleted', fields({ Key }))),
  )
}
