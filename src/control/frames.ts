import { once } from 'node:events'
import type { Writable } from 'node:stream'
import { decode, encode } from 'it-length-prefixed'
import { Uint8ArrayList } from 'uint8arraylist'
import { InvalidInputError, messageOf } from '../errors.ts'
import { MAX_CHUNK_BYTES, MAX_FRAME_BYTES } from './limits.ts'

/**
 * The bodies of control calls are frames: a varint length, a byte for the kind, then bytes or JSON. A request begins
 * with its `params`, which keeps tokens and secrets out of URLs. A reply ends with a `result` or an `error`, so that a
 * failure half way through a transfer still reaches the user with its cause.
 */
const KINDS = ['bytes', 'item', 'progress', 'result', 'error', 'params'] as const

export type Frame = { kind: 'bytes'; bytes: Uint8Array } | { kind: JsonKind; value: unknown }
type JsonKind = Exclude<(typeof KINDS)[number], 'bytes'>

/** Below this, copying a frame into one write is cheaper than a write for each of its parts. */
const JOIN_BELOW_BYTES = 16 * 1024

export class FrameWriter {
  private readonly sink: Writable
  private readonly signal: AbortSignal

  /** The signal must abort when the sink closes, as nothing else ends a wait for room. */
  constructor(sink: Writable, signal: AbortSignal) {
    this.sink = sink
    this.signal = signal
  }

  /** Sends file content or an item, and waits until the other side has room for more. */
  async send(item: Uint8Array | object): Promise<void> {
    this.signal.throwIfAborted()
    if (item instanceof Uint8Array) {
      for (let start = 0; start < item.length; start += MAX_CHUNK_BYTES) {
        this.write('bytes', item.subarray(start, start + MAX_CHUNK_BYTES))
      }
    } else {
      this.post('item', item)
    }
    if (this.sink.writableNeedDrain) await once(this.sink, 'drain', { signal: this.signal })
  }

  /** Sends without waiting, which suits only what is small and rare. */
  post(kind: JsonKind, value: unknown): void {
    this.write(kind, Buffer.from(JSON.stringify(value ?? null)))
  }

  private write(kind: Frame['kind'], payload: Uint8Array): void {
    const frame = encode.single(new Uint8ArrayList(Buffer.from([KINDS.indexOf(kind)]), payload), {
      maxDataLength: MAX_FRAME_BYTES,
    })
    if (frame.length < JOIN_BELOW_BYTES) this.sink.write(Buffer.concat([...frame]))
    else for (const part of frame) this.sink.write(part)
  }
}

/** Content is handed on in the pieces in which it arrived, to save a copy. */
export async function* readFrames(source: AsyncIterable<Uint8Array>): AsyncGenerator<Frame> {
  try {
    for await (const frame of decode(source, { maxDataLength: MAX_FRAME_BYTES })) {
      const kind = frame.length === 0 ? undefined : KINDS[frame.get(0)]
      if (kind === undefined) throw new SyntaxError('Unknown kind of frame')
      frame.consume(1)
      if (kind === 'bytes') for (const bytes of frame) yield { kind, bytes }
      else yield { kind, value: JSON.parse(Buffer.from(frame.subarray()).toString()) }
    }
  } catch (error) {
    if (isBrokenConnection(error)) throw error
    throw new InvalidInputError(`The control API got a malformed frame: ${messageOf(error)}.`)
  }
}

/** Takes a request's first frame. An empty body has no parameters. */
export async function readParams(body: AsyncIterator<Frame>): Promise<URLSearchParams> {
  const first = await body.next()
  if (first.done === true) return new URLSearchParams()
  if (first.value.kind !== 'params') throw new InvalidInputError('The body of a call must begin with its parameters.')
  return new URLSearchParams(Object(first.value.value) as Record<string, string>)
}

export function isBrokenConnection(error: unknown): boolean {
  const code = error instanceof Error && 'code' in error ? error.code : undefined
  return code === 'ECONNRESET' || code === 'EPIPE' || code === 'ERR_STREAM_PREMATURE_CLOSE'
}
