import { createHash, randomBytes } from 'node:crypto'
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { Readable } from 'node:stream'
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { beforeAll, expect, test } from 'vitest'
import { awsEnv, MiB, run, sdkFor, send, sharedRing, writeTree } from './support/clients.js'

const { workspace, nodes } = sharedRing()
const Bucket = 'calls'
const md5 = (bytes) => createHash('md5').update(bytes).digest('hex')
const refused = (call, name) => expect(call).rejects.toMatchObject({ name })

let access, s3

beforeAll(async () => {
  access = await nodes[0].json('s3', 'credentials')
  s3 = sdkFor(access, { maxAttempts: 1 })
  await s3.createBucket({ Bucket })
})

async function read(Key, options) {
  return Buffer.from(await (await s3.getObject({ Bucket, Key, ...options })).Body.transformToByteArray())
}

async function keysOf(options, client = s3) {
  const { Contents = [], CommonPrefixes = [] } = await client.listObjectsV2({ Bucket, ...options })
  return [...Contents.map(({ Key }) => Key), ...CommonPrefixes.map(({ Prefix }) => Prefix)]
}

/** A client whose requests are changed after they have been signed. */
function tampering(change) {
  const client = sdkFor(access, { maxAttempts: 1 })
  const middleware = (next) => async (args) => {
    await change(args.request)
    return next(args)
  }
  client.middlewareStack.add(middleware, { step: 'deserialize' })
  return client
}

test('a key is any text, and "a" can be beside "a/b"', async () => {
  const keys = [
    'odd/../x',
    'odd/./x',
    'odd//x',
    'odd/a',
    'odd/a b',
    'odd/a/',
    'odd/a/b',
    'odd/line\nbreak\r',
    'odd/\ufeff',
    'odd/\uff5e',
    'odd/🙂',
  ]
  for (const Key of [...keys, '/lead']) await s3.putObject({ Bucket, Key, Body: Key })
  for (const Key of [...keys, '/lead']) expect(String(await read(Key))).toBe(Key)
  expect(await keysOf({ Prefix: 'odd/' })).toEqual(keys)
  await s3.deleteObject({ Bucket, Key: 'odd/a' })
  expect(await keysOf({ Prefix: 'odd/a' })).toEqual(['odd/a b', 'odd/a/', 'odd/a/b'])
  await refused(s3.putObject({ Bucket, Key: 'k'.repeat(1025), Body: '' }), 'KeyTooLongError')

  const folder = workspace.path('pulled')
  const { status, stderr } = await nodes[0].run('volume', 'pull', Bucket, folder)
  expect([status, stderr]).toEqual([1, expect.stringContaining('odd/../x')])
  expect(readFileSync(`${folder}/odd/a/b`, 'utf8')).toBe('odd/a/b')
})

test('both kinds of listing page through keys and prefixes', async () => {
  for (const name of ['a', 'b/1', 'b/2', 'c+ %', 'd/1/2', 'e'])
    await s3.putObject({ Bucket, Key: `list/${name}`, Body: '' })
  const asked = { Bucket, Prefix: 'list/', Delimiter: '/', MaxKeys: 1 }
  const lists = [
    async (token) => s3.listObjects({ ...asked, Marker: token }).then((page) => [page, page.NextMarker]),
    async (token) =>
      s3.listObjectsV2({ ...asked, ContinuationToken: token }).then((page) => [page, page.NextContinuationToken]),
  ]
  for (const list of lists) {
    const found = []
    for (let page, token; page?.IsTruncated !== false;) {
      ;[page, token] = await list(token)
      found.push(page.Contents?.[0].Key ?? page.CommonPrefixes[0].Prefix)
    }
    expect(found).toEqual(['list/a', 'list/b/', 'list/c+ %', 'list/d/', 'list/e'])
  }
  expect(await keysOf({ Prefix: 'list/', StartAfter: 'list/b/2', EncodingType: 'url', Delimiter: '1' })).toEqual([
    'list/c%2B%20%25',
    'list/e',
    'list/d/1',
  ])
  await refused(s3.listObjectsV2({ Bucket: 'no-such-bucket' }), 'NoSuchBucket')
})

