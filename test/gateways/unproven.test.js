// The gateways and the mount while hosts are out of reach, and when a volume's name changes hands.
import { mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises'
import { GetObjectCommand } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { expect, onTestFinished, test } from 'vitest'
import { Workspace } from '../support/processes.js'
import { awsEnv, MiB, run, sdkFor, send, writeTree } from './support/clients.js'
import { mounted } from './support/mounts.js'

const Bucket = 'work'
const UNAVAILABLE = { $metadata: { httpStatusCode: 503 } }
const EIO = { code: 'EIO' }

function newWorkspace() {
  const workspace = new Workspace()
  onTestFinished(() => workspace.close())
  return workspace
}

/** A client of each of a node's gateways. None of them tries again. */
async function clientsOf(node) {
  const [credentials, dav, { sites }] = await Promise.all([
    node.json('s3', 'credentials'),
    node.json('webdav', 'credentials'),
    node.json('status'),
  ])
  const s3 = sdkFor(credentials, { maxAttempts: 1 })
  return {
    s3,
    get: async (Key) => (await s3.getObject({ Bucket, Key })).Body.transformToString(),
    fromPage: async (Key) =>
      fetch(await getSignedUrl(s3, new GetObjectCommand({ Bucket, Key })), { headers: { origin: 'http://localhost' } }),
    dav: (method, path, options) =>
      send(dav.url, `/${Bucket}/${path}`, { method, auth: `${dav.user}:${dav.password}`, ...options }),
    site: (path) => send(sites, `/${Bucket}/${path}`),
  }
}

test('a host that has missed changes serves neither the old files nor "not found", until the others are back', async () => {
  const workspace = newWorkspace()
  const [a, b, c] = await workspace.startRing(3)
  const source = workspace.path('source')
  async function restic(node, ...args) {
    const { endpoint, ...keys } = await node.json('s3', 'credentials')
    const env = { ...awsEnv(keys), RESTIC_REPOSITORY: `s3:${endpoint}/backups`, RESTIC_PASSWORD: 'a test' }
    return run(workspace, 'restic', ['--no-cache', ...args], env)
  }
  async function store(files) {
    await a.text('volume', 'push', writeTree(source, files), Bucket)
    await restic(a, 'backup', source)
  }
  await a.text('volume', 'create', Bucket, '--public')
  await restic(a, 'init')
  await c.text('recover', await a.text('secret'))
  await store({ changed: 'old' })
  await expect.poll(async () => (await c.run('members')).status).toBe(0)
  await c.process.kill()
  await store({ changed: 'new', added: 'new' })
  await Promise.all([a.process.kill(), b.process.kill()])
  await c.start()

  // restic tries for a while before it gives up.
  const restored = restic(c, 'dump', 'latest', `${source}/changed`).catch((error) => error.message)
  const { s3, get, dav, site } = await clientsOf(c)
  for (const name of ['changed', 'added']) {
    await expect(get(name)).rejects.toMatchObject(UNAVAILABLE)
    const answers = await Promise.all([dav('GET', name), dav('PROPFIND', name), dav('DELETE', name), site(name)])
    expect(answers.map(({ status }) => status)).toEqual([503, 503, 503, 503])
  }
  for (const call of ['listObjectsV2', 'headBucket', 'listBuckets'])
    await expect(s3[call]({ Bucket })).rejects.toMatchObject(UNAVAILABLE)
  expect(await c.run('mount', Bucket, workspace.path('mount'))).toMatchObject({ status: 4 })

  const stale = workspace.path('mount')
  const mount = await mounted(c, Bucket, stale, '--allow-stale')
  expect([await readdir(stale), await readFile(`${stale}/changed`, 'utf8')]).toEqual([['changed'], 'old'])
  await mount.kill('SIGINT')
  expect(await restored).toContain('503 Service Unavailable')

  await Promise.all([a.start(), b.start()])
  await expect.poll(() => get('added')).toBe('new')
  expect(await restic(c, 'dump', 'latest', `${source}/changed`)).toBe('new')
})

test('with one of two hosts asleep, --min-copies lets the gateways and a mount write, and show nothing old', async () => {
  const workspace = newWorkspace()
  const [awake, asleep] = await workspace.startRing(2, '--min-copies', '1')
  const { s3, get, dav, fromPage } = await clientsOf(awake)
  await s3.createBucket({ Bucket })
  await s3.putBucketCors({
    Bucket,
    CORSConfiguration: { CORSRules: [{ AllowedOrigins: ['*'], AllowedMethods: ['GET'] }] },
  })
  await s3.putObject({ Bucket, Key: 'doc', Body: 'old' })
  const [strict, lenient] = [workspace.path('mount'), workspace.path('mount')]
  const mounts = [await mounted(awake, Bucket, strict)]
  expect(await readFile(`${strict}/doc`, 'utf8')).toBe('old')
  await asleep.process.kill()
  await expect.poll(async () => (await dav('GET', 'doc')).status).toBe(503)
  mounts.push(await mounted(awake, Bucket, lenient, '--min-copies', '1'))

  await expect(stat(`${strict}/absent`)).rejects.toMatchObject(EIO)
  await expect(writeFile(`${strict}/refused`, '')).rejects.toMatchObject(EIO)
  for (const dir of [strict, lenient]) {
    await expect(readFile(`${dir}/doc`)).rejects.toMatchObject(EIO)
    await expect(readdir(dir)).rejects.toMatchObject(EIO)
  }
  await expect(get('doc')).rejects.toMatchObject(UNAVAILABLE)
  const unavailable = await fromPage('doc')
  expect([unavailable.status, unavailable.headers.get('access-control-allow-origin')]).toEqual([503, '*'])

  const large = 'x'.repeat(MiB)
  await s3.putObject({ Bucket, Key: 's3', Body: large })
  const { UploadId } = await s3.createMultipartUpload({ Bucket, Key: 'parts' })
  const { ETag } = await s3.uploadPart({ Bucket, Key: 'parts', UploadId, PartNumber: 1, Body: large })
  const MultipartUpload = { Parts: [{ ETag, PartNumber: 1 }] }
  await s3.completeMultipartUpload({ Bucket, Key: 'parts', UploadId, MultipartUpload })
  expect(await dav('MKCOL', 'dav')).toMatchObject({ status: 201 })
  expect(await dav('PUT', 'dav/file', { body: large })).toMatchObject({ status: 201 })
  expect(await dav('PUT', 'once', { headers: { 'if-none-match': '*' } })).toMatchObject({ status: 503 })
  await mkdir(`${lenient}/mount`)
  await writeFile(`${lenient}/mount/file`, large)
  await writeFile(`${lenient}/doc`, large)
  for (const mount of mounts) expect(await mount.kill('SIGINT')).toMatchObject({ status: 0 })

  await asleep.start()
  for (const key of ['s3', 'parts', 'dav/file', 'mount/file', 'doc'])
    await expect.poll(async () => (await get(key)) === large, { message: key }).toBe(true)
})

test('the gateways follow a volume that is removed and created again, and a mount has to be made anew', async () => {
  const workspace = newWorkspace()
  const node = await workspace.startNode()
  const { s3, get, dav } = await clientsOf(node)
  const dir = workspace.path('mount')
  await s3.createBucket({ Bucket })
  const mount = await mounted(node, Bucket, dir)
  // The calls of one gateway are quick enough to fall within the time for which another keeps its handle.
  async function replaceVolume(text) {
    await s3.deleteObject({ Bucket, Key: 'doc' })
    await dav('GET', '')
    await s3.deleteBucket({ Bucket })
    await s3.createBucket({ Bucket })
    await s3.putObject({ Bucket, Key: 'doc', Body: text })
  }
  await replaceVolume('second')
  expect(await dav('GET', 'doc')).toMatchObject({ status: 200, text: 'second' })
  await expect(readdir(dir)).rejects.toMatchObject(EIO)
  await replaceVolume('third')
  expect(await mount.kill('SIGINT')).toMatchObject({ status: 0, stderr: expect.stringContaining('has been removed') })
  const next = await mounted(node, Bucket, dir)
  expect(await readFile(`${dir}/doc`, 'utf8')).toBe('third')
  await writeFile(`${dir}/doc`, 'fourth')
  expect(await next.kill('SIGINT')).toMatchObject({ status: 0 })
  expect(await get('doc')).toBe('fourth')
})
