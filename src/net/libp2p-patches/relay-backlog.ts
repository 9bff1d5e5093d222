// Why this patch: libp2p's relay buffers whatever a circuit's sender gives it, however slow the receiver, and has no
// way to bound or even see that buffer. So this wraps the methods by which bytes enter and leave the relay's streams.

import type { Stream } from '@libp2p/interface'
import { MAX_RELAY_BACKLOG_BYTES } from '../../limits.ts'

/**
 * Counts the bytes that a relay has received and not yet passed on. Honest peers keep within their flow-control windows.
 * If the total passes its bound, the circuit with the most bytes waiting is ended.
 */
export class RelayBacklog {
  private readonly bytesFrom = new Map<Stream, number>()
  /** The stream that each piece came from. The relay sends on the same object that it received, without a copy. */
  private readonly origins = new WeakMap<object, Stream>()
  private totalBytes = 0

  watch(stream: Stream): Stream {
    this.bytesFrom.set(stream, 0)
    const add = stream.addEventListener.bind(stream) as (type: string, listener: EventListener) => void
    const dispatch = stream.dispatchEvent.bind(stream)
    // A listener of our own would make the stream deliver bytes before the relay is there to take them.
    stream.dispatchEvent = (event) => {
      if (event.type === 'message') this.note(stream, (event as MessageEvent<Uint8Array>).data)
      return dispatch(event)
    }
    add('close', () => this.forget(stream))
    const send = stream.send.bind(stream)
    stream.send = (data) => {
      this.count(this.origins.get(data), -data.byteLength)
      return send(data)
    }
    return stream
  }

  private note(stream: Stream, data: Uint8Array): void {
    this.origins.set(data, stream)
    this.count(stream, data.byteLength)
    if (this.totalBytes <= MAX_RELAY_BACKLOG_BYTES) return
    const [worst] = [...this.bytesFrom].reduce((a, b) => (b[1] > a[1] ? b : a))
    this.forget(worst)
    worst.abort(new Error('The circuit sends faster than its receiver reads'))
  }

  private count(stream: Stream | undefined, bytes: number): void {
    const before = stream && this.bytesFrom.get(stream)
    if (before === undefined) return
    this.bytesFrom.set(stream!, before + bytes)
    this.totalBytes += bytes
  }

  private forget(stream: Stream): void {
    this.totalBytes -= this.bytesFrom.get(stream) ?? 0
    this.bytesFrom.delete(stream)
  }
}
