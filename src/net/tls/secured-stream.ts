import { once } from 'node:events'
import type { TLSSocket } from 'node:tls'
import type { AbortOptions, MessageStream } from '@libp2p/interface'
import { AbstractMessageStream, type SendResult } from '@libp2p/utils'
import { Uint8ArrayList } from 'uint8arraylist'
import { KiB } from '../../limits.ts'

/** The most that one TLS record holds. A full one is nearly always followed by more. */
const RECORD_BYTES = 16 * KiB
/** Each delivery passes through several layers of events, so full records are gathered up to this. */
const DELIVERY_BYTES = 256 * KiB
/** Node takes a buffer this small from its pool. */
const JOIN_BELOW_BYTES = 4 * KiB

/** The inside of a TLS session, as the muxer wants it. */
export class SecuredStream extends AbstractMessageStream {
  private gathered = new Uint8ArrayList()
  private delivery: NodeJS.Immediate | undefined

  constructor(
    private readonly socket: TLSSocket,
    private readonly plain: MessageStream,
  ) {
    super({ log: plain.log, direction: plain.direction })
    socket.on('data', (record: Buffer) => this.gather(record))
    socket.on('drain', () => this.safeDispatchEvent('drain'))
    socket.on('error', (error) => this.abort(error))
    socket.on('end', () => socket.destroy())
    socket.on('close', () => {
      this.deliver()
      this.onTransportClosed()
    })
  }

  sendData(data: Uint8ArrayList): SendResult {
    const { socket } = this
    if (data.byteLength < JOIN_BELOW_BYTES) socket.write(data.subarray())
    else {
      socket.cork()
      for (const piece of data) socket.write(piece)
      socket.uncork()
    }
    return { sentBytes: data.byteLength, canSendMore: !socket.writableNeedDrain }
  }

  sendReset(error: Error): void {
    this.plain.abort(error)
  }

  sendPause(): void {
    this.socket.pause()
  }

  sendResume(): void {
    this.socket.resume()
  }

  async close(options?: AbortOptions): Promise<void> {
    const { socket } = this
    if (socket.destroyed) return
    socket.destroySoon()
    await once(socket, 'close', options)
  }

  private gather(record: Buffer): void {
    if (record.length < RECORD_BYTES && this.delivery === undefined) return this.onData(record)
    this.gathered.append(record)
    if (record.length < RECORD_BYTES || this.gathered.byteLength >= DELIVERY_BYTES) this.deliver()
    else this.delivery ??= setImmediate(() => this.deliver())
  }

  private deliver(): void {
    const { gathered } = this
    clearImmediate(this.delivery)
    this.delivery = undefined
    this.gathered = new Uint8ArrayList()
    this.onData(gathered)
  }
}
