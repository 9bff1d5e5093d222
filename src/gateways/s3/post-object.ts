// PostObject: an upload by an HTML form, which carries a signed policy in place of a signed request.

import type { Exchange } from '../../web/exchange.ts'
import { CONTENT_HEADERS } from '../../web/media-type.ts'
import { secretsMatch } from '../../web/secrets.ts'
import { encoded, encodedPath } from '../../web/url-paths.ts'
import { S3, S3_FORM } from '../limits.ts'
import { fields as elements, tag, XML_HEAD, XML_TYPE } from '../markup.ts'
import { checkedKey, targetOf, type S3Call } from './call.ts'
import { algorithmNamed } from './checksums.ts'
import { S3Error } from './errors.ts'
import { FORM_TYPE, readForm, type Form } from './form.ts'
import { descriptionIn } from './metadata.ts'
import { storeObject } from './objects.ts'
import { checkHeaders } from './operations.ts'
import { payloadOf } from './payload.ts'
import { checkPolicy, type SizeRange } from './post-policy.ts'
import { signV2 } from './signature-v2.ts'
import { ALGORITHM, isScopeAt, Signatures, signV4, UNSIGNED, wrongSignature, type Signer } from './signature.ts'
import { tagsInXml } from './tag-set.ts'

const SIGNING_FIELD = /^x-amz-(algorithm|credential|date|signature)$/

export function isFormUpload(exchange: Exchange): boolean {
  if (exchange.method !== 'POST') return false
  const { bucket, key } = targetOf(exchange)
  const looksLikeOne = exchange.rawQuery === '' || FORM_TYPE.test(exchange.header('content-type') ?? '')
  return bucket !== '' && key === '' && looksLikeOne
}

/** Nobody is known to have sent the fields until they have all come, so they have a deadline, as headers do. */
export async function formOf(exchange: Exchange): Promise<Form> {
  const deadline = setTimeout(() => exchange.response.destroy(), S3_FORM.fieldsMs)
  try {
    return await readForm(exchange.header('content-type') ?? '', exchange.body())
  } finally {
    clearTimeout(deadline)
  }
}

export function formSignerOf(form: Form): Signer {
  const { fields } = form
  if (!['policy', 'signature', 'x-amz-signature'].some((name) => fields.has(name)))
    throw new S3Error('AccessDenied', 'The form is not signed. Its policy and signature have to come before its file.')
  const policy = required(form, 'policy')
  const signer = (keyId: string, signature: string, sign: (secret: string) => string): Signer => ({
    keyId,
    verify({ secretAccessKey }) {
      if (!secretsMatch(signature, sign(secretAccessKey))) throw wrongSignature()
      return new Signatures(UNSIGNED)
    },
  })
  if (fields.has('awsaccesskeyid') || fields.has('signature'))
    return signer(required(form, 'AWSAccessKeyId'), required(form, 'signature'), (secret) =>
      signV2(secret, Buffer.from(policy).toString('latin1')),
    )
  if (required(form, 'x-amz-algorithm') !== ALGORITHM)
    throw new S3Error('InvalidArgument', `The form's x-amz-algorithm has to be ${ALGORITHM}.`)
  const [keyId = '', ...scope] = required(form, 'x-amz-credential').split('/')
  if (!isScopeAt(required(form, 'x-amz-date'), scope))
    throw new S3Error(
      'InvalidArgument',
      "x-amz-credential has to be KEY/DATE/REGION/s3/aws4_request, with the form's date.",
    )
  return signer(keyId, required(form, 'x-amz-signature'), (secret) => signV4(secret, scope)(policy))
}