test('an object keeps its metadata, and is read by range and on conditions', async () => {
  const [Key, Body] = ['described', randomBytes(2 * MiB + 5)]
  const described = {
    ContentType: 'text/x-mine',
    CacheControl: 'max-age=5',
    ContentEncoding: 'br',
    Metadata: { colour: 'deep  blue' },
  }
  const { ETag } = await s3.putObject({
    Bucket,
    Key,
    Body: Readable.from([Body]),
    ContentLength: Body.length,
    ...described,
  })
  const head = await s3.headObject({ Bucket, Key })
  expect(head).toMatchObject({ ...described, ETag: `"${md5(Body)}"`, ContentLength: Body.length })
  expect(await read(Key, { Range: `bytes=${MiB - 2}-${MiB + 1}`, IfMatch: ETag })).toEqual(
    Body.subarray(MiB - 2, MiB + 2),
  )
  expect(await read(Key, { Range: 'bytes=-3' })).toEqual(Body.subarray(-3))
  await refused(read(Key, { Range: `bytes=${Body.length}-` }), 'InvalidRange')
  await refused(read(Key, { IfMatch: '"other"' }), 'PreconditionFailed')
  await refused(read(Key, { IfUnmodifiedSince: new Date(0) }), 'PreconditionFailed')
  for (const condition of [{ IfNoneMatch: ETag }, { IfModifiedSince: head.LastModified }])
    await expect(read(Key, condition)).rejects.toMatchObject({ $metadata: { httpStatusCode: 304 } })
  await refused(read('absent'), 'NoSuchKey')
  await refused(s3.putObject({ Bucket, Key, Body: '', Metadata: { big: 'x'.repeat(2048) } }), 'MetadataTooLarge')

  await s3.createBucket({ Bucket: 'copies' })
  const CopySource = `${Bucket}/${Key}`
  await s3.copyObject({ Bucket: 'copies', Key, CopySource })
  await s3.copyObject({ Bucket, Key, CopySource, MetadataDirective: 'REPLACE', Metadata: { new: '1' } })
  expect(await s3.headObject({ Bucket: 'copies', Key })).toMatchObject({ ...described, ETag })
  expect(await s3.headObject({ Bucket, Key }).then((now) => [now.ETag, now.Metadata])).toEqual([ETag, { new: '1' }])
  for (const where of [Bucket, 'copies']) expect(md5(await read(Key, { Bucket: where }))).toBe(md5(Body))
  await refused(s3.copyObject({ Bucket, Key: 'x', CopySource, CopySourceIfNoneMatch: ETag }), 'PreconditionFailed')
})

test.each(['CRC32', 'CRC32C', 'CRC64NVME', 'SHA1', 'SHA256'])(
  'a trailing %s is checked, and given back',
  async (ChecksumAlgorithm) => {
    const [Key, bytes] = [`sum ${ChecksumAlgorithm}`, Buffer.alloc(300_000, 'x')]
    const put = (client) =>
      client.putObject({ Bucket, Key, ChecksumAlgorithm, ContentLength: bytes.length, Body: Readable.from([bytes]) })
    const damaging = tampering((request) => {
      request.body = request.body.map((chunk) =>
        Buffer.from(Buffer.from(chunk).toString('latin1').replace('xxx', 'xyx'), 'latin1'),
      )
    })
    await refused(put(damaging), 'BadDigest')
    await refused(read(Key), 'NoSuchKey')

    const field = `Checksum${ChecksumAlgorithm}`
    const { [field]: checksum } = await put(s3)
    expect((await read(Key)).equals(bytes)).toBe(true)
    expect((await s3.headObject({ Bucket, Key, ChecksumMode: 'ENABLED' }))[field]).toBe(checksum ?? 'some checksum')
  },
)

test('a body that is altered or cut off stores nothing', async () => {
  const put = (client, options) => client.putObject({ Bucket, Key: 'broken', Body: 'right', ...options })
  await refused(put(tampering((request) => (request.body = 'wrong'))), 'XAmzContentSHA256Mismatch')
  await refused(put(s3, { ContentMD5: Buffer.alloc(16).toString('base64') }), 'BadDigest')
  const shortened = tampering((request) => (request.body = Readable.from(['5\r\nright\r\n'])))
  await refused(put(shortened, { Body: Readable.from(['right']), ContentLength: 5 }), 'IncompleteBody')

  async function* cutOff() {
    yield randomBytes(24 * MiB)
    yield randomBytes(1)
    throw new Error('The cable is out.')
  }
  const url = await getSignedUrl(s3, new PutObjectCommand({ Bucket, Key: 'broken' }))
  await expect(fetch(url, { method: 'PUT', body: cutOff(), duplex: 'half' })).rejects.toThrow(/fetch failed/)
  await s3.putObject({ Bucket, Key: 'broken after', Body: '' })
  expect(await keysOf({ Prefix: 'broken' })).toEqual(['broken after'])
})

