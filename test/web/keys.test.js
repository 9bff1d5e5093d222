// What a key with limits reaches over S3 and WebDAV, on a node that the command line runs.
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { ControlClient } from '../../src/control/client.ts'
import { AccessKeys } from '../../src/gateways/credentials.ts'
import { MAX_LIMITED_KEYS } from '../../src/gateways/limits.ts'
import { MOUNT_HEADER } from '../../src/gateways/mount/protocol.ts'
import { sdkFor, send } from '../gateways/support/clients.js'
import { Workspace } from '../support/processes.js'

const OLD_KEY = readFileSync(new URL('../fixtures/format-1/data/credentials.json', import.meta.url), 'utf8')
const LOCK = '<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>'
const PATCH = '<propertyupdate xmlns="DAV:"><set><prop><a xmlns="x:">1</a></prop></set></propertyupdate>'
const workspace = new Workspace()
let node, urls, main

/** It spares a process. */
async function call(route, params) {
  const signal = AbortSignal.timeout(60_000)
  return (await ControlClient.connect(node.dataDir, signal)).call(route, { params }, signal)
}

function clientsOf({ accessKeyId, secretAccessKey }) {
  const auth = `${accessKeyId}:${secretAccessKey}`
  return {
    accessKeyId,
    auth,
    s3: sdkFor({ endpoint: urls.s3, accessKeyId, secretAccessKey }, { maxAttempts: 1 }),
    dav: (method, path, headers, body) => send(urls.webdav, path, { method, auth, headers, body }),
  }
}

const keyFor = async (limits) => clientsOf(await call('gatewayAccess', limits))
const denied = (work, cause) =>
  expect(work).rejects.toMatchObject({ name: 'AccessDenied', message: expect.stringMatching(cause) })
const forbidden = async (work, cause) =>
  expect(await work).toMatchObject({ status: 403, text: expect.stringMatching(cause) })
const bucketsOf = async ({ s3 }) => (await s3.listBuckets({})).Buckets.map(({ Name }) => Name)

beforeAll(async () => {
  node = await workspace.startNode()
  writeFileSync(join(node.dataDir, 'credentials.json'), OLD_KEY)
  urls = await node.status()
  main = clientsOf(JSON.parse(OLD_KEY))
  for (const Bucket of ['app', 'diary']) {
    await main.s3.createBucket({ Bucket })
    await main.s3.putObject({ Bucket, Key: 'doc', Body: Bucket })
  }
})
afterAll(() => workspace.close())

test('over S3, a key for one volume works there, and reaches no other', async () => {
  const key = clientsOf(await node.json('s3', 'credentials', '--volume', ' APP '))
  const { s3 } = key
  const own = { Bucket: 'app', Key: 'copy' }
  await s3.copyObject({ ...own, CopySource: 'App/doc' })
  expect(await (await s3.getObject(own)).Body.transformToString()).toBe('app')
  expect(await bucketsOf(key)).toEqual(['app'])
  expect(await s3.createBucket({ Bucket: 'app' })).toMatchObject({ Location: '/app' })
  await denied(s3.deleteBucket({ Bucket: 'app' }), /cannot create or remove/)

  const { UploadId } = await s3.createMultipartUpload(own)
  const theirs = await main.s3.createMultipartUpload({ Bucket: 'diary', Key: 'doc' })
  const only = /opens only the volume "app"/
  for (const Bucket of ['diary', 'DIARY', 'absent']) {
    const other = { Bucket, Key: 'doc' }
    const upload = { ...other, UploadId: theirs.UploadId }
    for (const name of ['createBucket', 'listObjectsV2', 'listMultipartUploads', 'getBucketLocation'])
      await denied(s3[name]({ Bucket }), only)
    for (const name of ['getObject', 'deleteObject', 'createMultipartUpload']) await denied(s3[name](other), only)
    for (const name of ['listParts', 'abortMultipartUpload']) await denied(s3[name](upload), only)
    await denied(s3.uploadPart({ ...upload, PartNumber: 1, Body: 'x' }), only)
    await denied(s3.copyObject({ ...other, CopySource: 'app/doc' }), only)
    await denied(s3.copyObject({ ...own, CopySource: `${Bucket}/doc` }), only)
    await denied(s3.uploadPartCopy({ ...own, UploadId, PartNumber: 1, CopySource: `${Bucket}%2Fdoc` }), only)
    expect((await fetch(await getSignedUrl(s3, new GetObjectCommand(other)))).status).toBe(403)
  }
})

