import { createReadStream } from 'node:fs'
import { paginateListObjectsV2 } from '@aws-sdk/client-s3'
import PQueue from 'p-queue'
import { beforeAll, expect, test } from 'vitest'
import { snapshot } from '../support/trees.js'
import { awkwardFiles, awsEnv, MiB, run, sdkFor, send, sharedRing, writeTree } from './support/clients.js'

const { workspace, nodes } = sharedRing()
const files = awkwardFiles()
const source = writeTree(workspace.path('source'), files)
const LARGE = 'multi part.bin'

/** Each client writes through the first node and reads through the second. */
let writer, reader

beforeAll(async () => {
  ;[writer, reader] = await Promise.all(nodes.slice(0, 2).map((node) => node.json('s3', 'credentials')))
})

test('the AWS CLI syncs a tree in and out, copies and presigns', async () => {
  const aws = (access, ...args) => run(workspace, 'aws', ['--endpoint-url', access.endpoint, ...args], awsEnv(access))
  const copy = workspace.path('copy')
  await aws(writer, 's3', 'mb', 's3://cli')
  await aws(writer, 's3', 'sync', '--quiet', source, 's3://cli')
  await aws(reader, 's3', 'sync', '--quiet', 's3://cli', copy)
  expect(snapshot(copy)).toEqual(snapshot(source))
  expect(await aws(reader, 's3', 'sync', source, 's3://cli')).toBe('')

  await aws(writer, 's3', 'cp', `s3://cli/${LARGE}`, 's3://cli/a+b/under a file')
  const url = new URL((await aws(reader, 's3', 'presign', 's3://cli/a+b/under a file')).trim())
  const copied = await send(url.origin, url.pathname + url.search)
  expect([copied.headers.etag, copied.bytes.equals(files[LARGE])]).toEqual([expect.stringMatching(/-2"$/), true])
  expect(await aws(reader, 's3', 'cp', 's3://cli/a+b', '-')).toBe('named a+b')
})

test('rclone syncs a tree in and out, and finds the same sizes, times and hashes', async () => {
  function rclone({ endpoint, ...keys }, ...args) {
    const remote = { RCLONE_S3_PROVIDER: 'Other', RCLONE_S3_ENDPOINT: endpoint, RCLONE_S3_ENV_AUTH: 'true' }
    return run(workspace, 'rclone', ['--config=', '--retries=1', '--low-level-retries=1', '--transfers=16', ...args], {
      ...awsEnv(keys),
      ...remote,
    })
  }
  const copy = workspace.path('copy')
  await rclone(writer, 'sync', '--s3-upload-cutoff=5M', source, ':s3:rclone')
  await rclone(reader, 'sync', ':s3:rclone', copy)
  expect(snapshot(copy)).toEqual(snapshot(source))
  await rclone(reader, 'check', source, ':s3:rclone')
  expect((await sdkFor(reader).headObject({ Bucket: 'rclone', Key: LARGE })).ETag).toMatch(/-3"$/)

  await rclone(writer, 'moveto', ':s3:rclone/100%', ':s3:rclone/moved +')
  expect(await rclone(reader, 'cat', ':s3:rclone/moved +')).toBe('named 100%')
})

test("AWS's SDK, with its defaults, writes a tree, reads it back, and removes it in batches", async () => {
  const [s3, other, Bucket] = [sdkFor(writer), sdkFor(reader), 'sdk']
  const each = (items, work) => new PQueue({ concurrency: 32 }).addAll(items.map((item) => () => work(item)))
  const { [LARGE]: large, ...small } = files
  await s3.createBucket({ Bucket })
  // A stream goes as aws-chunked, with its checksum in a trailer.
  await each(Object.keys(small), (Key) =>
    s3.putObject({ Bucket, Key, Body: Key.startsWith('many/') ? small[Key] : createReadStream(`${source}/${Key}`) }),
  )
  const upload = { Bucket, Key: LARGE, UploadId: (await s3.createMultipartUpload({ Bucket, Key: LARGE })).UploadId }
  const Parts = await each([1, 2, 3], async (PartNumber) => {
    const Body = large.subarray((PartNumber - 1) * 5 * MiB, PartNumber * 5 * MiB)
    return { PartNumber, ...(await [s3, other][PartNumber % 2].uploadPart({ ...upload, PartNumber, Body })) }
  })
  await other.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } })

  const pages = await Array.fromAsync(paginateListObjectsV2({ client: other }, { Bucket }))
  const keys = pages.flatMap(({ Contents }) => Contents.map(({ Key }) => Key))
  expect(pages.map(({ KeyCount }) => KeyCount)).toEqual([1000, 17])
  expect(keys).toEqual(Object.keys(files).sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b))))
  const read = await each(keys, async (Key) => [
    Key,
    await (await other.getObject({ Bucket, Key })).Body.transformToByteArray(),
  ])
  expect(read.filter(([key, bytes]) => !Buffer.from(files[key]).equals(bytes)).map(([key]) => key)).toEqual([])

  await expect(s3.deleteBucket({ Bucket })).rejects.toMatchObject({ name: 'BucketNotEmpty' })
  for (const { Contents } of pages)
    await s3.deleteObjects({ Bucket, Delete: { Objects: Contents.map(({ Key }) => ({ Key })) } })
  await s3.deleteBucket({ Bucket })
  await expect(other.headBucket({ Bucket })).rejects.toMatchObject({ name: 'NotFound' })
})
