import { codeOf, InvalidInputError } from '../../errors.ts'
import { encoded } from '../../web/url-paths.ts'
import { MAX_S3_XML_BYTES, S3 } from '../limits.ts'
import { fields, tag } from '../markup.ts'
import { elementsIn, readXml, textIn } from '../xml.ts'
import type { S3Call } from './call.ts'
import { notImplemented, S3Error } from './errors.ts'
import { isoTime } from './metadata.ts'
import { payloadOf } from './payload.ts'

export const OWNER_ID = 'ringstore'
export const OWNER = fields({ ID: OWNER_ID, DisplayName: OWNER_ID })
const REGION = 'us-east-1'

/** S3's rules for a new bucket. Its SDKs take some of the reserved names for other services, and send their calls there. */
const NAME_FAULTS: [RegExp, string][] = [
  [/^(?![a-z\d.-]{3,63}$)/, 'has 3 to 63 small letters, digits, dots and hyphens'],
  [/^[.-]|[.-]$/, 'begins and ends with a letter or digit'],
  [/\.\./, 'has no two dots together'],
  [/^\d{1,3}(\.\d{1,3}){3}$/, 'cannot look like an IP address'],
  [/^(xn--|sthree-|amzn-s3-demo-)/, 'cannot begin with xn--, sthree- or amzn-s3-demo-'],
  [/(-s3alias|--ol-s3|\.mrap|--x-s3|--table-s3)$/, 'cannot end with -s3alias, --ol-s3, .mrap, --x-s3 or --table-s3'],
]

export async function listBuckets(call: S3Call): Promise<void> {
  const { params, signal } = call
  const [prefix = '', after = ''] = [params.get('prefix'), params.get('continuation-token')]
  const most = call.count('max-buckets', S3.pageBuckets)
  if (most < 1 || most > S3.pageBuckets)
    throw new S3Error('InvalidArgument', `max-buckets has to be from 1 to ${S3.pageBuckets}.`)
  const volumes = (params.get('bucket-region') ?? REGION) === REGION ? await call.volumes.list(signal) : []
  const found = volumes
    .map(({ name = '', createdAtMs }) => ({ Name: name, CreationDate: isoTime(createdAtMs), BucketRegion: REGION }))
    .filter(({ Name }) => Name.startsWith(prefix) && Name > after)
    .sort((a, b) => (a.Name < b.Name ? -1 : 1))
  const page = found.slice(0, most)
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
  const region = textIn(configuration, 'LocationConstraint')?.trim() || REGION

  /** S3 lets an owner create a bucket again, but only in us-east-1. It would also reset the ACL, which a volume cannot. */
  async function isThere(): Promise<boolean> {
    call.volumes.forget()
    const volume = await call.volumes.find(bucket)
    if (volume === undefined) return false
    const acl = call.header('x-amz-acl')
    if (region === REGION && (!acl || (acl === 'public-read') === volume.public)) return true
    throw new S3Error('BucketAlreadyOwnedByYou', 'You have a volume of that name.', undefined, { BucketName: bucket })
  }

  // Clients such as rclone create their bucket before each upload, so a key for this one gets the usual answer.
  if (!(await isThere())) {
    call.volumes.checkMayManage()
    if (call.header('x-amz-acl') === 'public-read')
      throw notImplemented('ACLs. Use "ringstore volume create NAME --public"')
    const fault = NAME_FAULTS.find(([pattern]) => pattern.test(bucket))?.[1]
    if (fault !== undefined)
      throw new S3Error('InvalidBucketName', `A bucket's name ${fault}.`, undefined, { BucketName: bucket })
    await call.node.volumes.create(bucket, { w, signal }).catch(async (error: unknown) => {
      if (!(error instanceof InvalidInputError)) throw error
      // Another request may have created it meanwhile.
      if (!(await isThere())) throw new S3Error('BucketAlreadyExists', error.message)
    })
    call.volumes.forget()
  }
  call.exchange.reply(200, { location: `/${encoded(bucket)}` })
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
