import { createHash } from 'node:crypto'
import { MAX_CHUNK_LINE_BYTES } from '../limits.ts'
import { S3Error } from './errors.ts'
import type { Signatures } from './signature.ts'

const TRAILER_SIGNATURE = 'x-amz-trailer-signature'
const LINE_FEED = 0x0a

/**
 * Decodes an `aws-chunked` body, and returns its trailers. A chunk's bytes are handed on before its signature has been
 * checked, so that it may be of any size. Nothing may be kept unless the whole body goes through.
 */
export async function* unchunked(
  body: AsyncIterable<Uint8Array>,
  signatures: Signatures | undefined,
): AsyncGenerator<Uint8Array, Map<string, string>> {
  const input = new Input(body[Symbol.asyncIterator]())
  for (;;) {
    const [, digits, signature] = /^([\da-f]{1,12})(?:;chunk-signature=(\w+))?$/i.exec((await input.line()) ?? '') ?? []
    if (digits === undefined) throw malformed('a chunk does not begin with its size')
    const size = Number.parseInt(digits, 16)
    const hash = signatures && createHash('sha256')
    for (let left = size; left > 0;) {
      const piece = await input.take(left)
      if (piece === undefined) throw malformed('it ends inside a chunk')
      hash?.update(piece)
      left -= piece.length
      yield piece
    }
    signatures?.checkChunk(hash!.digest('hex'), signature)
    if (size === 0) return trailersIn(input, signatures)
    if ((await input.line()) !== '') throw malformed('a chunk is longer than it says')
  }
}

async function trailersIn(input: Input, signatures: Signatures | undefined): Promise<Map<string, string>> {
  const trailers = new Map<string, string>()
  let bytes = 0
  for (let line = await input.line(); line !== undefined; line = await input.line()) {
    if ((bytes += line.length + 1) > MAX_CHUNK_LINE_BYTES) throw malformed('its trailers are too long')
    const colon = line.indexOf(':')
    if (colon > 0) trailers.set(line.slice(0, colon).toLowerCase(), line.slice(colon + 1).trim())
    else if (line !== '') throw malformed('something other than a trailer follows the last chunk')
  }
  const signature = trailers.get(TRAILER_SIGNATURE)
  trailers.delete(TRAILER_SIGNATURE)
  if (trailers.size > 0)
    signatures?.checkTrailers(Array.from(trailers, ([name, value]) => `${name}:${value}\n`).join(''), signature)
  return trailers
}

function malformed(fault: string): S3Error {
  return new S3Error('IncompleteBody', `The aws-chunked body is malformed: ${fault}.`)
}

/** Reads lines and runs of bytes, without copying the bytes. Both give nothing at the end of the body. */
class Input {
  private buffered: Uint8Array = new Uint8Array()

  constructor(private readonly source: AsyncIterator<Uint8Array>) {}

  async take(most: number): Promise<Uint8Array | undefined> {
    return (await this.fill()) ? this.cut(most) : undefined
  }

  async line(): Promise<string | undefined> {
    let text = ''
    while (!text.endsWith('\n') && (await this.fill())) {
      text += Buffer.from(this.cut(this.buffered.indexOf(LINE_FEED) + 1 || Infinity)).toString('latin1')
      if (text.length > MAX_CHUNK_LINE_BYTES) throw malformed('a line is too long')
    }
    return text === '' ? undefined : text.replace(/\r?\n$/, '')
  }

  private cut(most: number): Uint8Array {
    const piece = this.buffered.subarray(0, most)
    this.buffered = this.buffered.subarray(piece.length)
    return piece
  }

  private async fill(): Promise<boolean> {
    while (this.buffered.length === 0) {
      const next = await this.source.next()
      if (next.done === true) return false
      this.buffered = next.value
    }
    return true
  }
}
