import { createHash, randomBytes } from 'node:crypto'
import { beforeAll, expect, test } from 'vitest'
import { readForm } from '../../src/gateways/s3/form.ts'
import { MiB, sdkFor, sharedRing } from './support/clients.js'
import { answerTo, formData, signedFields } from './support/forms.js'

const { nodes } = sharedRing()
const Bucket = 'forms'
const ANY_KEY = [{ bucket: Bucket }, ['starts-with', '$key', '']]
const digest = (algorithm, bytes, encoding) => createHash(algorithm).update(bytes).digest(encoding)

let access, s3

beforeAll(async () => {
  access = await nodes[0].json('s3', 'credentials')
  s3 = sdkFor(access, { maxAttempts: 1 })
  await Promise.all([Bucket, 'forms-other'].map((name) => s3.createBucket({ Bucket: name })))
})

/** Posts a form whose policy allows any key, and has `conditions` besides. */
function post(fields, conditions = [], { file = 'content', signer = access, to = Bucket, after, ...options } = {}) {
  const body = formData({ ...signedFields(signer, [...ANY_KEY, ...conditions], options), ...fields }, file, after)
  return answerTo(`${access.endpoint}/${to}`, { method: 'POST', body, headers: options.headers })
}

const exactly = (fields) => Object.entries(fields).map(([name, value]) => ({ [name]: value }))
const keysUnder = async (Prefix) => ((await s3.listObjectsV2({ Bucket, Prefix })).Contents ?? []).map(({ Key }) => Key)

test("a form stores its file under the file's name, with the headers in its fields and no others", async () => {
  const bytes = randomBytes(3 * MiB + 1)
  const described = { 'Content-Type': 'image/png', 'Cache-Control': 'max-age=9', 'x-amz-meta-name': '${filename}' }
  const checked = { acl: 'private', 'x-amz-checksum-sha256': digest('sha256', bytes, 'base64') }
  const { status, headers } = await post(
    { KEY: 'in/é ${filename}', ...described, ...checked, 'x-ignore-this': '1' },
    [
      ['STARTS-WITH', '$Key', 'in/é a$'],
      ['starts-with', '$content-type', 'image/'],
      ['eq', '$Cache-Control', 'max-age=9'],
      ['starts-with', '$x-amz-meta-name', ''],
      ['content-length-range', bytes.length, String(bytes.length)],
      ...exactly(checked),
    ],
    {
      file: new File([bytes], 'folder/a$&.png'),
      after: { submit: 'Send', key: 'elsewhere' },
      headers: { 'x-amz-meta-unsigned': '1' },
      rewrite: (text) => text.replace('a$', () => 'a\\$').replace(/]}$/, ',]}'),
    },
  )
  const ETag = `"${digest('md5', bytes, 'hex')}"`
  expect([status, headers.etag, headers.location]).toEqual([
    204,
    ETag,
    `${access.endpoint}/forms/in/%C3%A9%20a%24%26.png`,
  ])
  const stored = await s3.getObject({ Bucket, Key: 'in/é a$&.png' })
  expect(stored).toMatchObject({ ETag, ContentType: 'image/png', CacheControl: 'max-age=9' })
  expect(stored.Metadata).toEqual({ name: 'a$&.png' })
  expect(bytes.equals(await stored.Body.transformToByteArray())).toBe(true)
})

test('in a bucket with versions, a form makes a version that has its tags', async () => {
  const object = { Bucket: 'forms-versions', Key: 'doc' }
  await s3.createBucket(object)
  await s3.putBucketVersioning({ ...object, VersioningConfiguration: { Status: 'Enabled' } })
  const fields = { key: 'doc', tagging: '<Tagging><TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>' }
  const body = formData({ ...fields, ...signedFields(access, exactly({ ...fields, bucket: object.Bucket })) }, 'text')
  const { headers } = await answerTo(`${access.endpoint}/${object.Bucket}`, { method: 'POST', body })
  await s3.deleteObject(object)
  const version = { ...object, VersionId: headers['x-amz-version-id'] }
  expect((await s3.getObjectTagging(version)).TagSet).toEqual([{ Key: 'a', Value: 'b' }])
  expect((await s3.getObjectAcl(version)).Grants).toHaveLength(1)
})

test('a form chooses its answer', async () => {
  const asking = (fields) => post({ key: 'a b', ...fields }, exactly(fields), { file: new File([], 'empty') })
  const etag = digest('md5', '', 'hex')
  expect(await asking({ success_action_status: '200' })).toMatchObject({ status: 200, text: '' })
  expect(await asking({ success_action_status: '404', redirect: 'javascript:1' })).toMatchObject({ status: 204 })
  expect(await asking({ success_action_status: '201' })).toMatchObject({
    status: 201,
    text: expect.stringContaining(`<Bucket>forms</Bucket><Key>a b</Key><ETag>&quot;${etag}&quot;</ETag>`),
  })
  expect(await asking({ success_action_redirect: 'http://localhost/done?a=1' })).toMatchObject({
    status: 303,
    headers: { location: `http://localhost/done?a=1&bucket=forms&key=a%20b&etag=%22${etag}%22` },
  })
})