test('an upload in parts is seen by no one until it is completed, and its checksum is that of the whole', async () => {
  const [Key, pieces] = ['parts/whole', [randomBytes(5 * MiB + 3), randomBytes(70)]]
  const whole = Buffer.concat(pieces)
  const { ChecksumCRC64NVME } = await s3.putObject({
    Bucket,
    Key: 'one piece',
    Body: whole,
    ChecksumAlgorithm: 'CRC64NVME',
  })
  const begin = async () => ({
    Bucket,
    Key,
    UploadId: (await s3.createMultipartUpload({ Bucket, Key, ChecksumAlgorithm: 'CRC64NVME', Metadata: { a: 'b' } }))
      .UploadId,
  })
  const [upload, abandoned] = [await begin(), await begin()]
  const copied = await s3.uploadPartCopy({
    ...upload,
    PartNumber: 2,
    CopySource: `${Bucket}/one%20piece`,
    CopySourceRange: `bytes=0-${5 * MiB + 2}`,
  })
  const part = async (PartNumber, Body) => ({
    PartNumber,
    ETag: (await s3.uploadPart({ ...upload, PartNumber, Body })).ETag,
  })
  const [tiny, first, last] = [
    await part(1, 'tiny'),
    { PartNumber: 2, ETag: copied.CopyPartResult.ETag },
    await part(7, pieces[1]),
  ]
  expect((await s3.listParts({ ...upload, PartNumberMarker: '1' })).Parts).toMatchObject([first, last])
  expect((await s3.listMultipartUploads({ Bucket })).Uploads).toHaveLength(2)
  expect(await keysOf({ Prefix: 'parts' })).toEqual([])

  const complete = (Parts, options) => s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts }, ...options })
  await refused(complete([last, first]), 'InvalidPartOrder')
  await refused(complete([tiny, first]), 'EntityTooSmall')
  await refused(complete([{ ...first, ETag: last.ETag }]), 'InvalidPart')
  await refused(complete([first], { ChecksumCRC64NVME }), 'BadDigest')
  const ETag = `"${md5(Buffer.from(pieces.map(md5).join(''), 'hex'))}-2"`
  for (const _ of ['first', 'repeated'])
    expect(await complete([first, last], { ChecksumCRC64NVME })).toMatchObject({ ETag, ChecksumCRC64NVME })
  expect(await s3.headObject({ Bucket, Key })).toMatchObject({ ETag, Metadata: { a: 'b' } })
  expect(md5(await read(Key))).toBe(md5(whole))
  expect(await read(Key, { Range: `bytes=${5 * MiB}-` })).toEqual(whole.subarray(5 * MiB))

  await s3.abortMultipartUpload(abandoned)
  await refused(s3.listParts(abandoned), 'NoSuchUpload')
  expect((await s3.listMultipartUploads({ Bucket })).Uploads).toBeUndefined()
})

test('nothing is served without a good signature', async () => {
  const Key = 'signed é+'
  const put = await getSignedUrl(s3, new PutObjectCommand({ Bucket, Key, Metadata: { from: 'url' } }))
  expect((await fetch(put, { method: 'PUT', body: 'secret' })).status).toBe(200)
  const presign = (options) =>
    getSignedUrl(s3, new GetObjectCommand({ Bucket, Key, ResponseContentType: 'text/css' }), options)
  const got = await fetch(await presign())
  expect([await got.text(), got.headers.get('content-type'), got.headers.get('x-amz-meta-from')]).toEqual([
    'secret',
    'text/css',
    'url',
  ])

  const answer = async (url) => (await fetch(url)).text()
  expect(await answer(await presign({ expiresIn: 60, signingDate: new Date(Date.now() - 120_000) }))).toMatch(
    /has expired/,
  )
  expect(await answer((await presign()).replace('signed', 'other'))).toMatch(/SignatureDoesNotMatch/)
  expect(await answer(put)).toMatch(/SignatureDoesNotMatch/)
  expect(await send(access.endpoint, `/${Bucket}`)).toMatchObject({
    status: 403,
    text: expect.stringContaining('AccessDenied'),
  })
  await refused(sdkFor({ ...access, secretAccessKey: 'wrong' }).listBuckets({}), 'SignatureDoesNotMatch')
  await refused(sdkFor({ ...access, accessKeyId: 'wrong' }).listBuckets({}), 'InvalidAccessKeyId')
  await refused(
    sdkFor(access, { systemClockOffset: -3_600_000, maxAttempts: 1 }).listBuckets({}),
    'RequestTimeTooSkewed',
  )
  await refused(tampering(({ headers }) => (headers['x-amz-meta-extra'] = '1')).listBuckets({}), 'AccessDenied')
})