test('over WebDAV, a key for one volume works there, and reaches no other', async () => {
  const { dav } = await keyFor({ volume: 'app' })
  expect(await dav('COPY', '/app/doc', { destination: '/APP/second' })).toMatchObject({ status: 201 })
  for (const method of ['GET', 'PROPFIND']) {
    const { text } = await dav(method, '/')
    expect([text.includes('app/'), text.includes('diary')]).toEqual([true, false])
  }
  const only = /opens only the volume "app"/
  for (const path of ['/diary/doc', '//Di%61ry%20/doc', '/absent/doc']) {
    for (const method of ['GET', 'PROPFIND', 'PUT', 'DELETE', 'MKCOL', 'UNLOCK'])
      await forbidden(dav(method, path), only)
    await forbidden(dav('LOCK', path, {}, LOCK), only)
    await forbidden(dav('PROPPATCH', path, {}, PATCH), only)
    await forbidden(dav('GET', '/app/doc', { if: `<${path}> (not ["x"])` }), only)
    for (const method of ['COPY', 'MOVE']) {
      await forbidden(dav(method, '/app/doc', { destination: path }), only)
      await forbidden(dav(method, path, { destination: '/app/taken' }), only)
    }
  }
  await forbidden(dav('POST', '/', { [MOUNT_HEADER]: '{}' }), /mount/)
})

test('a read-only key reads, and changes nothing', async () => {
  const key = await keyFor({ readOnly: true })
  const { s3, dav } = key
  const doc = { Bucket: 'diary', Key: 'doc' }
  expect(await bucketsOf(key)).toEqual(['app', 'diary'])
  await denied(s3.putObject({ ...doc, Body: 'x' }), /read-only/)
  await denied(s3.deleteObjects({ Bucket: 'diary', Delete: { Objects: [{ Key: 'doc' }] } }), /read-only/)
  for (const name of ['deleteObject', 'createMultipartUpload', 'deleteBucket', 'createBucket'])
    await denied(s3[name](doc), /read-only/)
  const url = await getSignedUrl(s3, new PutObjectCommand(doc))
  expect((await fetch(url, { method: 'PUT', body: 'x' })).status).toBe(403)
  for (const method of ['PUT', 'DELETE', 'MKCOL', 'COPY', 'MOVE', 'LOCK', 'UNLOCK', 'PROPPATCH'])
    await forbidden(dav(method, '/diary/doc', { destination: '/diary/new' }), /read-only/)
  await forbidden(dav('POST', '/', { [MOUNT_HEADER]: '{}' }), /mount/)
  expect(await dav('GET', '/diary/doc')).toMatchObject({ status: 200, text: 'diary' })
})

test('a key does not open, or make, a later volume of the same name', async () => {
  const Bucket = 'reused'
  await main.s3.createBucket({ Bucket })
  const old = await keyFor({ volume: Bucket })
  expect(await old.dav('GET', '/reused/')).toMatchObject({ status: 200 })
  await main.s3.deleteBucket({ Bucket })
  await denied(old.s3.createBucket({ Bucket }), /cannot create/)
  await main.s3.createBucket({ Bucket })
  await denied(old.s3.listObjectsV2({ Bucket }), /another volume that was named "reused"/)
  await forbidden(old.dav('PROPFIND', '/reused/'), /another volume/)
  expect(await bucketsOf(old)).toEqual([])
  expect(await (await keyFor({ volume: Bucket })).dav('PUT', '/reused/a', {}, 'a')).toMatchObject({ status: 201 })
})

