import type { Metadata, Tags, VolumeObject } from '../../index.ts'
import type { S3Call } from './call.ts'
import { conditionOf } from './conditions.ts'
import { descriptionIn, etagOf, typedChecksumsIn } from './metadata.ts'
import { writtenHeaders } from './object-headers.ts'
import { tagsInHeader } from './object-tags.ts'
import { payloadOf } from './payload.ts'

/** What an upload has, whether it came as a PUT or as a form. */
export interface Upload {
  key: string
  content: AsyncGenerator<Uint8Array>
  /** It is called once the content has been read, so that it can give the `etag` and checksums of `digested`. */
  metadata: () => Metadata
  tags?: Tags | undefined
}

/** Stores an object in the call's bucket. `headers` are those of the answer: its ETag, checksums, version and expiry. */
export async function storeObject(
  call: S3Call,
  { key, content, metadata, tags }: Upload,
): Promise<{ object: VolumeObject; headers: Record<string, string> }> {
  const { objects } = await call.writableVolume()
  const options = { metadata, tags, onlyIf: conditionOf(call), signal: call.signal }
  const object = await objects.put(key, await call.exchange.toStore(content), options)
  const headers = {
    etag: `"${etagOf(object)}"`,
    ...typedChecksumsIn(object.metadata),
    ...(await writtenHeaders(object)),
  }
  return { object, headers }
}

export async function putObject(call: S3Call): Promise<void> {
  const description = descriptionIn(call)
  const { chunks, digests } = payloadOf(call)
  const metadata = (): Metadata => ({ ...description, ...digests })
  const { headers } = await storeObject(call, {
    key: call.key,
    content: chunks,
    metadata,
    tags: await tagsInHeader(call),
  })
  call.exchange.reply(200, headers)
}
