import { randomBytes } from 'node:crypto'
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs'
import { beforeAll, expect, test } from 'vitest'
import { MiB, sdkFor, sharedRing } from './support/clients.js'

const { nodes, workspace } = sharedRing()
const refused = (call, name, status) =>
  expect(call).rejects.toMatchObject({ name, ...(status && { $metadata: { httpStatusCode: status } }) })
const headersOf = (call) => call.then(expect.unreachable, (error) => error.$response.headers)

let clients, s3

beforeAll(async () => {
  clients = await Promise.all(
    nodes.map(async (node) => sdkFor(await node.json('s3', 'credentials'), { maxAttempts: 1 })),
  )
  ;[s3] = clients
})

async function bucket(Bucket, Status) {
  await s3.createBucket({ Bucket })
  if (Status) await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status } })
  return Bucket
}

async function read(object) {
  return (await s3.getObject(object)).Body.transformToString()
}

/** What CompleteMultipartUpload takes. */
async function uploaded(object, bodies, options = {}) {
  const { UploadId } = await s3.createMultipartUpload({ ...object, ...options })
  const { ChecksumAlgorithm } = options
  async function put(Body, index) {
    const PartNumber = index + 1
    const { ETag, ChecksumSHA256 } = await s3.uploadPart({ ...object, UploadId, PartNumber, Body, ChecksumAlgorithm })
    return { PartNumber, ETag, ChecksumSHA256 }
  }
  return { ...object, UploadId, MultipartUpload: { Parts: await Promise.all(bodies.map(put)) } }
}

test('three gateways race to create a key 1,000 times, and each time exactly one wins', async () => {
  const Bucket = await bucket('raced')
  await nodes[2].text('volume', 'open', await nodes[0].text('volume', 'share', Bucket, '--write'), Bucket)
  const winners = {}
  let rounds = 0
  async function race() {
    while (rounds < 1000) {
      const Key = `lock-${rounds++}`
      const outcomes = await Promise.allSettled(
        clients.map((client, index) => client.putObject({ Bucket, Key, Body: `gateway ${index}`, IfNoneMatch: '*' })),
      )
      const names = outcomes.map(({ reason }) => reason?.name ?? 'won')
      expect(
        names.filter((name) => name !== 'PreconditionFailed'),
        Key,
      ).toEqual(['won'])
      winners[Key] = outcomes[names.indexOf('won')].value.ETag
    }
  }
  await Promise.all(Array.from({ length: 50 }, race))
  const { Contents } = await clients[2].listObjectsV2({ Bucket })
  expect(Object.fromEntries(Contents.map(({ Key, ETag }) => [Key, ETag]))).toEqual(winners)
  expect([Contents.length, new Set(Object.values(winners)).size > 1]).toEqual([1000, true])
})

test('If-Match and If-None-Match guard a put, a copy, an upload and a delete', async () => {
  const Bucket = await bucket('guarded')
  const object = { Bucket, Key: 'key' }
  await refused(s3.putObject({ ...object, Body: '', IfMatch: '"a"' }), 'NoSuchKey', 404)
  await refused(s3.deleteObject({ ...object, IfMatch: '*' }), 'NoSuchKey', 404)
  const first = await s3.putObject({ ...object, Body: 'first', IfNoneMatch: '*' })
  const { ETag } = await clients[1].putObject({ ...object, Body: 'second', IfMatch: first.ETag })
  await s3.putObject({ Bucket, Key: 'source', Body: 'copied' })
  const [copy, upload] = [{ ...object, CopySource: `${Bucket}/source` }, await uploaded(object, ['joined'])]
  for (const condition of [{ IfMatch: first.ETag }, { IfNoneMatch: '*' }]) {
    await refused(s3.putObject({ ...object, Body: randomBytes(50_000), ...condition }), 'PreconditionFailed', 412)
    await refused(s3.copyObject({ ...copy, ...condition }), 'PreconditionFailed', 412)
    await refused(s3.completeMultipartUpload({ ...upload, ...condition }), 'PreconditionFailed', 412)
  }
  await refused(s3.deleteObject({ ...object, IfMatch: first.ETag }), 'PreconditionFailed', 412)
  await refused(s3.putObject({ ...object, Body: '', IfNoneMatch: ETag }), 'NotImplemented')
  expect(await read(object)).toBe('second')

  const { CopyObjectResult: copied } = await s3.copyObject({ ...copy, IfMatch: ETag.replaceAll('"', '') })
  const complete = () => s3.completeMultipartUpload({ ...upload, IfMatch: copied.ETag })
  const joined = await complete()
  expect((await complete()).ETag).toBe(joined.ETag)
  const Objects = [{ Key: 'key', ETag: joined.ETag }, { Key: 'source', ETag }, { Key: 'none' }]
  expect(await s3.deleteObjects({ Bucket, Delete: { Objects } })).toMatchObject({
    Deleted: [{ Key: 'key' }, { Key: 'none' }],
    Errors: [{ Key: 'source', Code: 'PreconditionFailed' }],
  })
  expect((await s3.listObjectsV2({ Bucket })).Contents).toMatchObject([{ Key: 'source' }])
})

