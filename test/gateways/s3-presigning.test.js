// boto3 and s3cmd presign with Signature Version 2. Both run here with a session token that is left over from elsewhere.
import { fileURLToPath } from 'node:url'
import { beforeAll, expect, test } from 'vitest'
import { snapshot } from '../support/trees.js'
import { awsEnv, run, sdkFor, sharedRing, writeTree } from './support/clients.js'
import { answerTo, formData } from './support/forms.js'

const { workspace, nodes } = sharedRing()
const KEY = 'a b+é/~(100%)'

let access, env

beforeAll(async () => {
  access = await nodes[0].json('s3', 'credentials')
  env = { ...awsEnv(access), AWS_SESSION_TOKEN: 'left/over+token=' }
})

test("boto3's URLs and forms do what they were signed for, and nothing else", async () => {
  await sdkFor(access).createBucket({ Bucket: 'boto' })
  const script = fileURLToPath(new URL('support/presign.py', import.meta.url))
  const signed = JSON.parse(await run(workspace, 'python3', [script, access.endpoint, KEY], env))
  expect(signed.put).toContain('AWSAccessKeyId=')
  const put = (url, headers) => answerTo(url, { method: 'PUT', body: Buffer.from('styles'), headers })
  expect(await put(signed.put, { 'content-type': 'text/css' })).toMatchObject({ status: 200 })
  expect(await put(signed.part)).toMatchObject({ status: 200 })
  expect(await answerTo(signed.get)).toMatchObject({
    text: 'styles',
    headers: {
      'content-type': 'text/css',
      'x-amz-meta-from': 'boto 3',
      'content-disposition': expect.stringContaining('filename="a&b '),
    },
  })
  expect((await answerTo(signed.list)).text).toContain('<Size>6</Size>')
  expect(await answerTo(signed.expired)).toMatchObject({ status: 403, text: expect.stringContaining('has expired') })

  const altered = [
    put(signed.get),
    put(signed.put, { 'content-type': 'text/html' }),
    put(signed.put, { 'x-amz-meta-more': '1' }),
    put(`${signed.put}&x-amz-meta-from=other`),
    put(`${signed.put}&acl`),
    put(signed.part.replace('partNumber=1', 'partNumber=2')),
    answerTo(signed.get.replace('/boto/', '/boto/x')),
    answerTo(`${signed.get}&response-content-type=text/html`),
    answerTo(signed.expired.replace('Expires=', 'Expires=9')),
  ]
  for (const { code } of await Promise.all(altered)) expect(code).toBe('SignatureDoesNotMatch')

  // Version 2 gives this the same signature. It would read the present object, in place of the version that was named.
  const merged = signed.old.replace('versionId=gone&', '').replace('=attachment', '=attachment%26versionId%3Dgone')
  expect(await answerTo(merged)).toMatchObject({ code: 'InvalidArgument', text: expect.stringContaining('Version 4') })

  expect(signed.forms.map(({ fields }) => 'AWSAccessKeyId' in fields)).toEqual([true, false])
  for (const { url, fields } of signed.forms) {
    const post = (text, changed) =>
      answerTo(url, { method: 'POST', body: formData({ ...fields, ...changed }, new File([text], 'note')) })
    expect(await post('short')).toMatchObject({ status: 204, headers: { location: `${access.endpoint}/boto/in/note` } })
    expect(await post('far too long')).toMatchObject({ code: 'EntityTooLarge' })
    expect(await post('short', { key: 'out' })).toMatchObject({ code: 'AccessDenied' })
    expect(await post('short', { policy: btoa('{}') })).toMatchObject({ code: 'SignatureDoesNotMatch' })
  }
})

test('s3cmd syncs, moves, describes and presigns', async () => {
  const { host } = new URL(access.endpoint)
  const s3cmd = (...args) => run(workspace, 's3cmd', ['--no-ssl', '--host', host, '--host-bucket', host, ...args], env)
  const [source, copy] = [writeTree(workspace.path('source'), { [KEY]: 'odd', plain: 'plain' }), workspace.path('copy')]
  await s3cmd('mb', 's3://s3cmd')
  await s3cmd('sync', `${source}/`, 's3://s3cmd/')
  await s3cmd('--signature-v2', 'sync', 's3://s3cmd/', `${copy}/`)
  expect(snapshot(copy)).toEqual(snapshot(source))
  await s3cmd('--signature-v2', 'mv', 's3://s3cmd/plain', 's3://s3cmd/moved')
  expect(await s3cmd('info', 's3://s3cmd/moved')).toMatch(/Policy: +none\s+CORS: +none\s+ACL: +ringstore: FULL_CONTROL/)
  expect(await answerTo((await s3cmd('signurl', `s3://s3cmd/${KEY}`, '+31536000')).trim())).toMatchObject({
    text: 'odd',
  })
})

test("the lines that set a shell's keys drop its session token", async () => {
  const script = `${await nodes[0].text('s3', 'credentials')}\necho "$AWS_ACCESS_KEY_ID \${AWS_SESSION_TOKEN-none}"`
  expect(await run(workspace, 'sh', ['-c', script], { AWS_SESSION_TOKEN: 'x' })).toBe(`${access.accessKeyId} none\n`)
})