export async function postObject(request: S3Call, form: Form, nowMs: number): Promise<void> {
  required(form, 'key')
  if (Buffer.byteLength(form.filename) > S3.keyBytes)
    throw new S3Error('KeyTooLongError', `A file's name may have ${S3.keyBytes} bytes.`)
  const fields = new Map(
    Array.from(form.fields, ([name, value]) => [name, value.split('${filename}').join(form.filename)]),
  )
  // The policy is held against the bucket that the form was sent to, whatever a field may say.
  fields.set('bucket', request.bucket)
  const sizes = checkPolicy(required(form, 'policy'), fields, nowMs)
  const key = checkedKey(fields.get('key')!)
  if (key === '') throw new S3Error('InvalidArgument', "The form's key is empty. Was no file chosen?")

  // The request's own headers are not signed, so only the fields count.
  const call = request.asUpload(key, headersAmong(fields))
  checkHeaders(call, { headers: 'meta-*' })
  const description = descriptionIn(call)
  const tagging = fields.get('tagging')
  const also = algorithmNamed(call.header('x-amz-checksum-algorithm'))
  const { chunks, digests } = payloadOf(call, { body: sized(form.file, sizes), also })
  const { headers } = await storeObject(call, {
    key,
    content: chunks,
    metadata: () => ({ ...description, ...digests }),
    tags: tagging ? await tagsInXml(tagging) : undefined,
  })
  answer(call, fields, headers)
}

function required({ fields }: Form, name: string): string {
  const value = fields.get(name.toLowerCase())
  if (value !== undefined) return value
  throw new S3Error('InvalidArgument', `The form needs a field named "${name}", before its file.`)
}

function headersAmong(fields: Map<string, string>): [string, string][] {
  return [...fields].flatMap(([field, value]): [string, string][] => {
    const name = field === 'acl' ? 'x-amz-acl' : field
    if (name.startsWith('x-amz-')) return SIGNING_FIELD.test(name) ? [] : [[name, value]]
    // A page that copies a file's type into the form leaves it empty if the browser does not know the type.
    const isHeader = CONTENT_HEADERS.includes(name) || /^(content-md5|if-.+)$/.test(name)
    return isHeader && value !== '' ? [[name, value]] : []
  })
}

async function* sized(file: Form['file'], { leastBytes, mostBytes }: SizeRange): AsyncGenerator<Uint8Array> {
  let bytes = 0
  for await (const piece of file) {
    if ((bytes += piece.length) > mostBytes)
      throw new S3Error('EntityTooLarge', `The form's policy allows a file of at most ${mostBytes} bytes.`, undefined, {
        MaxSizeAllowed: mostBytes,
      })
    yield piece
  }
  if (bytes < leastBytes)
    throw new S3Error('EntityTooSmall', `The form's policy needs a file of at least ${leastBytes} bytes.`, undefined, {
      ProposedSize: bytes,
      MinSizeAllowed: leastBytes,
    })
}

/** As in S3, a redirect that is no URL and a status that is not known are ignored. */
function answer({ exchange, bucket, key }: S3Call, fields: Map<string, string>, headers: Record<string, string>): void {
  const { etag = '' } = headers
  const redirect = URL.parse(fields.get('success_action_redirect') ?? fields.get('redirect') ?? '')
  if (redirect !== null && /^https?:$/.test(redirect.protocol)) {
    const told = `bucket=${encoded(bucket)}&key=${encoded(key)}&etag=${encoded(etag)}`
    redirect.search = redirect.search === '' ? told : `${redirect.search}&${told}`
    return exchange.reply(303, { ...headers, location: redirect.href })
  }
  const scheme = exchange.header('x-forwarded-proto') === 'https' ? 'https' : 'http'
  const location = `${scheme}://${exchange.header('host')}${exchange.rawPath.replace(/\/$/, '')}/${encodedPath(key)}`
  const status = fields.get('success_action_status')
  if (status !== '201') return exchange.reply(status === '200' ? 200 : 204, { ...headers, location })
  const document = tag('PostResponse', elements({ Location: location, Bucket: bucket, Key: key, ETag: etag }))
  exchange.reply(201, { ...headers, ...XML_TYPE, location }, XML_HEAD + document.source)
}