test('versions are read, copied and deleted by their ids, and a delete leaves a marker', async () => {
  const Bucket = await bucket('versions')
  const object = { Bucket, Key: 'key' }
  expect((await s3.getBucketVersioning({ Bucket })).Status).toBeUndefined()
  expect((await s3.putObject({ ...object, Body: 'before' })).VersionId).toBeUndefined()
  await refused(s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'On' } }), 'MalformedXML')
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } })
  const one = await clients[1].putObject({ ...object, Body: 'one' })
  const two = await s3.completeMultipartUpload(await uploaded(object, ['two']))
  const marker = await s3.deleteObject(object)
  const at = ({ VersionId }) => ({ ...object, VersionId })
  expect(await Promise.all([{ VersionId: 'null' }, one, two].map((each) => read(at(each))))).toEqual([
    'before',
    'one',
    'two',
  ])
  const marked = { 'x-amz-delete-marker': 'true', 'x-amz-version-id': marker.VersionId }
  expect(await headersOf(s3.headObject(object))).toMatchObject(marked)
  await refused(s3.getObject(object), 'NoSuchKey')
  await refused(s3.getObject(at(marker)), 'MethodNotAllowed', 405)
  await refused(s3.getObject({ ...at(one), Key: 'other' }), 'NoSuchVersion', 404)
  await refused(s3.getObject(at({ VersionId: 'nonsense' })), 'InvalidArgument')
  await refused(s3.deleteObject({ ...object, IfMatch: '*' }), 'PreconditionFailed')
  const from = ({ VersionId }) => ({ ...object, CopySource: `${Bucket}/key?versionId=${VersionId}` })
  await refused(s3.copyObject(from(marker)), 'InvalidRequest')
  await refused(s3.deleteBucket({ Bucket }), 'BucketNotEmpty')
  expect(await s3.listObjectVersions({ Bucket })).toMatchObject({
    DeleteMarkers: [{ VersionId: marker.VersionId, IsLatest: true }],
    Versions: [two.VersionId, one.VersionId, 'null'].map((VersionId) => ({ VersionId, IsLatest: false })),
  })

  expect(await s3.deleteObject(at(marker))).toMatchObject({ DeleteMarker: true, VersionId: marker.VersionId })
  expect((await s3.headObject(object)).VersionId).toBe(two.VersionId)
  const restored = await s3.copyObject(from(one))
  expect([restored.CopySourceVersionId, await read(at(restored))]).toEqual([one.VersionId, 'one'])

  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Suspended' } })
  expect((await clients[1].getBucketVersioning({ Bucket })).Status).toBe('Suspended')
  await s3.putObject({ ...object, Body: 'suspended' })
  expect(await read(at({ VersionId: 'null' }))).toBe('suspended')
  expect(await s3.deleteObject(object)).toMatchObject({ DeleteMarker: true, VersionId: 'null' })
  const { Versions } = await s3.listObjectVersions({ Bucket })
  expect(Versions.map(({ VersionId }) => VersionId)).toEqual([restored, two, one].map(({ VersionId }) => VersionId))
})

/** Pushes one file, which is dated at the start of a year. */
async function push({ Bucket, Key }, content, year) {
  const [folder, date] = [`${workspace.root}/${Bucket}`, new Date(`${year}-01-01`)]
  mkdirSync(folder, { recursive: true })
  writeFileSync(`${folder}/${Key}`, content)
  utimesSync(`${folder}/${Key}`, date, date)
  await nodes[0].text('volume', 'push', folder, Bucket)
}

