// Signs a form as an application's server would. s3-presigning.test.js checks the gateway against boto3's forms too.
import { createHmac } from 'node:crypto'

const hmac = (key, text) => createHmac('sha256', key).update(text).digest()

/** The fields of a form whose policy has `conditions`. `rewrite` changes the policy's text before it is signed. */
export function signedFields({ accessKeyId, secretAccessKey }, conditions, { lifeMs = 600_000, rewrite } = {}) {
  const date = new Date().toISOString().replace(/[-:]|\.\d+/g, '')
  const scope = [date.slice(0, 8), 'us-east-1', 's3', 'aws4_request']
  const signing = {
    'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
    'X-Amz-Credential': [accessKeyId, ...scope].join('/'),
    'X-Amz-Date': date,
  }
  const text = JSON.stringify({
    expiration: new Date(Date.now() + lifeMs),
    conditions: [...Object.entries(signing).map(([name, value]) => ({ [name]: value })), ...conditions],
  })
  const Policy = Buffer.from(rewrite?.(text) ?? text).toString('base64')
  const signature = hmac(scope.reduce(hmac, `AWS4${secretAccessKey}`), Policy).toString('hex')
  return { ...signing, Policy, 'X-Amz-Signature': signature }
}

export function formData(fields, file, after = {}) {
  const form = new FormData()
  for (const [name, value] of Object.entries({ ...fields, file, ...after }))
    if (value !== undefined) form.append(name, value)
  return form
}

/** Gives the status, headers and text of the answer, and the code of any error. */
export async function answerTo(url, options) {
  const response = await fetch(url, { redirect: 'manual', ...options })
  const text = await response.text()
  const code = /<Code>(\w+)/.exec(text)?.[1]
  return { status: response.status, headers: Object.fromEntries(response.headers), text, code }
}
