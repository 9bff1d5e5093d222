import { createHash } from 'node:crypto'
import type { Exchange } from '../../web/exchange.ts'
import { HttpError } from '../../web/http-error.ts'
import { SMALL_BODY_BYTES } from '../../web/limits.ts'
import { guardOf, queueWrite, toWrite } from './conditions.ts'
import type { DavCall, DavRequest } from './resource.ts'
import { isStoredProperty } from './stored-properties.ts'

export async function put(asked: DavRequest): Promise<void> {
  const { exchange, signal } = asked
  if (exchange.header('content-range') !== undefined) throw new HttpError(400, 'A file can only be written whole.')
  if ((exchange.header('content-encoding') ?? 'identity') !== 'identity')
    throw new HttpError(415, 'The body cannot be encoded.')
  // A write that is bound to fail should do so before a long body is sent.
  const isShort =
    Number(exchange.header('content-length')) <= SMALL_BODY_BYTES && exchange.header('expect') === undefined
  let call = isShort ? undefined : allowed(await toWrite(asked))
  // The volume commits only once the content has ended, so that is when the write joins the queue.
  async function* body(): AsyncGenerator<Uint8Array> {
    yield* checkedBody(exchange)
    call = allowed(await queueWrite(asked))
  }
  const content = await exchange.toStore(body())
  const { volume, path, entry } = call!.resource
  const seconds = exchange.header('x-oc-mtime')
  const headers: Record<string, string> = seconds === undefined ? {} : { 'x-oc-mtime': 'accepted' }
  await volume.writeFile(path, content, {
    mtimeMs: seconds === undefined ? undefined : Number(seconds) * 1000,
    metadata: Object.fromEntries(Object.entries(entry?.metadata ?? {}).filter(([name]) => isStoredProperty(name))),
    ...guardOf(call!),
    onVersion: (version) => (headers.etag = `"${version}"`),
    signal,
  })
  exchange.reply(call!.resource.entry === undefined ? 201 : 204, headers)
}

function allowed(call: DavCall): DavCall {
  const { resource, locks, tokens } = call
  const { entry } = resource
  if (entry !== undefined && entry.type !== 'file') throw new HttpError(405, `A ${entry.type} is at that path.`)
  locks.check(resource, tokens, entry === undefined ? 'existence' : 'content')
  return call
}

/** Throws in place of ending, unless the body has each checksum that the request gives. */
async function* checkedBody(exchange: Exchange): AsyncGenerator<Uint8Array> {
  const checks = checksumsOf(exchange).map(([algorithm, hex]) => ({ algorithm, hex, hash: createHash(algorithm) }))
  for await (const chunk of exchange.body()) {
    for (const { hash } of checks) hash.update(chunk)
    yield chunk
  }
  const failed = checks.find(({ hash, hex }) => hash.digest('hex') !== hex)
  if (failed !== undefined) throw new HttpError(400, `The body does not match its ${failed.algorithm} checksum.`)
}

function checksumsOf(exchange: Exchange): [algorithm: string, hex: string][] {
  const md5 = exchange.header('content-md5')
  const checksums: [string, string][] = md5 === undefined ? [] : [['md5', Buffer.from(md5, 'base64').toString('hex')]]
  for (const given of new Set(
    exchange
      .header('oc-checksum')
      ?.toLowerCase()
      .match(/[^\s,]+/g),
  )) {
    const [, algorithm, hex = ''] = /^(md5|sha1|sha256):(.*)$/.exec(given) ?? []
    if (algorithm === undefined || checksums.length > 3)
      throw new HttpError(400, 'An OC-Checksum is MD5, SHA1 or SHA256, a colon, and the digest in hex.')
    checksums.push([algorithm, hex])
  }
  return checksums
}
