// AWS's Signature Version 2, which boto3 and s3cmd still use for the URLs and forms that they presign.

import { createHmac } from 'node:crypto'
import type { Exchange } from '../../web/exchange.ts'
import { secretsMatch } from '../../web/secrets.ts'
import { decoded, encodedPath } from '../../web/url-paths.ts'
import { asHeaderValue, fullPathOf, HEADER_PARAM } from './call.ts'
import { S3Error } from './errors.ts'
import { checkNotExpired, checkSigningTime } from './request-time.ts'
import { Signatures, UNSIGNED, wrongSignature, type Signer } from './signature.ts'

/** Version 2 signs only these parameters of the query. Those that S3 has added since, such as `retention`, it does not. */
const SIGNED_PARAMS = new Set(
  (
    'accelerate acl analytics cors delete inventory lifecycle location logging metrics notification object-lock ' +
    'partNumber policy replication requestPayment restore select select-type storageClass tagging torrent uploadId ' +
    'uploads versionId versioning versions website response-cache-control response-content-disposition ' +
    'response-content-encoding response-content-language response-content-type response-expires'
  ).split(' '),
)

/** Gives nothing if the request is not signed with Version 2. */
export function v2SignerOf(exchange: Exchange, nowMs: number): Signer | undefined {
  const { query } = exchange
  const authorization = exchange.header('authorization')
  if (authorization?.startsWith('AWS ') === true) {
    const [, keyId, signature] = /^AWS ([^:\s]+):(\S+)$/.exec(authorization) ?? []
    if (keyId === undefined || signature === undefined)
      throw new S3Error('InvalidArgument', 'The Authorization header has to be "AWS KEY:SIGNATURE".')
    const [date = '', amzDate] = [exchange.header('date'), exchange.header('x-amz-date')]
    checkSigningTime(Date.parse(amzDate ?? date), nowMs)
    return signer(exchange, keyId, signature, amzDate === undefined ? date : '')
  }
  if (authorization !== undefined || !(query.has('AWSAccessKeyId') || query.has('Signature'))) return undefined

  const [keyId, signature, expires] = [query.get('AWSAccessKeyId'), query.get('Signature'), query.get('Expires') ?? '']
  if (keyId === null || signature === null || !/^\d{1,12}$/.test(expires))
    throw new S3Error('AccessDenied', 'A presigned URL needs AWSAccessKeyId, Signature, and Expires in seconds.')
  checkNotExpired(Number(expires) * 1000, nowMs)
  // A "+" that was not escaped has been read as a space.
  return signer(exchange, keyId, signature.replaceAll(' ', '+'), expires)
}

/** `text` has one character for each byte, as Node gives headers. */
export function signV2(secret: string, text: string): string {
  return createHmac('sha1', secret).update(text, 'latin1').digest('base64')
}

function signer(exchange: Exchange, keyId: string, signature: string, time: string): Signer {
  return {
    keyId,
    verify({ secretAccessKey }) {
      const headers = signedHeaders(exchange)
      const amz = [...headers.keys()].filter((name) => name.startsWith('x-amz-')).sort()
      const head = [
        exchange.method,
        headers.get('content-md5') ?? '',
        headers.get('content-type') ?? '',
        time,
        ...amz.map((name) => `${name}:${headers.get(name)}`),
      ].join('\n')
      if (resourcesOf(exchange).some((path) => secretsMatch(signature, signV2(secretAccessKey, `${head}\n${path}`))))
        return new Signatures(headers.get('x-amz-content-sha256') ?? UNSIGNED)
      throw wrongSignature(
        exchange.method === 'PUT' ? ' An upload has to send just the Content-Type that was signed, or none.' : '',
      )
    },
  }
}

/** A presigned URL may carry these in its query. One that came with two values could be signed as one and used as the other. */
function signedHeaders({ request, query }: Exchange): Map<string, string> {
  const headers = new Map<string, string>()
  const given = [
    ...Object.entries(request.headersDistinct).map(([name, values = []]) => [name, values.join(',')] as const),
    ...Array.from(query, ([name, value]) => [name.toLowerCase(), value] as const)
      .filter(([name]) => HEADER_PARAM.test(name))
      .map(([name, value]) => [name, asHeaderValue(value)] as const),
  ]
  for (const [name, value] of given) {
    if (!HEADER_PARAM.test(name)) continue
    if ((headers.get(name) ?? value) !== value)
      throw new S3Error('SignatureDoesNotMatch', `The request's ${name} is not the one in the presigned URL.`)
    headers.set(name, value)
  }
  return headers
}

/** The ways in which clients spell what the request is for. */
function resourcesOf(exchange: Exchange): string[] {
  const params = [...exchange.query]
    .filter(([name]) => SIGNED_PARAMS.has(name))
    .sort(([a], [b]) => Number(a > b) - Number(a < b))
    .map(([name, value]) => (value === '' ? name : `${name}=${signedValue(name, value)}`))
  const path = fullPathOf(exchange)
  const bucketAlone = /^(\/[^/]+)\/?$/.exec(path)?.[1]
  const paths = bucketAlone === undefined ? [path, encodedPath(decoded(path))] : [bucketAlone, `${bucketAlone}/`]
  return paths.map((spelling) => (params.length === 0 ? spelling : `${spelling}?${params.join('&')}`))
}

/**
 * Values are signed with no escapes, so `a=1&b=2` has the same signature as an `a` whose value is `1&b=2`. Whoever holds
 * a URL could drop its `versionId` in that way, and read the present object.
 */
function signedValue(name: string, value: string): string {
  const [, ...others] = value.split('&')
  const hidden = others.map((pair) => pair.split('=')[0]!).find((other) => SIGNED_PARAMS.has(other))
  if (hidden === undefined) return asHeaderValue(value)
  throw new S3Error('InvalidArgument', `Version 2 cannot sign a ${name} that has "&${hidden}" in it. Use Version 4.`)
}
