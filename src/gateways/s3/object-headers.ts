// Finds the version that a request names, and gives the headers that describe a version.

import type { DeleteMarker, Volume, VolumeObject } from '../../index.ts'
import type { S3Call } from './call.ts'
import { noSuchKey, S3Error } from './errors.ts'

type Headers = Record<string, string>

/** The object at a key, or one version of it. If that is a delete marker, the error's headers say so. */
export async function requireObject(
  { key, params, signal }: S3Call,
  { objects }: Volume,
  named = { key, versionId: params.get('versionId') },
): Promise<VolumeObject> {
  const { versionId } = named
  const found = await objects.getVersion(named.key, { versionId, signal })
  if (found?.type === 'object') return found
  if (versionId === undefined) throw noSuchKey(named.key, found && markerHeaders(found))
  if (found === undefined)
    throw new S3Error('NoSuchVersion', 'The key has no such version.', undefined, {
      Key: named.key,
      VersionId: versionId,
    })
  const headers = { ...markerHeaders(found), 'last-modified': new Date(found.mtimeMs).toUTCString(), allow: 'DELETE' }
  throw new S3Error('MethodNotAllowed', 'That version is a delete marker.', headers, { ResourceType: 'DeleteMarker' })
}

export function versionHeader({ versionId }: { versionId?: string | undefined }, name = 'x-amz-version-id'): Headers {
  return versionId === undefined ? {} : { [name]: versionId }
}

export function markerHeaders(marker: Pick<DeleteMarker, 'versionId'>): Headers {
  return { 'x-amz-delete-marker': 'true', ...versionHeader(marker) }
}

export async function expiryHeader(object: VolumeObject): Promise<Headers> {
  const expiry = await object.getExpiry()
  if (expiry === undefined) return {}
  const date = new Date(expiry.atMs).toUTCString()
  return { 'x-amz-expiration': `expiry-date="${date}", rule-id="${encodeURIComponent(expiry.ruleId)}"` }
}

/** For the answer to a write. S3 names no version that it has written while versioning is suspended. */
export async function writtenHeaders(object: VolumeObject): Promise<Headers> {
  // The object has been stored, and the client must hear that even if the rules cannot be read just now.
  const expiry = await expiryHeader(object).catch(() => ({}))
  return { ...(object.versionId !== 'null' && versionHeader(object)), ...expiry }
}

/** An answer that is slow has sent its headers already, to keep the client waiting, and so goes without these. */
export function addHeaders({ exchange: { response } }: S3Call, headers: Headers): void {
  if (!response.headersSent) for (const [name, value] of Object.entries(headers)) response.setHeader(name, value)
}
