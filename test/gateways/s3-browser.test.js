import { randomBytes } from 'node:crypto'
import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3'
import { getSignedUrl } from '@aws-sdk/s3-request-presigner'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { launch, serve } from '../browser/support/chromium.js'
import { MiB, sdkFor, send, sharedRing } from './support/clients.js'
import { signedFields } from './support/forms.js'

const { nodes } = sharedRing()

let access, s3

beforeAll(async () => {
  access = await nodes[0].json('s3', 'credentials')
  s3 = sdkFor(access, { maxAttempts: 1 })
})

const setRules = (Bucket, CORSRules) => s3.putBucketCors({ Bucket, CORSConfiguration: { CORSRules } })
const corsHeadersIn = ({ headers }) =>
  Object.fromEntries(
    Object.entries(headers).flatMap(([name, value]) =>
      name.startsWith('access-control-') ? [[name.slice('access-control-'.length), value]] : [],
    ),
  )

function preflight(endpoint, path, origin, method, asked) {
  const headers = { origin, 'access-control-request-method': method }
  if (asked !== undefined) headers['access-control-request-headers'] = asked
  return send(endpoint, path, { method: 'OPTIONS', headers })
}

test('a page in Chromium uploads by a presigned PUT and by a form, and a page of another origin cannot', async () => {
  const Bucket = 'from-pages'
  const bytes = randomBytes(MiB + 1)
  const fields = {
    key: 'in/${filename}',
    ...signedFields(access, [
      { bucket: Bucket },
      ['starts-with', '$key', 'in/'],
      ['starts-with', '$success_action_redirect', ''],
      ['content-length-range', 1, 2 * MiB],
    ]),
  }
  const inputs = Object.entries(fields).map(([name, value]) => `<input type="hidden" name="${name}" value="${value}">`)
  const html = `<!doctype html><meta charset="utf-8">
    <form method="post" enctype="multipart/form-data" action="${access.endpoint}/${Bucket}">${inputs.join('')}
    <input name="success_action_redirect"><input type="file" name="file"><button name="go">Send</button></form>`
  const [site, browser] = await Promise.all([serve(new Map([['/', html]])), launch(), s3.createBucket({ Bucket })])
  onTestFinished(() => Promise.all([browser.close(), site.close()]))
  await setRules(Bucket, [
    {
      AllowedOrigins: [site.url],
      AllowedMethods: ['GET', 'PUT', 'POST'],
      AllowedHeaders: ['*'],
      ExposeHeaders: ['ETag'],
    },
  ])

  const page = await browser.newPage()
  async function open(url, name) {
    await page.goto(url)
    await page.setInputFiles('[name=file]', { name, mimeType: 'image/png', buffer: bytes })
  }
  const fetchInPage = (url, method) =>
    page.evaluate(
      async (asked) => {
        const [form] = document.forms
        const body = { PUT: form.file.files[0], POST: new FormData(form) }[asked.method]
        const response = await fetch(asked.url, { method: asked.method, body })
        return { status: response.status, etag: response.headers.get('etag'), text: await response.text() }
      },
      { url, method },
    )
  const urlToPut = (Key, options) => getSignedUrl(s3, new PutObjectCommand({ Bucket, Key }), options)

  await open(site.url, 'by script.png')
  const put = await fetchInPage(await urlToPut('put.png'), 'PUT')
  const { ETag: etag, ContentType } = await s3.headObject({ Bucket, Key: 'put.png' })
  expect([put, ContentType]).toEqual([{ status: 200, etag, text: '' }, 'image/png'])
  expect(await fetchInPage(`${access.endpoint}/${Bucket}`, 'POST')).toMatchObject({ status: 204, etag })
  const tooOld = await urlToPut('late', { expiresIn: 1, signingDate: new Date(Date.now() - 60_000) })
  expect(await fetchInPage(tooOld, 'PUT')).toMatchObject({ status: 403, text: expect.stringContaining('has expired') })
  // A bucket's rules open nothing else of the node.
  const { http, webdav } = await nodes[0].status()
  for (const url of [`${http}/ui/`, `${webdav}/${Bucket}/put.png`, access.endpoint])
    await expect(fetchInPage(url, 'GET')).rejects.toThrow('Failed to fetch')

  await open(site.url, 'by förm.png')
  await page.fill('[name=success_action_redirect]', `${site.url}done`)
  await page.click('button')
  await page.waitForURL(/\/done\?/)
  expect(Object.fromEntries(new URL(page.url()).searchParams)).toEqual({ bucket: Bucket, key: 'in/by förm.png', etag })

  await open(`http://127.0.0.1:${site.port}/`, 'stranger.png')
  await expect(fetchInPage(await urlToPut('stranger'), 'PUT')).rejects.toThrow('Failed to fetch')
  const urlToGet = await getSignedUrl(s3, new GetObjectCommand({ Bucket, Key: 'put.png' }))
  await expect(fetchInPage(urlToGet, 'GET')).rejects.toThrow('Failed to fetch')

  const keys = (await s3.listObjectsV2({ Bucket })).Contents.map(({ Key }) => Key)
  expect(keys).toEqual(['in/by förm.png', 'in/by script.png', 'put.png'])
  for (const Key of keys)
    expect(bytes.equals(await (await s3.getObject({ Bucket, Key })).Body.transformToByteArray())).toBe(true)
})