const secondAfter = (date) => expect.poll(() => Date.now()).toBeGreaterThan(+date + 1000)
const unchanged = (object) => expect(read(object)).rejects.toMatchObject({ $metadata: { httpStatusCode: 304 } })

test('a version is dated when it was made, and one that was deleted can be restored', async () => {
  const object = { Bucket: await bucket('dated', 'Enabled'), Key: 'key' }
  const startMs = Date.now() - 1000
  await push(object, 'good', 2020)
  const [good, snapshot] = [
    await s3.headObject(object),
    (await nodes[0].json('volume', 'log', object.Bucket, object.Key))[0].id,
  ]
  expect(+good.LastModified).toBeGreaterThan(startMs)
  await secondAfter(good.LastModified)
  await push(object, 'BAD!', 2021)
  const bad = await s3.headObject(object)
  await unchanged({ ...object, VersionId: good.VersionId, IfModifiedSince: good.LastModified })
  await s3.deleteObject({ ...object, VersionId: good.VersionId })
  await secondAfter(bad.LastModified)
  await nodes[0].text('volume', 'restore', object.Bucket, snapshot, object.Key)
  expect(await read({ ...object, IfModifiedSince: bad.LastModified })).toBe('good')
  const restored = await s3.headObject(object)
  expect(+restored.LastModified).toBeGreaterThan(+bad.LastModified)
  await unchanged({ ...object, IfModifiedSince: restored.LastModified })
  const { Versions } = await s3.listObjectVersions({ Bucket: object.Bucket })
  expect(Versions.map(({ LastModified }) => LastModified)).toEqual([restored.LastModified, bad.LastModified])

  await secondAfter(restored.LastModified)
  await s3.deleteObject({ ...object, VersionId: restored.VersionId })
  expect(await read({ ...object, IfModifiedSince: restored.LastModified })).toBe('BAD!')
  expect((await s3.headObject(object)).LastModified).toEqual(bad.LastModified)
})

test('with no versioning a file shows its own time, and a change that this hides gets no 304', async () => {
  const object = { Bucket: await bucket('undated'), Key: 'key' }
  await push(object, 'first', 2021)
  const { LastModified } = await s3.headObject(object)
  expect(LastModified).toEqual(new Date('2021-01-01'))
  for (const year of [2020, 2021]) {
    await push(object, `of ${year}`, year)
    expect(await read({ ...object, IfModifiedSince: LastModified })).toBe(`of ${year}`)
  }
  await unchanged({ ...object, IfModifiedSince: new Date() })
})

test('a bucket can be emptied page by page, and then removed', async () => {
  const Bucket = await bucket('emptied')
  const keys = ['a', 'b/1', 'b/2', 'c +']
  const putAll = () => Promise.all(keys.map((Key) => s3.putObject({ Bucket, Key, Body: Key })))
  await putAll()
  await s3.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: 'Enabled' } })
  await putAll().then(putAll)
  const { Deleted } = await s3.deleteObjects({ Bucket, Delete: { Objects: [{ Key: 'b/1' }, { Key: 'b/2' }] } })
  expect(Deleted[0]).toEqual({ Key: 'b/1', DeleteMarker: true, DeleteMarkerVersionId: expect.any(String) })
  expect((await s3.listObjectVersions({ Bucket, Delimiter: '/' })).CommonPrefixes).toEqual([{ Prefix: 'b/' }])
  expect((await s3.listObjectsV2({ Bucket, Delimiter: '/' })).CommonPrefixes).toBeUndefined()
  let count = 0
  for (let page = { IsTruncated: true }; page.IsTruncated;) {
    const { NextKeyMarker: KeyMarker, NextVersionIdMarker: VersionIdMarker } = page
    page = await s3.listObjectVersions({ Bucket, MaxKeys: 2, KeyMarker, VersionIdMarker })
    const Objects = [...(page.Versions ?? []), ...(page.DeleteMarkers ?? [])].map(({ Key, VersionId }) => ({
      Key,
      VersionId,
    }))
    count += (await s3.deleteObjects({ Bucket, Delete: { Objects } })).Deleted.length
  }
  expect(count).toBe(14)
  await s3.deleteBucket({ Bucket })
})

