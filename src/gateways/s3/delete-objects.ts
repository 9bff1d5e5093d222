import type { Volume } from '../../index.ts'
import { S3 } from '../limits.ts'
import { fields, tag, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, textIn } from '../xml.ts'
import { checkedKey, type S3Call } from './call.ts'
import { matching, preconditionFailed } from './conditions.ts'
import { asS3Error, notImplemented, S3Error } from './errors.ts'
import { markerHeaders, versionHeader } from './object-headers.ts'
import { xmlOf } from './payload.ts'

interface Deletion {
  key: string
  versionId: string | undefined
  /** The ETag that the key's current object has to have. */
  etag: string | undefined
}

export async function deleteObject(call: S3Call): Promise<void> {
  const deletion = { key: call.key, versionId: call.params.get('versionId'), etag: call.header('if-match') }
  const markerId = await deleteOne(await call.writableVolume(), deletion, call.signal)
  call.exchange.reply(204, markerId === undefined ? versionHeader(deletion) : markerHeaders({ versionId: markerId }))
}

/**
 * The keys that name no version and no ETag go in one commit, so all of those go or none does. Each of the others has
 * its own outcome. They are begun together, and so share commits too.
 */
export async function deleteObjects(call: S3Call): Promise<void> {
  const { signal } = call
  const volume = await call.writableVolume()
  const request = await xmlOf(call, 'Delete')
  const deletions = elementsIn(request, 'Object').map((object): Deletion => {
    const other = elementsIn(object).find(({ name }) => !['Key', 'VersionId', 'ETag'].includes(name))
    if (other !== undefined) throw notImplemented(`deleting by ${other.name}`)
    const [versionId, etag] = [textIn(object, 'VersionId')?.trim(), textIn(object, 'ETag')]
    return { key: checkedKey(textIn(object, 'Key') ?? ''), versionId, etag }
  })
  if (deletions.length === 0 || deletions.length > S3.pageItems || deletions.some(({ key }) => key === ''))
    throw new MalformedXmlError(`it needs 1 to ${S3.pageItems} objects, each with a key.`)

  const isPlain = ({ versionId, etag }: Deletion): boolean => versionId === undefined && etag === undefined
  const keys = deletions.filter(isPlain).map(({ key }) => key)
  const removal = keys.length === 0 ? undefined : await volume.objects.remove(keys, { signal })
  const isQuiet = textIn(request, 'Quiet')?.trim() === 'true'
  async function outcomeOf(deletion: Deletion): Promise<Markup | undefined> {
    const named = { Key: deletion.key, VersionId: deletion.versionId }
    try {
      const markerId = isPlain(deletion) ? removal?.versionId : await deleteOne(volume, deletion, signal)
      const marker = markerId === undefined ? {} : { DeleteMarker: true, DeleteMarkerVersionId: markerId }
      return isQuiet ? undefined : tag('Deleted', fields({ ...named, ...marker }))
    } catch (error) {
      // Clients retry a request that has failed as a whole, and seldom one key of it.
      const { code, message, status } = asS3Error(error)
      if (status >= 500 || code === 'NoSuchBucket') throw error
      return tag('Error', fields({ ...named, Code: code, Message: message }))
    }
  }
  call.answer('DeleteResult', await Promise.all(deletions.map(outcomeOf)))
}

/** Returns the id of the delete marker that it has made or removed, if it has. */
async function deleteOne({ objects }: Volume, deletion: Deletion, signal: AbortSignal): Promise<string | undefined> {
  const { key, versionId, etag } = deletion
  const options = { onlyIf: matching(key, etag), signal }
  try {
    if (versionId === undefined) return (await objects.remove([key], options)).versionId
    return (await objects.removeVersion(key, versionId, options)).removed === 'marker' ? versionId : undefined
  } catch (error) {
    // Unlike a put, a delete takes a delete marker for a failed condition, and not for a missing key.
    const isMissing = error instanceof S3Error && error.code === 'NoSuchKey'
    throw isMissing && (await objects.getVersion(key, { signal })) !== undefined
      ? preconditionFailed('If-Match')
      : error
  }
}