test('a form that its policy or its key does not allow stores nothing', async () => {
  const key = 'refused'
  const [readOnly, forOther] = await Promise.all(
    [['--read-only'], ['--volume', 'forms-other']].map((flags) => nodes[0].json('s3', 'credentials', ...flags)),
  )
  const having = (fields) => post({ key, ...fields }, exactly(fields))
  const withoutBucket = (text) => text.replace('{"bucket":"forms"},', '')
  const cases = [
    [post({ key }, [{ key: 'other' }]), 'AccessDenied', /Condition failed/],
    [post({ key }, [['starts-with', '$key', 'in/']]), 'AccessDenied', /Condition failed/],
    [post({ key }, [['eq', '$x-amz-meta-needed', '1']]), 'AccessDenied', /x-amz-meta-needed/],
    [
      post({ key, 'Content-Type': 'image/png, text/html' }, [['starts-with', '$Content-Type', 'image/']]),
      'AccessDenied',
      /content-type/,
    ],
    [post({ key, 'x-amz-meta-extra': '1' }), 'AccessDenied', /Extra input fields: x-amz-meta-extra/],
    [post({ key, bucket: Bucket }, [], { to: 'forms-other' }), 'AccessDenied', /\$bucket/],
    [post({ key }, [], { rewrite: withoutBucket }), 'AccessDenied', /Extra input fields: bucket/],
    [post({ key }, [], { lifeMs: -1000 }), 'AccessDenied', /expired/],
    [post({ key }, [['content-length-range', 0, MiB]], { file: new Blob([randomBytes(MiB + 1)]) }), 'EntityTooLarge'],
    [post({ key }, [['content-length-range', 8, 9]]), 'EntityTooSmall'],
    [post({ key }, [['ends-with', '$key', 'd']]), 'InvalidPolicyDocument', /ends-with/],
    [post({ key }, [['content-length-range', -1, 9]]), 'InvalidPolicyDocument'],
    [post({ key }, [], { rewrite: (text) => text.replace('expiration', 'end') }), 'InvalidPolicyDocument'],
    [post({ key }, [], { rewrite: () => 'no JSON' }), 'InvalidPolicyDocument'],
    [post({ key }, [], { rewrite: () => '"\\'.repeat(22_000) }), 'InvalidPolicyDocument'],
    [
      post({ key }, [], { rewrite: (text) => text.replace('[', `[${'['.repeat(20_000)}${']'.repeat(20_000)},`) }),
      'InvalidPolicyDocument',
    ],
    [post({ key, Policy: signedFields(access, []).Policy }), 'SignatureDoesNotMatch'],
    [post({ key, Policy: undefined, 'X-Amz-Signature': undefined }), 'AccessDenied', /not signed/],
    [post({ key }, [], { signer: { ...access, accessKeyId: 'other' } }), 'InvalidAccessKeyId'],
    [post({ key }, [], { signer: readOnly }), 'AccessDenied', /read-only/],
    [post({ key }, [], { signer: forOther }), 'AccessDenied', /opens only/],
    [post({}), 'InvalidArgument', /named &quot;key/],
    [post({ key: '${filename}' }), 'InvalidArgument', /key is empty/],
    [post({ key }, [], { after: { file: undefined } }), 'InvalidArgument', /one file/],
    [post({ key }, [], { after: { FILE: 'second' } }), 'InvalidArgument', /one file/],
    [post({ key, 'x-ignore-this': 'x'.repeat(70_000) }), 'MaxPostPreDataLengthExceededError'],
    [having({ 'Content-MD5': digest('md5', 'other', 'base64') }), 'BadDigest'],
    [having({ 'x-amz-meta-a b': '1' }), 'InvalidArgument'],
    [having({ acl: 'public-read' }), 'NotImplemented'],
    [having({ 'x-amz-server-side-encryption': 'AES256' }), 'NotImplemented'],
    [answerTo(`${access.endpoint}/${Bucket}`, { method: 'POST', body: 'key=refused' }), 'PreconditionFailed'],
  ]
  expect(await Promise.all(cases.map(async ([answer]) => answer))).toMatchObject(
    cases.map(([, code, cause = /./]) => ({ code, text: expect.stringMatching(cause) })),
  )
  expect(await keysUnder(key)).toEqual([])
  expect((await s3.listObjectsV2({ Bucket: 'forms-other' })).KeyCount).toBe(0)
})

test('a form is read the same wherever its chunks end, and never as whole when it is cut off', async () => {
  const content = '\r\n--edg\r\n-\r\n\r\n--ed--\r'
  const part = (name, value) => `--edge\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n${value}\r\n`
  const body = `${part('key', 'a')}${part('Key', 'b')}${part('file', content)}--edge--`
  async function read(text, size) {
    async function* chunks() {
      for (let at = 0; at < text.length; at += size) yield Buffer.from(text.slice(at, at + size))
    }
    const { fields, file } = await readForm('multipart/form-data; boundary=edge', chunks())
    return [fields.get('key'), String(Buffer.concat(await Array.fromAsync(file)))]
  }
  for (let size = 1; size <= body.length; size++) expect(await read(body, size)).toEqual(['a,b', content])
  for (let length = 0; length < body.length; length++)
    for (const size of [7, 1000])
      await expect(read(body.slice(0, length), size)).rejects.toMatchObject({ code: 'MalformedPOSTRequest' })
})