test('tags belong to a version, and go with a copy', async () => {
  const Bucket = await bucket('tagged', 'Enabled')
  const object = { Bucket, Key: 'key' }
  const tagsOf = async (options) => (await clients[1].getObjectTagging({ ...object, ...options })).TagSet
  const { VersionId } = await s3.putObject({ ...object, Body: '', Tagging: 'b=%C3%A9+1&a' })
  expect(await tagsOf()).toEqual([
    { Key: 'a', Value: '' },
    { Key: 'b', Value: 'é 1' },
  ])
  const largest = Array.from({ length: 10 }, (_, index) => ({ Key: index + '語'.repeat(127), Value: '語'.repeat(256) }))
  await s3.completeMultipartUpload(await uploaded(object, ['part'], { Tagging: 'c=3' }))
  await s3.putObjectTagging({ ...object, VersionId, Tagging: { TagSet: largest } })
  expect([await tagsOf(), await tagsOf({ VersionId })]).toEqual([[{ Key: 'c', Value: '3' }], largest])
  await refused(
    s3.putObjectTagging({ ...object, Tagging: { TagSet: [...largest, { Key: 'k', Value: '' }] } }),
    'InvalidTag',
  )
  await refused(s3.putObjectTagging({ Bucket, Key: 'none', Tagging: { TagSet: [] } }), 'NoSuchKey')

  const CopySource = `${Bucket}/key?versionId=${VersionId}`
  for (const target of [Bucket, await bucket('tagged-too')]) {
    const copy = { Bucket: target, Key: 'copy' }
    await s3.copyObject({ ...copy, CopySource })
    expect((await s3.headObject(copy)).TagCount).toBe(10)
    await s3.copyObject({ ...copy, CopySource, TaggingDirective: 'REPLACE', Tagging: 'd=4' })
    expect(await tagsOf(copy)).toEqual([{ Key: 'd', Value: '4' }])
    await s3.putObject({ ...copy, Body: '' })
    expect(await tagsOf(copy)).toEqual([])
  }
  await s3.deleteObjectTagging(object)
  expect([await tagsOf(), (await s3.listObjectVersions({ Bucket, Prefix: 'key' })).Versions.length]).toEqual([[], 2])
})

test('lifecycle rules read back as they were put, and an object says when it expires', async () => {
  const Bucket = await bucket('lifecycle')
  const put = (Rules) => s3.putBucketLifecycleConfiguration({ Bucket, LifecycleConfiguration: { Rules } })
  const [Status, Tags] = ['Enabled', [{ Key: 'a', Value: 'b' }]]
  const Rules = [
    { ID: 'logs', Status, Filter: { Prefix: 'logs/' }, Expiration: { Days: 2 } },
    { ID: 'dated', Status: 'Disabled', Prefix: '', Expiration: { Date: new Date('2020-01-01') } },
    { ID: 'and', Status, Filter: { And: { Prefix: 'p', Tags, ObjectSizeGreaterThan: 5 } }, Expiration: { Days: 1 } },
    {
      ID: 'tidy',
      Status,
      Filter: {},
      Expiration: { ExpiredObjectDeleteMarker: true },
      NoncurrentVersionExpiration: { NoncurrentDays: 30, NewerNoncurrentVersions: 3 },
      AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 },
    },
  ]
  await put(Rules)
  for (const [rules, name] of [
    [[{ ...Rules[0], Expiration: { Days: 0 } }], 'InvalidArgument'],
    [[{ ...Rules[0], Expiration: { Date: new Date('2030-01-01T12:00Z') } }], 'InvalidArgument'],
    [[Rules[0], Rules[0]], 'InvalidArgument'],
    [[{ ...Rules[0], Expiration: undefined }], 'InvalidRequest'],
    [[{ ...Rules[0], Filter: { Prefix: 'a', Tag: Tags[0] } }], 'MalformedXML'],
    [[{ ...Rules[3], Filter: { Tag: Tags[0] } }], 'InvalidRequest'],
    [[{ ...Rules[0], Transitions: [{ Days: 1, StorageClass: 'GLACIER' }] }], 'NotImplemented'],
  ])
    await refused(put(rules), name)
  // Without the element Prefix around it, the text would otherwise pick every object.
  const careless = sdkFor(await nodes[0].json('s3', 'credentials'), { maxAttempts: 1 })
  const dropPrefix = (next) => (given) => {
    given.request.body = given.request.body.replace(/<\/?Prefix>/g, '')
    return next(given)
  }
  careless.middlewareStack.add(dropPrefix, { step: 'build', priority: 'high' })
  await refused(
    careless.putBucketLifecycleConfiguration({ Bucket, LifecycleConfiguration: { Rules: [Rules[0]] } }),
    'MalformedXML',
  )
  expect((await clients[1].getBucketLifecycleConfiguration({ Bucket })).Rules).toEqual(Rules)

  const { Expiration } = await s3.putObject({ Bucket, Key: 'logs/a', Body: '' })
  const days =
    (Date.parse(/^expiry-date="(.+ 00:00:00 GMT)", rule-id="logs"$/.exec(Expiration)[1]) - Date.now()) / 86_400_000
  expect(Math.abs(days - 2.5)).toBeLessThan(0.51)
  expect((await s3.headObject({ Bucket, Key: 'logs/a' })).Expiration).toBe(Expiration)
  expect((await s3.putObject({ Bucket, Key: 'other', Body: '' })).Expiration).toBeUndefined()
  await s3.deleteBucketLifecycle({ Bucket })
  await refused(s3.getBucketLifecycleConfiguration({ Bucket }), 'NoSuchLifecycleConfiguration', 404)
})