test('a key keeps its limits when it is given to --set', async () => {
  const printed = await node.text('s3', 'credentials', '--volume', 'app', '--read-only', '--json')
  const key = clientsOf(JSON.parse(printed))
  await call('gatewayRevoke', { id: key.accessKeyId })
  await call('gatewayAccess', { set: printed })
  expect(await bucketsOf(key)).toEqual(['app'])
  await forbidden(key.dav('DELETE', '/app/doc'), /read-only/)
  expect(await bucketsOf(main)).toContain('diary')
})

test('a key is refused for a volume that is not there, and with --rotate', async () => {
  await expect(keyFor({ volume: 'absent' })).rejects.toThrow('You have no volume named "absent"')
  await expect(keyFor({ volume: '' })).rejects.toThrow("A volume's name is one line")
  await expect(call('gatewayRevoke', { id: 'RS0' })).rejects.toThrow('no key with that id')
  expect(await node.run('s3', 'credentials', '--read-only', '--rotate')).toMatchObject({ status: 2 })
})

test('revoking a key breaks off its upload', async () => {
  const { auth, accessKeyId } = await keyFor({ volume: 'app' })
  const headers = { expect: '100-continue', 'content-length': 2 }
  const upload = request(urls.webdav, { method: 'PUT', path: '/app/late', auth, headers })
  await once(upload, 'continue')
  const broken = once(upload, 'error')
  await call('gatewayRevoke', { id: accessKeyId })
  upload.end('ab')
  await broken
  expect(await main.dav('GET', '/app/late')).toMatchObject({ status: 404 })
})

test("any key can be revoked, the first release's too, and stays so after a crash", async () => {
  const [kept, ended] = [await keyFor({ volume: 'app' }), await keyFor({ volume: 'app' })]
  const listing = await node.text('s3', 'keys')
  expect(listing).toMatch(new RegExp(`${main.accessKeyId} +read-write .*all volumes[^]*${kept.accessKeyId} .* app`))
  expect(JSON.stringify(await call('gatewayKeys'))).not.toMatch(/secret/i)
  await node.text('s3', 'revoke', ended.accessKeyId.toLowerCase())
  await call('gatewayRevoke', { id: main.accessKeyId })
  async function expectRevoked() {
    for (const { s3, dav } of [main, ended]) {
      await expect(s3.listBuckets({})).rejects.toMatchObject({ name: 'InvalidAccessKeyId' })
      expect(await dav('GET', '/app/doc')).toMatchObject({ status: 401, text: expect.stringMatching(/revoked/) })
    }
    expect(await bucketsOf(kept)).toEqual(['app'])
    expect((await call('gatewayKeys')).keys.filter(({ volume, readOnly }) => !volume && !readOnly)).toEqual([])
  }
  await expectRevoked()
  await node.process.kill()
  await node.start()
  await expectRevoked()
  const fresh = await keyFor()
  expect(fresh.accessKeyId).not.toBe(main.accessKeyId)
  expect(await bucketsOf(fresh)).toContain('diary')
})

test('a node has a bounded number of limited keys, and takes no damaged one for a wider one', async () => {
  const key = (index) => ({ accessKeyId: `${index}`.padStart(16, 'K'), secretAccessKey: 's'.repeat(16) })
  const withFile = (keys) => {
    writeFileSync(join(workspace.root, 'limited-keys.json'), JSON.stringify(keys))
    return new AccessKeys(workspace.root)
  }
  const full = Array.from({ length: MAX_LIMITED_KEYS }, (_, index) => ({ ...key(index), readOnly: true }))
  await expect(withFile(full).add({ readOnly: true })).rejects.toThrow('which is the limit')
  for (const limits of [{}, { volume: null }, { volume: { name: 'app' } }, { readOnly: 'yes' }])
    await expect(withFile([{ ...key(0), ...limits }]).list()).rejects.toThrow('limited-keys.json is damaged')
})
