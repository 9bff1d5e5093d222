import { atLeast, type Pass } from '../access/grant.ts'
import { NotAuthorizedError } from '../errors.ts'
import { SILENCE_MS } from '../limits.ts'
import { UnreachableError, type Caller, type CallerChecks, type Handler, type Method, type Rpc } from '../net/rpc.ts'
import type { Host, Member } from '../ring/member.ts'
import type { Clock } from '../time/clock.ts'
import type { Timeline } from './timeline.ts'

/** What framing, the muxer, the cipher and TCP/IP add to a small message. */
const OVERHEAD_BYTES = 90

/** Where a host is. A message's delay is the sum of both hosts' access delays and the distance between them. */
export interface Site {
  accessMs: number
  x: number
  y: number
}

/** One running process on the network. */
export class Endpoint implements Rpc {
  readonly handlers = new Map<object, Handler<unknown, unknown>>()
  /** For each call that this process is serving, a function that fails the call if the process stops. */
  readonly serving = new Set<() => void>()
  /** The invite that it shows. A member shows none. */
  pass: Pass | undefined
  /** Only the hosts of a claimed ring have these. */
  callerChecks: CallerChecks | undefined
  listening = true
  sentBytes = 0
  /** The hosts that it has sent a request or a reply to. They are recorded only with `onTheWire`. */
  readonly contacts = new Set<Host>()

  constructor(
    private readonly network: Network,
    readonly host: Host,
    readonly address: number,
    readonly site: Site,
    /** Its timers stop when it dies, and wait while it is paused. */
    readonly clock: Clock,
    readonly paused: () => boolean,
  ) {}

  call<Request, Reply>(to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply> {
    return this.network.call(this, to, method, request)
  }

  handle<Request, Reply>(method: Method<Request, Reply>, handler: Handler<Request, Reply>): void {
    this.handlers.set(method, handler as Handler<unknown, unknown>)
  }

  answer<Request, Reply>(method: Method<Request, Reply>, request: Request, caller: Caller): Promise<unknown> {
    const { callerChecks } = this
    const handler = this.listening ? this.handlers.get(method) : undefined
    if (handler === undefined) return Promise.reject(new UnreachableError('serves nothing'))
    if (callerChecks === undefined) return handler(request, caller)
    return callerChecks.admit(caller).then(() => {
      if (!atLeast(caller.role, method.role)) throw new NotAuthorizedError(`A ${caller.role} may not make that call.`)
      callerChecks.check(caller, method)
      return handler(request, caller)
    })
  }
}

export function addressBytes(address: number): Uint8Array {
  return Uint8Array.of(address % 256)
}

/** Carries calls between endpoints. As over libp2p, a call that is lost either way ends after the silence limit. */
export class Network {
  /** Whether messages from one host to another are dropped. It need be neither symmetric nor transitive. */
  blocked: (from: Host, to: Host) => boolean = () => false
  /** The share of messages that are lost. */
  lossRate = 0
  /** The share of messages that are held up for as much as three seconds. */
  stallRate = 0
  /** Sends every message through its real codec, and counts its bytes. It is slow, so it is off unless needed. */
  onTheWire = false
  calls = 0
  /** Called with each reply that a host gives. */
  onReply: ((host: Host, method: object, reply: unknown) => void) | undefined
  private readonly endpoints = new Map<Host, Endpoint>()
  /** Hosts whose machine is up with nothing listening, so that a call is refused at once. */
  private readonly refusing = new Set<Host>()

  constructor(private readonly timeline: Timeline) {}

  attach(endpoint: Endpoint): void {
    this.endpoints.set(endpoint.host, endpoint)
  }

  detach(endpoint: Endpoint, refusing: boolean): void {
    this.endpoints.delete(endpoint.host)
    if (refusing) this.refusing.add(endpoint.host)
    else this.refusing.delete(endpoint.host)
    for (const fail of endpoint.serving) fail()
  }

  call<Request, Reply>(from: Endpoint, to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply> {
    this.calls++
    return new Promise((resolve, reject) => {
      const fail = (): void => {
        const refused = this.refusing.has(to.host) && !this.blocked(from.host, to.host) && !this.endpoints.has(to.host)
        const error = new UnreachableError(refused ? 'could not be reached' : 'did not answer')
        from.clock.after(refused ? 4 * from.site.accessMs : SILENCE_MS, () => reject(error))
      }
      const target = this.endpoints.get(to.host)
      if (target === undefined || to.addresses[0]![0] !== target.address % 256 || this.loses(from, target))
        return fail()
      // A paused host still gets the call in the end, after its caller has given up.
      if (target.paused()) fail()
      target.serving.add(fail)

      const answer = (settle: () => void): void => {
        if (!target.serving.delete(fail)) return
        if (this.loses(target, from)) fail()
        else from.clock.after(this.delayMs(target, from), settle)
      }
      const caller: Caller = { host: from.host, role: 'member', ...from.pass }
      const received = this.carry(from, target, method.request, request)
      target.clock.after(this.delayMs(from, target), () => {
        target.answer(method, received, caller).then(
          (reply) => {
            this.onReply?.(target.host, method, reply)
            answer(() => resolve(this.carry(target, from, method.reply, reply as Reply)))
          },
          (error: unknown) => answer(() => reject(error)),
        )
      })
    })
  }

  private loses(from: Endpoint, to: Endpoint): boolean {
    return this.blocked(from.host, to.host) || (this.lossRate > 0 && this.timeline.random() < this.lossRate)
  }

  private delayMs({ site: from }: Endpoint, { site: to }: Endpoint): number {
    const stalled = this.stallRate > 0 && this.timeline.random() < this.stallRate
    return (
      (from.accessMs + to.accessMs + Math.hypot(from.x - to.x, from.y - to.y)) * (0.8 + 0.4 * this.timeline.random()) +
      (stalled ? this.timeline.between(0, 3000) : 0)
    )
  }

  private carry<T>(from: Endpoint, to: Endpoint, codec: Method<T, T>['request'], message: T): T {
    if (!this.onTheWire) return message
    const bytes = codec.encode(message)
    from.sentBytes += bytes.length + OVERHEAD_BYTES
    from.contacts.add(to.host)
    return codec.decode(bytes)
  }
}
