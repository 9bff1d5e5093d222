import type { OutgoingHttpHeaders } from 'node:http'
import { messageOf } from '../../errors.ts'
import type { Ringstore, Volume } from '../../index.ts'
import type { Exchange } from '../../web/exchange.ts'
import { isHeaderName, isHeaderValue } from '../../web/media-type.ts'
import { decoded } from '../../web/url-paths.ts'
import type { KeyVolumes } from '../key-volumes.ts'
import { S3, S3_KEEP_ALIVE_MS } from '../limits.ts'
import { element, XML_HEAD, XML_TYPE, type Child, type Markup } from '../markup.ts'
import { asS3Error, S3Error } from './errors.ts'
import type { Signatures } from './signature.ts'

const NAMESPACE = { xmlns: 'http://s3.amazonaws.com/doc/2006-03-01/' }
const SIGNING_PARAM =
  /^(x-amz-(algorithm|credential|date|expires|signedheaders|signature|content-sha256)|awsaccesskeyid|expires|signature)$/
/** The headers that a presigned URL may carry in its query. */
export const HEADER_PARAM = /^(x-amz-|content-(md5|type)$)/
/** AWS's SDK puts the CRC32 of no bytes in every URL that it presigns for an upload. */
const PLACEHOLDER = 'x-amz-checksum-crc32=AAAAAA=='

/** One request that has been authenticated. */
export class S3Call {
  /** Either may be empty. */
  readonly bucket: string
  readonly key: string
  /** With those that a presigned URL carries in its query. */
  readonly headers = new Map<string, string>()
  /** The rest of the query. */
  readonly params = new Map<string, string>()
  readonly signal: AbortSignal

  constructor(
    readonly exchange: Exchange,
    readonly signatures: Signatures,
    readonly node: Ringstore,
    readonly volumes: KeyVolumes,
    upload?: { key: string; headers: [string, string][] },
  ) {
    this.signal = exchange.signal
    ;({ bucket: this.bucket, key: this.key } = targetOf(exchange))
    if (upload !== undefined) {
      this.key = upload.key
      for (const [name, value] of upload.headers) this.addHeader(name, value)
      return
    }
    for (const name of Object.keys(exchange.request.headers)) this.headers.set(name, exchange.header(name)!)
    for (const [given, value] of exchange.query) {
      const name = given.toLowerCase()
      if (SIGNING_PARAM.test(name) || `${name}=${value}` === PLACEHOLDER) continue
      if (HEADER_PARAM.test(name)) this.addHeader(name, value)
      else this.params.set(given, value)
    }
  }

  /** The call that a form stands for. It has none of the request's own headers and parameters. */
  asUpload(key: string, headers: [string, string][]): S3Call {
    return new S3Call(this.exchange, this.signatures, this.node, this.volumes, { key, headers })
  }

  header(name: string): string | undefined {
    return this.headers.get(name)
  }

  /** A whole number from the query. */
  count(name: string, otherwise: number): number {
    const text = this.params.get(name) ?? String(otherwise)
    if (!/^\d{1,15}$/.test(text)) throw new S3Error('InvalidArgument', `${name} has to be a whole number.`)
    return Number(text)
  }

  async volume(bucket = this.bucket): Promise<Volume> {
    const volume = await this.volumes.find(bucket)
    if (volume === undefined)
      throw new S3Error('NoSuchBucket', 'This node has no volume of that name.', undefined, { BucketName: bucket })
    return volume
  }

  async writableVolume(): Promise<Volume> {
    const volume = await this.volume()
    if (!volume.writable) throw new S3Error('AccessDenied', 'This node has only a read token for the volume.')
    const acl = this.header('x-amz-acl') ?? ''
    if (volume.public && acl !== '' && acl !== 'public-read')
      throw new S3Error(
        'NotImplemented',
        'Ringstore has no ACLs, and anyone can read this volume. Send none, or public-read (in rclone, --s3-acl public-read).',
      )
    if (acl === 'public-read' && !volume.public)
      throw new S3Error('NotImplemented', 'Ringstore has no ACLs. Only a public volume can be read by anyone.')
    return volume
  }

  answer(name: string, children: Child, headers: OutgoingHttpHeaders = {}): void {
    this.exchange.reply(200, { ...headers, ...XML_TYPE }, XML_HEAD + element(name, NAMESPACE, children).source)
  }

  /** If the work is slow it does as S3 does: says 200, sends spaces, and puts any error in the body. */
  async answerWithKeepAlive(name: string, work: () => Promise<Child>): Promise<void> {
    const { response } = this.exchange
    const timer = setInterval(() => {
      if (response.headersSent) response.write(' ')
      else response.writeHead(200, XML_TYPE).write(XML_HEAD)
    }, S3_KEEP_ALIVE_MS)
    let last: Markup
    try {
      const children = await work()
      if (!response.headersSent) return this.answer(name, children)
      last = element(name, NAMESPACE, children)
    } catch (error) {
      if (!response.headersSent) throw error
      last = asS3Error(error).markupFor(this.exchange)
    } finally {
      clearInterval(timer)
    }
    response.end(last.source)
  }

  private addHeader(name: string, text: string): void {
    if (!isHeaderName(name)) throw new S3Error('InvalidArgument', `${JSON.stringify(name)} cannot be a header's name.`)
    this.headers.set(name, asHeaderValue(text))
  }
}

/** The request's path as `/bucket/key`, also when its host names the bucket. */
export function fullPathOf({ hostname, rawPath }: Exchange): string {
  const byHost = /^(.+)\.localhost$/.exec(hostname)?.[1]
  return byHost === undefined ? rawPath : `/${byHost}${rawPath}`
}

export function targetOf(exchange: Exchange): { bucket: string; key: string } {
  try {
    return objectNamed(fullPathOf(exchange))
  } catch (error) {
    throw error instanceof S3Error ? error : new S3Error('InvalidURI', messageOf(error))
  }
}

/** Splits `/bucket/key`, which is percent-encoded. The key is taken just as it is. */
export function objectNamed(path: string): { bucket: string; key: string } {
  const [, bucket = '', key = ''] = /^\/?([^/]*)\/?(.*)$/s.exec(path) ?? []
  return { bucket: decoded(bucket), key: checkedKey(decoded(key)) }
}

export function checkedKey(key: string): string {
  if (Buffer.byteLength(key) > S3.keyBytes) throw new S3Error('KeyTooLongError', `A key may have ${S3.keyBytes} bytes.`)
  return key
}

/** Text from a query, as the bytes of a header. */
export function asHeaderValue(text: string): string {
  const value = Buffer.from(text).toString('latin1')
  if (isHeaderValue(value)) return value
  throw new S3Error('InvalidArgument', 'A value that becomes a header cannot have control characters.')
}
