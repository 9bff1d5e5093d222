import { createHash } from 'node:crypto'
import type { Metadata } from '../../index.ts'
import { MAX_S3_XML_BYTES } from '../limits.ts'
import { MalformedXmlError, readXml, type XmlElement } from '../xml.ts'
import type { S3Call } from './call.ts'
import { ALGORITHMS, algorithmNamed, hasherOf, headerOf, type Algorithm } from './checksums.ts'
import { unchunked } from './chunked.ts'
import { notImplemented, S3Error } from './errors.ts'
import { UNSIGNED } from './signature.ts'

const SIGNED_CHUNKS = /^STREAMING-AWS4-HMAC-SHA256-PAYLOAD(-TRAILER)?$/
const UNSIGNED_CHUNKS = 'STREAMING-UNSIGNED-PAYLOAD-TRAILER'

/** Bytes on their way to be stored. Once they have all been read, `digests` has their ETag and checksums. */
export interface Payload {
  chunks: AsyncGenerator<Uint8Array>
  digests: Metadata
}

export function digested(source: AsyncIterable<Uint8Array>, algorithms: (Algorithm | undefined)[]): Payload {
  const digests: Metadata = {}
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const wanted = ALGORITHMS.filter((algorithm) => algorithms.includes(algorithm))
    const [md5, others] = [createHash('md5'), await Promise.all(wanted.map(hasherOf))]
    for await (const chunk of source) {
      for (const hasher of [md5, ...others]) hasher.update(chunk)
      yield chunk
    }
    digests.etag = md5.digest('hex')
    wanted.forEach((algorithm, index) => (digests[headerOf(algorithm)] = others[index]!.digest().toString('base64')))
  }
  return { chunks: chunks(), digests }
}

interface PayloadOptions {
  /** A checksum to take even if none came. */
  also?: Algorithm | undefined
  /** The checksums in the headers are not the body's. */
  ofObject?: boolean
  /** A form's file, in place of the whole body. */
  body?: AsyncIterable<Uint8Array>
}

/** The request's body. Its last step fails unless it matches every hash, signature and checksum that came with it. */
export function payloadOf(call: S3Call, { also, ofObject = false, body }: PayloadOptions = {}): Payload {
  const md5 = call.header('content-md5')
  if (md5 !== undefined && !/^[\w+/]{22}==$/.test(md5))
    throw new S3Error('InvalidDigest', 'Content-MD5 is not an MD5 in base64.')
  const trailing = algorithmNamed(call.header('x-amz-trailer')?.replace(/^x-amz-checksum-/i, ''))
  const claimed = ALGORITHMS.filter(
    (algorithm) => algorithm === trailing || (!ofObject && call.header(headerOf(algorithm)) !== undefined),
  )
  const trailers = new Map<string, string>()
  const { chunks, digests } = digested(body ?? decodedBody(call, trailers), [also, ...claimed])

  async function* checked(): AsyncGenerator<Uint8Array> {
    yield* chunks
    if (md5 !== undefined && Buffer.from(md5, 'base64').toString('hex') !== digests.etag)
      throw new S3Error('BadDigest', 'The body does not match its Content-MD5.')
    const names = claimed.map(headerOf)
    const stray = [...trailers.keys()].find((name) => !names.includes(name))
    if (stray !== undefined)
      throw new S3Error('InvalidRequest', `The trailer ${stray} is not announced in x-amz-trailer.`)
    for (const name of names) {
      const given = trailers.get(name) ?? call.header(name)
      if (given === undefined) throw new S3Error('IncompleteBody', `The body lacks its trailer ${name}.`)
      if (given !== digests[name]) throw new S3Error('BadDigest', `The body does not match its ${name}.`)
    }
  }
  return { chunks: checked(), digests }
}

export async function xmlOf(
  call: S3Call,
  rootName: string,
  options: { ofObject?: boolean; maxBytes?: number } = {},
): Promise<XmlElement> {
  const root = await readXml(payloadOf(call, options).chunks, options.maxBytes ?? MAX_S3_XML_BYTES)
  if (root?.name !== rootName) throw new MalformedXmlError(`its root is not ${rootName}.`)
  return root
}

async function* decodedBody(call: S3Call, trailers: Map<string, string>): AsyncGenerator<Uint8Array> {
  const { exchange, signatures } = call
  const { payload } = signatures
  if (payload === UNSIGNED_CHUNKS || SIGNED_CHUNKS.test(payload)) {
    const chunks = unchunked(exchange.body(), payload === UNSIGNED_CHUNKS ? undefined : signatures)
    let bytes = 0
    let next = await chunks.next()
    for (; next.done !== true; next = await chunks.next()) {
      bytes += next.value.length
      yield next.value
    }
    for (const [name, value] of next.value) trailers.set(name, value)
    if (Number(call.header('x-amz-decoded-content-length') ?? bytes) !== bytes)
      throw new S3Error('IncompleteBody', `The body has ${bytes} bytes, which is not its x-amz-decoded-content-length.`)
    return
  }
  if (payload.startsWith('STREAMING-')) throw notImplemented(`the x-amz-content-sha256 ${payload}`)
  if (payload !== UNSIGNED && !/^[\da-f]{64}$/i.test(payload))
    throw new S3Error('InvalidArgument', `x-amz-content-sha256 has to be a SHA-256 in hex, ${UNSIGNED} or STREAMING-….`)
  // Content-Encoding alone does not tell: a client may pass on "gzip, aws-chunked" with a plain body, and S3 takes that.
  // One that also gives a decoded length has framed its body, and the frames must not be stored as content.
  if (/aws-chunked/i.test(call.header('content-encoding') ?? '') && call.headers.has('x-amz-decoded-content-length'))
    throw new S3Error('InvalidRequest', 'An aws-chunked body needs an x-amz-content-sha256 that begins with STREAMING.')
  const hash = payload === UNSIGNED ? undefined : createHash('sha256')
  for await (const chunk of exchange.body()) {
    hash?.update(chunk)
    yield chunk
  }
  if (hash !== undefined && hash.digest('hex') !== payload.toLowerCase())
    throw new S3Error('XAmzContentSHA256Mismatch', 'The body does not match its x-amz-content-sha256.')
}