test('an object is read part by part, and its attributes list the parts', async () => {
  const Bucket = await bucket('parts')
  const [object, plain] = [
    { Bucket, Key: 'key' },
    { Bucket, Key: 'plain' },
  ]
  const upload = await uploaded(object, [Buffer.alloc(5 * MiB), 'tail'], { ChecksumAlgorithm: 'SHA256' })
  const { ETag, ChecksumSHA256 } = await s3.completeMultipartUpload(upload)
  const last = { ...upload.MultipartUpload.Parts[1], ETag: undefined }
  const part = await s3.getObject({ ...object, PartNumber: 2 })
  expect([await part.Body.transformToString(), part.PartsCount, part.ContentRange, part.ChecksumSHA256]).toEqual([
    'tail',
    2,
    `bytes ${5 * MiB}-${5 * MiB + 3}/${5 * MiB + 4}`,
    last.ChecksumSHA256,
  ])
  expect((await s3.headObject({ ...object, PartNumber: 1 })).ContentLength).toBe(5 * MiB)
  await refused(s3.getObject({ ...object, PartNumber: 3 }), 'InvalidPartNumber', 416)
  await refused(s3.getObject({ ...object, PartNumber: 1, Range: 'bytes=0-1' }), 'InvalidRequest')
  const ObjectAttributes = ['ETag', 'Checksum', 'ObjectParts', 'ObjectSize', 'StorageClass']
  expect(await s3.getObjectAttributes({ ...object, ObjectAttributes, PartNumberMarker: '1' })).toMatchObject({
    ETag: ETag.replaceAll('"', ''),
    Checksum: { ChecksumSHA256: ChecksumSHA256.replace('-2', ''), ChecksumType: 'COMPOSITE' },
    ObjectParts: {
      TotalPartsCount: 2,
      IsTruncated: false,
      Parts: [{ PartNumber: 2, Size: 4, ChecksumSHA256: last.ChecksumSHA256 }],
    },
    ObjectSize: 5 * MiB + 4,
    StorageClass: 'STANDARD',
  })

  await s3.putObject({ ...plain, Body: 'whole', ContentEncoding: 'gzip, aws-chunked' })
  expect([await read({ ...plain, PartNumber: 1 }), (await s3.headObject(plain)).ContentEncoding]).toEqual([
    'whole',
    'gzip',
  ])
  const { $metadata: _, ...attributes } = await s3.getObjectAttributes({
    ...plain,
    ObjectAttributes: ['ObjectSize', 'ObjectParts'],
  })
  expect(attributes).toEqual({ ObjectSize: 5, LastModified: expect.any(Date) })
  const { UploadId } = await s3.createMultipartUpload(object)
  const copy = (CopySourceRange) =>
    s3.uploadPartCopy({ ...object, UploadId, PartNumber: 1, CopySource: `${Bucket}/plain`, CopySourceRange })
  await refused(copy('bytes=0-5'), 'InvalidRange')
  await refused(copy('0-2'), 'InvalidArgument')
  for (const MultipartUpload of [undefined, { Parts: [{ PartNumber: 1, ETag: 'abc' }] }])
    await refused(s3.completeMultipartUpload({ ...object, UploadId: 'unknown', MultipartUpload }), 'NoSuchUpload', 404)
})