test('what is not implemented says so, and changes nothing', async () => {
  const object = { Bucket, Key: 'plain' }
  await s3.putObject({ ...object, Body: 'first' })
  const put = (options) => s3.putObject({ ...object, Body: 'second', ...options })
  const calls = [
    () => put({ ServerSideEncryption: 'AES256' }),
    () => put({ ACL: 'public-read' }),
    () => put({ GrantRead: 'id=other' }),
    () => put({ StorageClass: 'GLACIER' }),
    () => put({ ObjectLockLegalHoldStatus: 'ON' }),
    () => put({ WebsiteRedirectLocation: '/other' }),
    () => s3.putObjectAcl({ ...object, ACL: 'public-read' }),
    () => s3.putObjectLegalHold({ ...object, LegalHold: { Status: 'ON' } }),
    () => s3.restoreObject({ ...object, RestoreRequest: { Days: 1 } }),
    () => s3.putBucketPolicy({ Bucket, Policy: '{}' }),
    () => s3.putBucketEncryption({ Bucket, ServerSideEncryptionConfiguration: { Rules: [] } }),
    () => s3.putObjectLockConfiguration({ Bucket, ObjectLockConfiguration: { ObjectLockEnabled: 'Enabled' } }),
    () => s3.putBucketWebsite({ Bucket, WebsiteConfiguration: { IndexDocument: { Suffix: 'index.html' } } }),
    () => s3.createBucket({ Bucket: 'locked', ObjectLockEnabledForBucket: true }),
  ]
  for (const call of calls) await refused(call(), 'NotImplemented')
  expect(String(await read('plain'))).toBe('first')
})

test('an aborted upload cannot be completed, though the key has the same bytes', async () => {
  async function begun() {
    const upload = { Bucket, Key: 'twice', ...(await s3.createMultipartUpload({ Bucket, Key: 'twice' })) }
    const { ETag } = await s3.uploadPart({ ...upload, PartNumber: 1, Body: 'same' })
    return { ...upload, MultipartUpload: { Parts: [{ PartNumber: 1, ETag }] } }
  }
  await s3.completeMultipartUpload(await begun())
  const aborted = await begun()
  await s3.abortMultipartUpload(aborted)
  await refused(s3.completeMultipartUpload(aborted), 'NoSuchUpload')
})

test('a public volume takes no private object, and rclone can be told to ask for none', async () => {
  await nodes[0].text('volume', 'create', 'open', '--public')
  await refused(s3.putObject({ Bucket: 'open', Key: 'secret', Body: 'x', ACL: 'private' }), 'NotImplemented')
  const env = {
    ...awsEnv(access),
    RCLONE_S3_PROVIDER: 'Other',
    RCLONE_S3_ENV_AUTH: 'true',
    RCLONE_S3_ENDPOINT: access.endpoint,
  }
  const args = ['copy', writeTree(workspace.path('page'), { page: 'x' }), ':s3:open']
  await expect(run(workspace, 'rclone', args, env)).rejects.toThrow('--s3-acl public-read')
  await run(workspace, 'rclone', [...args, '--s3-acl', 'public-read'], env)
  expect(await keysOf({ Bucket: 'open' })).toEqual(['page'])
})

test("a pushed folder is a bucket, on someone else's node too", async () => {
  const large = randomBytes(9000)
  const folder = writeTree(workspace.path('pushed'), { 'docs/page.html': '<p>', 'docs/deep/large': large })
  mkdirSync(`${folder}/nothing`)
  symlinkSync('docs', `${folder}/link`)
  await nodes[0].text('volume', 'create', 'pushed')
  await nodes[0].text('volume', 'push', folder, 'pushed')
  await nodes[2].text('volume', 'open', await nodes[0].text('volume', 'share', 'pushed'), 'theirs')
  const other = sdkFor(await nodes[2].json('s3', 'credentials'))

  const keys = await keysOf({ Bucket: 'theirs' }, other)
  expect(keys).toEqual(['docs/deep/large', 'docs/page.html', 'link', 'nothing/'])
  expect(await other.headObject({ Bucket: 'theirs', Key: 'docs/page.html' })).toMatchObject({
    ContentType: 'text/html; charset=utf-8',
    ETag: expect.stringMatching(/^"[\da-f]{32}-1"$/),
  })
  expect(await read('docs/deep/large', { Bucket: 'pushed' })).toEqual(large)
  await refused(other.putObject({ Bucket: 'theirs', Key: 'x', Body: '' }), 'AccessDenied')
  await refused(other.deleteBucket({ Bucket: 'theirs' }), 'AccessDenied')
  expect((await other.listBuckets({})).Buckets.map(({ Name }) => Name)).toContain('theirs')

  for (const Key of keys) await s3.deleteObject({ Bucket: 'pushed', Key })
  expect(await keysOf({ Bucket: 'theirs' }, other)).toEqual([])
})