test('the first CORS rule that fits answers, on every node, and a refusal does not tell whether the bucket exists', async () => {
  const [Bucket, origin] = ['cors', 'https://app.example.org']
  await s3.createBucket({ Bucket })
  await expect(s3.getBucketCors({ Bucket })).rejects.toMatchObject({ name: 'NoSuchCORSConfiguration' })
  const ask = (...args) => preflight(access.endpoint, '/cors/key', ...args)
  const withoutRules = await ask(origin, 'PUT')
  const rules = [
    {
      ID: 'writers',
      AllowedOrigins: ['https://*.example.org'],
      AllowedMethods: ['PUT', 'GET'],
      AllowedHeaders: ['Content-Type', 'x-amz-*'],
      ExposeHeaders: ['ETag', 'x-amz-request-id'],
      MaxAgeSeconds: 60,
    },
    { AllowedOrigins: ['*'], AllowedMethods: ['GET'] },
  ]
  await setRules(Bucket, rules)
  const allowed = {
    'allow-origin': origin,
    'allow-credentials': 'true',
    'allow-methods': 'PUT, GET',
    'expose-headers': 'ETag, x-amz-request-id',
    'max-age': '60',
  }
  expect(corsHeadersIn(await ask(origin, 'PUT', 'content-type,X-Amz-Date'))).toEqual({
    ...allowed,
    'allow-headers': 'content-type, x-amz-date',
  })
  expect(corsHeadersIn(await ask('https://example.com', 'GET'))).toEqual({
    'allow-origin': '*',
    'allow-methods': 'GET',
  })
  const unsigned = await send(access.endpoint, '/key', { headers: { origin, host: 'cors.localhost' } })
  expect([unsigned.status, corsHeadersIn(unsigned)]).toEqual([403, allowed])
  expect((await send(access.endpoint, '/cors/key')).headers.vary).toContain('Origin')

  const other = await nodes[1].json('s3', 'credentials')
  expect((await sdkFor(other).getBucketCors({ Bucket })).CORSRules).toEqual(rules)
  expect(corsHeadersIn(await preflight(other.endpoint, '/cors', origin, 'PUT'))).toEqual(allowed)

  const told = (answer) => [answer.status, answer.text.replace(/<Resource>.*/, ''), corsHeadersIn(answer)]
  const absent = told(await preflight(access.endpoint, '/absent/key', origin, 'PUT'))
  expect(absent).toEqual([403, expect.stringContaining('AccessForbidden'), {}])
  const refusals = [
    withoutRules,
    await ask(origin, 'DELETE'),
    await ask(origin, 'PUT', 'content-type, authorization'),
    await ask('https://example.org', 'PUT'),
    await ask('https://app.example.org.example.com', 'PUT'),
  ]
  for (const refusal of refusals) expect(told(refusal)).toEqual(absent)
  expect((await send(access.endpoint, '/cors', { method: 'OPTIONS' })).status).toBe(400)

  for (const [bad, name] of [
    [[], 'MalformedXML'],
    [Array(101).fill(rules[1]), 'MalformedXML'],
    [[{ ...rules[1], AllowedOrigins: [] }], 'MalformedXML'],
    [[{ ...rules[1], MaxAgeSeconds: -1 }], 'MalformedXML'],
    [[{ ...rules[1], AllowedMethods: ['PATCH'] }], 'InvalidRequest'],
    [[{ ...rules[1], AllowedOrigins: ['*.*'] }], 'InvalidRequest'],
    [[{ ...rules[1], ExposeHeaders: ['*'] }], 'InvalidRequest'],
  ])
    await expect(setRules(Bucket, bad)).rejects.toMatchObject({ name })
  expect((await ask(origin, 'PUT')).status).toBe(200)
  await s3.deleteBucketCors({ Bucket })
  expect(told(await ask(origin, 'PUT'))).toEqual(absent)

  // Rules do not keep a bucket from being deleted, and do not pass to the next one of its name.
  await setRules(Bucket, rules)
  await s3.deleteBucket({ Bucket })
  await s3.createBucket({ Bucket })
  expect(told(await ask(origin, 'PUT'))).toEqual(absent)
})
