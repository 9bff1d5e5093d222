import type { Stream } from '@libp2p/interface'
import { MAX_RELAY_BACKLOG_BYTES } from '../limits.ts'

/**
 * libp2p's relay takes in whatever a circuit's sender gives it, however slow the receiver. Honest peers keep within
 * their windows. Past a bound for the whole relay, the circuit that is furthest behind is ended.
 */
export class RelayBacklog {
  private readonly bytesFrom = new Map<Stream, number>()
  /** The relay hands on the very objects that it was given. */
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
