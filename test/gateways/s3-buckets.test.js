import { Readable } from 'node:stream'
import { beforeAll, expect, test } from 'vitest'
import { OutcomeUnknownError } from '../../src/errors.ts'
import { asS3Error } from '../../src/gateways/s3/errors.ts'
import { sdkFor, send, sharedRing } from './support/clients.js'

const { nodes } = sharedRing()
const [closed, open] = [{ Bucket: 'asked' }, { Bucket: 'asked-public' }]
const refused = (call, name) => expect(call).rejects.toMatchObject({ name })

let access, s3

beforeAll(async () => {
  ;[access] = await Promise.all([
    nodes[0].json('s3', 'credentials'),
    nodes[0].text('volume', 'create', open.Bucket, '--public'),
  ])
  s3 = sdkFor(access, { maxAttempts: 1 })
  await Promise.all([1, 2, 3].map(() => s3.createBucket(closed)))
  await s3.putObject({ ...closed, Key: 'doc', Body: 'text' })
})

test('creating your own bucket again changes nothing, and a new name follows the rules of S3', async () => {
  expect(await s3.createBucket({ ...closed, ACL: 'private' })).toMatchObject({ Location: '/asked' })
  expect((await s3.listObjectsV2(closed)).KeyCount).toBe(1)
  const elsewhere = { CreateBucketConfiguration: { LocationConstraint: 'eu-west-1' } }
  for (const again of [
    { ...closed, ...elsewhere },
    { ...closed, ACL: 'public-read' },
    { ...open, ACL: 'private' },
  ])
    await refused(s3.createBucket(again), 'BucketAlreadyOwnedByYou')
  for (const Bucket of ['No_Good', 'ab', 'a'.repeat(64), '-ab', 'ab.', 'a..b', '192.168.5.4', 'xn--a', 'a-s3alias'])
    await refused(s3.createBucket({ Bucket }), 'InvalidBucketName')

  const first = await s3.listBuckets({ Prefix: 'asked', MaxBuckets: 1, BucketRegion: 'us-east-1' })
  const rest = await s3.listBuckets({ Prefix: 'asked', ContinuationToken: first.ContinuationToken })
  expect([first.Buckets, rest.Buckets]).toMatchObject([[{ Name: closed.Bucket }], [{ Name: open.Bucket }]])
  await refused(s3.listBuckets({ MaxBuckets: 0 }), 'InvalidArgument')
})

test('a question about a feature that volumes lack gets what S3 says of a bucket without it', async () => {
  const absent = {
    getBucketPolicy: 'NoSuchBucketPolicy',
    getBucketEncryption: 'ServerSideEncryptionConfigurationNotFoundError',
    getObjectLockConfiguration: 'ObjectLockConfigurationNotFoundError',
    getBucketReplication: 'ReplicationConfigurationNotFoundError',
    getBucketWebsite: 'NoSuchWebsiteConfiguration',
    getBucketTagging: 'NoSuchTagSet',
    getObjectRetention: 'InvalidRequest',
    getObjectLegalHold: 'InvalidRequest',
    getBucketMetricsConfiguration: 'NoSuchConfiguration',
  }
  const answers = {
    getBucketAccelerateConfiguration: {},
    getBucketLogging: {},
    getBucketNotificationConfiguration: {},
    getBucketRequestPayment: { Payer: 'BucketOwner' },
    getBucketPolicyStatus: { PolicyStatus: { IsPublic: false } },
    getBucketOwnershipControls: { OwnershipControls: { Rules: [{ ObjectOwnership: 'BucketOwnerEnforced' }] } },
    listBucketInventoryConfigurations: { IsTruncated: false },
    deleteBucketPolicy: {},
    deleteBucketEncryption: {},
  }
  for (const [call, code] of Object.entries(absent)) await refused(s3[call]({ ...closed, Key: 'doc', Id: 'x' }), code)
  for (const [call, answer] of Object.entries(answers))
    expect(await s3[call](closed)).toEqual({ ...answer, $metadata: expect.anything() })
  for (const call of Object.keys({ ...absent, ...answers }))
    await refused(s3[call]({ Bucket: 'not-asked', Key: 'doc', Id: 'x' }), 'NoSuchBucket')
})

