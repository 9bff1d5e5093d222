import type { ListedVersion } from '../../index.ts'
import { S3 } from '../limits.ts'
import { fields, tag, type Child } from '../markup.ts'
import { MalformedXmlError, textIn } from '../xml.ts'
import { OWNER } from './buckets.ts'
import type { S3Call } from './call.ts'
import { notImplemented, S3Error } from './errors.ts'
import { keyEncoding, listedFacts } from './list-objects.ts'
import { isoTime } from './metadata.ts'
import { xmlOf } from './payload.ts'

const STATUSES = { enabled: 'Enabled', suspended: 'Suspended' } as const

export async function getBucketVersioning(call: S3Call): Promise<void> {
  const versioning = await (await call.volume()).objects.getVersioning({ signal: call.signal })
  call.answer('VersioningConfiguration', fields({ Status: versioning && STATUSES[versioning] }))
}

export async function putBucketVersioning(call: S3Call): Promise<void> {
  const { objects } = await call.writableVolume()
  const request = await xmlOf(call, 'VersioningConfiguration')
  const [status, mfa = 'Disabled'] = [textIn(request, 'Status')?.trim(), textIn(request, 'MfaDelete')?.trim()]
  if (mfa === 'Enabled') throw notImplemented('MFA delete')
  if (status === undefined)
    throw new S3Error('IllegalVersioningConfigurationException', 'The configuration needs a Status.')
  if ((status !== 'Enabled' && status !== 'Suspended') || mfa !== 'Disabled')
    throw new MalformedXmlError('its Status is Enabled or Suspended, and its MfaDelete is Disabled.')
  await objects.setVersioning(status === 'Enabled' ? 'enabled' : 'suspended', { signal: call.signal })
  call.exchange.reply(200)
}

export async function listObjectVersions(call: S3Call): Promise<void> {
  const { params, signal } = call
  const shown = keyEncoding(call)
  const [prefix = '', delimiter, after, afterVersionId] = [
    'prefix',
    'delimiter',
    'key-marker',
    'version-id-marker',
  ].map((name) => params.get(name) || undefined)
  if (afterVersionId !== undefined && after === undefined)
    throw new S3Error('InvalidArgument', 'A version-id-marker needs a key-marker.')
  const maxKeys = call.count('max-keys', S3.pageItems)

  const [versions, prefixes]: [Child[], Child[]] = [[], []]
  let last: { key: string; versionId?: string } | undefined
  let truncated = false
  for await (const found of (await call.volume()).objects.listVersions({
    prefix,
    delimiter,
    after,
    afterVersionId,
    signal,
  })) {
    if (versions.length + prefixes.length === Math.min(maxKeys, S3.pageItems)) {
      truncated = maxKeys > 0
      break
    }
    last = found
    if (found.type === 'prefix') prefixes.push(tag('CommonPrefixes', tag('Prefix', shown(found.key))))
    else versions.push(elementOf(found, shown(found.key)))
  }

  const asked = { Name: call.bucket, Prefix: shown(prefix), Delimiter: shown(delimiter), MaxKeys: maxKeys }
  const markers = { KeyMarker: shown(after ?? ''), VersionIdMarker: afterVersionId ?? '' }
  const next = truncated && { NextKeyMarker: shown(last?.key), NextVersionIdMarker: last?.versionId }
  const head = fields({
    ...asked,
    ...markers,
    ...next,
    EncodingType: params.get('encoding-type'),
    IsTruncated: truncated,
  })
  call.answer('ListVersionsResult', [head, versions, prefixes])
}

function elementOf(version: ListedVersion, key: string | undefined): Child {
  const named = { Key: key, VersionId: version.versionId, IsLatest: version.isLatest }
  if (version.type === 'object') return tag('Version', fields({ ...named, ...listedFacts(version), Owner: OWNER }))
  return tag('DeleteMarker', fields({ ...named, LastModified: isoTime(version.mtimeMs), Owner: OWNER }))
}
