import type { Stream } from '@libp2p/interface'
import { checkNotExpired, type Pass } from '../access/grant.ts'
import { InvalidInputError, NotAuthorizedError, TooLargeError } from '../errors.ts'
import { KiB, MiB, SILENCE_MS, STREAM_BYTES } from '../limits.ts'
import type { Host } from '../ring/member.ts'
import { encodeFailure } from './failures.ts'
import { CREDENTIAL, DONE, FAILED, FrameStream, HEARTBEAT, MAX_PAYLOAD_BYTES, type Frame } from './frames.ts'
import { TICK_MS, type Link } from './link.ts'
import { windowShare } from './outbound.ts'
import type { Handler, Lane, Method } from './rpc.ts'

/** All that a peer may send before it is admitted. */
const MAX_CREDENTIAL_BYTES = KiB
/** The most that the calls being served on one stream could reply. It lets twelve reads of any size run at once. */
const REPLY_BUDGET_BYTES = 12 * MAX_PAYLOAD_BYTES
/** No new call starts while this much waits for a slow reader. */
const MAX_BACKLOG_BYTES = 2 * MiB
const NOTHING = new Uint8Array(0)

export interface Route {
  method: Method<unknown, unknown>
  handler: Handler<unknown, unknown>
}

export interface Reception {
  host: Host
  lane: Lane
  link: Link
  routes: ReadonlyMap<number, Route>
  check(credential: Uint8Array): Promise<Pass>
  onClose(): void
}

/** The answering end of one long-lived stream. */
export class Inbound {
  private readonly frames: FrameStream
  private readonly waiting: Frame[] = []
  private pass: Pass | undefined
  private introduced = false
  private strangerBytes = 0
  private windowBytes = 0
  private promisedBytes = 0
  private midFrame = false
  private heartbeat: ReturnType<typeof setTimeout> | undefined
  private readonly admissionDeadline: ReturnType<typeof setTimeout>

  constructor(
    stream: Stream,
    private readonly reception: Reception,
  ) {
    const { link } = reception
    this.admissionDeadline = setTimeout(() => this.frames.close(new Error('was not admitted'), true), 2 * SILENCE_MS)
    this.frames = new FrameStream(stream, {
      onBytes: (count) => this.noteBytes(count),
      onSent: (count) => link.countSent(count),
      onFrame: (frame) => this.receive(frame),
      onClose: (reason, faulty) => {
        clearTimeout(this.heartbeat)
        clearTimeout(this.admissionDeadline)
        if (faulty) link.drop(reason)
        reception.onClose()
      },
    })
    this.frames.maxPayloadBytes = MAX_CREDENTIAL_BYTES
    this.frames.onDrain(() => this.startWaiting())
  }

  close(reason: Error): void {
    this.frames.close(reason)
  }

  private noteBytes(count: number): void {
    this.reception.link.pulse++
    if (this.pass === undefined && (this.strangerBytes += count) > MAX_CREDENTIAL_BYTES) {
      throw new TooLargeError('A peer sent too much before it was admitted')
    }
    this.midFrame = true
    this.heartbeat ??= setTimeout(() => this.beat(), TICK_MS)
  }

  /** Tells a caller that is kept waiting, by a slow link or a slow disk, that this host is alive. */
  private beat(): void {
    const owesReply = this.windowBytes > 0
    if ((owesReply || this.midFrame) && this.frames.backlogBytes === 0) {
      this.frames.send({ code: HEARTBEAT, id: 0, payload: NOTHING })
    }
    this.midFrame = false
    this.heartbeat = owesReply ? setTimeout(() => this.beat(), TICK_MS) : undefined
  }

  private receive(frame: Frame): void {
    this.midFrame = false
    if (this.pass === undefined) {
      if (frame.code !== CREDENTIAL || this.introduced) throw new NotAuthorizedError('A call came before admission')
      this.introduced = true
      void this.admit(frame.payload)
      return
    }
    this.windowBytes += windowShare(this.reception.lane, frame.payload)
    if (this.windowBytes > STREAM_BYTES) throw new TooLargeError('More calls are in flight than the window allows')
    this.waiting.push(frame)
    this.startWaiting()
  }

  private async admit(credential: Uint8Array): Promise<void> {
    try {
      const pass = await this.reception.check(credential)
      checkNotExpired(pass, Date.now())
      this.pass = pass
      this.frames.maxPayloadBytes = MAX_PAYLOAD_BYTES
      clearTimeout(this.admissionDeadline)
      this.frames.send({ code: DONE, id: 0, payload: NOTHING })
    } catch (error) {
      this.frames.send({ code: FAILED, id: 0, payload: encodeFailure(error) })
    }
  }

  private startWaiting(): void {
    while (this.waiting.length > 0 && !this.frames.closed && this.frames.backlogBytes < MAX_BACKLOG_BYTES) {
      const route = this.reception.routes.get(this.waiting[0]!.code)
      if (this.promisedBytes + (route?.method.maxReplyBytes ?? 0) > REPLY_BUDGET_BYTES) return
      void this.serve(this.waiting.shift()!, route, this.pass!)
    }
  }

  private async serve({ code, id, payload }: Frame, route: Route | undefined, pass: Pass): Promise<void> {
    const promisedBytes = route?.method.maxReplyBytes ?? 0
    this.promisedBytes += promisedBytes
    try {
      if (route === undefined) throw new InvalidInputError(`This host has no method ${code}. It may need an upgrade.`)
      const { method, handler } = route
      checkNotExpired(pass, Date.now())
      if (method.role === 'member' && pass.role !== 'member') throw new NotAuthorizedError('Only members may ask that.')
      const reply = await handler(this.decode(method, payload), { host: this.reception.host, role: pass.role })
      this.frames.send({ code: DONE, id, payload: method.reply.encode(reply) })
    } catch (error) {
      this.frames.send({ code: FAILED, id, payload: encodeFailure(error) })
    }
    this.promisedBytes -= promisedBytes
    this.windowBytes -= windowShare(this.reception.lane, payload)
    this.startWaiting()
  }

  private decode(method: Route['method'], payload: Uint8Array): unknown {
    try {
      if (payload.length > method.maxRequestBytes) throw new TooLargeError('A request is over its limit')
      return method.request.decode(payload)
    } catch (error) {
      this.frames.close(error as Error, true)
      throw error
    }
  }
}
