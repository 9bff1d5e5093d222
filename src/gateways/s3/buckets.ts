import { codeOf, InvalidInputError } from '../../errors.ts'
import { MAX_S3_XML_BYTES } from '../limits.ts'
import { fields, tag } from '../markup.ts'
import { elementsIn, readXml } from '../xml.ts'
import type { S3Call } from './call.ts'
import { notImplemented, S3Error } from './errors.ts'
import { isoTime } from './metadata.ts'
import { payloadOf } from './payload.ts'

export const OWNER = fields({ ID: 'ringstore', DisplayName: 'ringstore' })
const REGION = 'us-east-1'

export async function listBuckets(call: S3Call): Promise<void> {
  const { params, signal } = call
  const [prefix = '', after = ''] = [params.get('prefix'), params.get('continuation-token')]
  const found = (await call.volumes.list(signal))
    .map(({ name = '', createdAtMs }) => ({ Name: name, CreationDate: isoTime(createdAtMs) }))
    .filter(({ Name }) => Name.startsWith(prefix) && Name > after)
    .sort((a, b) => (a.Name < b.Name ? -1 : 1))
  const page = found.slice(0, call.count('max-buckets', found.length))
  const Buckets = page.map((bucket) => tag('Bucket', fields(bucket)))
  const ContinuationToken = page.length < found.length ? page.at(-1)?.Name : undefined
  call.answer(
    'ListAllMyBucketsResult',
    fields({ Owner: OWNER, Buckets, ContinuationToken, Prefix: params.get('prefix') }),
  )
}

export async function createBucket(call: S3Call): Promise<void> {
  const { bucket, signal } = call
  const w = call.volumes.leniency.minCopies
  const configuration = await readXml(payloadOf(call).chunks, MAX_S3_XML_BYTES)
  const setting = elementsIn(configuration).find(({ name }) => name !== 'LocationConstraint')
  if (setting !== undefined) throw notImplemented(`the bucket setting ${setting.name}`)
  call.volumes.forget()
  // Clients such as rclone create their bucket before each upload, so a key for this one gets the usual answer.
  if ((await call.volumes.find(bucket)) !== undefined)
    throw new S3Error('BucketAlreadyOwnedByYou', 'You have a volume of that name.')
  call.volumes.checkMayManage()
  if (call.header('x-amz-acl') === 'public-read')
    throw notImplemented('ACLs. Use "ringstore volume create NAME --public"')
  if (!/^[a-z\d][a-z\d.-]{1,61}[a-z\d]$/.test(bucket) || bucket.includes('..'))
    throw new S3Error('InvalidBucketName', "A bucket's name has 3 to 63 small letters, digits, dots and hyphens.")
  await call.node.volumes.create(bucket, { w, signal }).catch((error: unknown) => {
    throw error instanceof InvalidInputError ? new S3Error('BucketAlreadyExists', error.message) : error
  })
  call.volumes.forget()
  call.exchange.reply(200, { location: `/${bucket}` })
}

export async function headBucket(call: S3Call): Promise<void> {
  call.volumes.forget()
  await call.volume()
  call.exchange.reply(200, { 'x-amz-bucket-region': REGION })
}

/** An empty LocationConstraint is how S3 says us-east-1. */
export async function getBucketLocation(call: S3Call): Promise<void> {
  await call.volume()
  call.answer('LocationConstraint', '')
}

export async function deleteBucket(call: S3Call): Promise<void> {
  const { bucket, signal } = call
  call.volumes.checkMayManage()
  if (!(await call.volume()).own)
    throw new S3Error('AccessDenied', 'The volume is someone else\'s. "ringstore volume rm" takes it off your list.')
  await call.node.volumes.remove(bucket, { ifEmpty: true, signal }).catch((error: unknown) => {
    throw codeOf(error) === 'ENOTEMPTY' ? new S3Error('BucketNotEmpty', 'The bucket still has objects in it.') : error
  })
  call.volumes.forget()
  call.exchange.reply(204)
}