test('ACLs tell who can read a volume, and no call pretends to change that', async () => {
  const [own, everyone] = await Promise.all([s3.getObjectAcl({ ...closed, Key: 'doc' }), s3.getBucketAcl(open)])
  const owner = { Grantee: { Type: 'CanonicalUser', ID: own.Owner.ID }, Permission: 'FULL_CONTROL' }
  expect(own.Grants).toMatchObject([owner])
  expect(everyone.Grants).toMatchObject([
    owner,
    { Grantee: { URI: expect.stringMatching(/AllUsers$/) }, Permission: 'READ' },
  ])
  expect((await s3.getBucketPolicyStatus(open)).PolicyStatus).toEqual({ IsPublic: true })
  await refused(s3.getObjectAcl({ ...closed, Key: 'absent' }), 'NoSuchKey')

  for (const [bucket, other, AccessControlPolicy, ACL] of [
    [closed, open, own, 'private'],
    [open, closed, everyone, 'public-read'],
  ]) {
    const { PublicAccessBlockConfiguration } = await s3.getPublicAccessBlock(bucket)
    expect(Object.values(PublicAccessBlockConfiguration)).toEqual(Array(4).fill(bucket === closed))
    for (const [call, setting] of [
      ['putBucketAcl', { AccessControlPolicy }],
      ['putBucketAcl', { ACL }],
      ['putPublicAccessBlock', { PublicAccessBlockConfiguration }],
    ]) {
      await s3[call]({ ...bucket, ...setting })
      await refused(s3[call]({ ...other, ...setting }), 'NotImplemented')
    }
  }
  for (const call of ['deleteBucketPolicy', 'deleteBucketWebsite']) await refused(s3[call](open), 'NotImplemented')
})

test("a bucket's tags are seen from every node", async () => {
  const other = sdkFor(await nodes[1].json('s3', 'credentials'))
  const put = (TagSet) => s3.putBucketTagging({ ...open, Tagging: { TagSet } })
  const tags = Array.from({ length: 50 }, (_, index) => ({ Key: `é ${100 + index}`, Value: 'v'.repeat(256) }))
  await put(tags)
  for (const bad of [[tags[0], tags[0]], [{ Key: 'aws:x', Value: '' }], [{ Key: 'k'.repeat(129), Value: '' }]])
    await refused(put(bad), 'InvalidTag')
  await expect(put([...tags, { Key: 'more', Value: '' }])).rejects.toMatchObject({ $metadata: { httpStatusCode: 400 } })
  expect((await other.getBucketTagging(open)).TagSet).toEqual(tags)
  await other.deleteBucketTagging(open)
  await refused(s3.getBucketTagging(open), 'NoSuchTagSet')
})

test('every answer names its request, and an error has the same id in its body', async () => {
  const { headers, text } = await send(access.endpoint, '/asked/doc')
  expect(text).toContain(`<Resource>/asked/doc</Resource><RequestId>${headers['x-amz-request-id']}</RequestId>`)
  const { requestId } = (await s3.headBucket(closed)).$metadata
  expect(requestId).toMatch(/^[\dA-F]{16}$/)
  expect(requestId).not.toBe(headers['x-amz-request-id'])
})

test('"gzip, aws-chunked" is stored as "gzip", whether or not the body comes in chunks', async () => {
  const object = { ...open, Key: 'encoded' }
  for (const options of [
    { Body: 'bytes', ContentEncoding: 'gzip, aws-chunked' },
    { Body: Readable.from(['bytes']), ContentLength: 5, ContentEncoding: 'gzip' },
  ]) {
    await s3.putObject({ ...object, ...options })
    const { ContentEncoding, Body } = await s3.getObject(object)
    expect([ContentEncoding, await Body.transformToString()]).toEqual(['gzip', 'bytes'])
  }
})

test('a write whose outcome is unknown is a 500 that says so, and not a 503', () => {
  expect(asS3Error(new OutcomeUnknownError(new Error('No host answered.'), async () => {}))).toMatchObject({
    status: 500,
    code: 'InternalError',
    message: expect.stringMatching(/may or may not have taken effect.*Read what is there/),
  })
})
