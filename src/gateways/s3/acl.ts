// A volume has no ACLs. These calls tell who can use it in an ACL's words, and accept an ACL that says just the same.

import type { Volume } from '../../index.ts'
import { MAX_S3_XML_BYTES } from '../limits.ts'
import { element, fields, tag, type Child, type Markup } from '../markup.ts'
import { elementsIn, MalformedXmlError, readXml, textIn } from '../xml.ts'
import { OWNER, OWNER_ID } from './buckets.ts'
import type { S3Call } from './call.ts'
import { noSuchKey, S3Error } from './errors.ts'
import { payloadOf } from './payload.ts'

const EVERYONE = 'http://acs.amazonaws.com/groups/global/AllUsers'

/** Serves GetBucketAcl and GetObjectAcl. */
export async function getAcl(call: S3Call): Promise<void> {
  const volume = await call.volume()
  await checkObject(call, volume)
  const AccessControlList = [
    grant('CanonicalUser', OWNER, volume.writable ? 'FULL_CONTROL' : 'READ'),
    volume.public ? grant('Group', tag('URI', EVERYONE), 'READ') : undefined,
  ]
  call.answer('AccessControlPolicy', fields({ Owner: OWNER, AccessControlList }))
}

/** Serves PutBucketAcl and PutObjectAcl. Tools that copy an object go on to copy its ACL. */
export async function putAcl(call: S3Call): Promise<void> {
  // This checks an ACL that is given by name, in x-amz-acl.
  const volume = await call.writableVolume()
  await checkObject(call, volume)
  const policy = await readXml(payloadOf(call).chunks, MAX_S3_XML_BYTES)
  if (policy === undefined ? !call.header('x-amz-acl') : policy.name !== 'AccessControlPolicy')
    throw new MalformedXmlError('it needs an AccessControlPolicy, unless the request has an x-amz-acl.')
  const asked = elementsIn(elementsIn(policy, 'AccessControlList')[0], 'Grant').map((given) => {
    const [grantee] = elementsIn(given, 'Grantee')
    return `${(textIn(grantee, 'ID') ?? textIn(grantee, 'URI'))?.trim()} ${textIn(given, 'Permission')?.trim()}`
  })
  const actual = [`${OWNER_ID} FULL_CONTROL`, ...(volume.public ? [`${EVERYONE} READ`] : [])]
  if (
    policy !== undefined &&
    !(asked.every((one) => actual.includes(one)) && actual.every((one) => asked.includes(one)))
  )
    throw new S3Error(
      'NotImplemented',
      'Ringstore has no ACLs, so it cannot change one. "ringstore s3 credentials --volume" makes a key for one bucket.',
    )
  call.exchange.reply(200)
}

export async function checkObject({ key, signal }: S3Call, { objects }: Volume): Promise<void> {
  if (key !== '' && (await objects.get(key, { signal })) === undefined) throw noSuchKey(key)
}

function grant(type: string, grantee: Child, permission: string): Markup {
  const attributes = { 'xmlns:xsi': 'http://www.w3.org/2001/XMLSchema-instance', 'xsi:type': type }
  return tag('Grant', element('Grantee', attributes, grantee), tag('Permission', permission))
}
