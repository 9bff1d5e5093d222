import type { Connection, Stream } from '@libp2p/interface'
import type { ConnectionManager, Registrar } from '@libp2p/interface-internal'
import { peerIdFromString } from '@libp2p/peer-id'
import type { Multiaddr } from '@multiformats/multiaddr'
import type { Keyring } from '../access/keyring.ts'
import { messageOf, RingstoreError } from '../errors.ts'
import { DIAL_TIMEOUT_MS } from '../limits.ts'
import { toHex } from '../ring/hash.ts'
import type { Host, Member } from '../ring/member.ts'
import { decodeAddresses } from './addresses.ts'
import { dialAny } from './dialer.ts'
import { Inbound, type Route } from './inbound.ts'
import type { Link } from './link.ts'
import { Outbound } from './outbound.ts'
import { LANES, UnreachableError, type Handler, type Lane, type Method, type Rpc } from './rpc.ts'

/** A caller needs one, and a few more while it replaces one that failed. */
const MAX_STREAMS_PER_LANE = 4

export interface RpcComponents {
  connectionManager: ConnectionManager
  registrar: Registrar
}

/** One ring's calls over a libp2p node, on one long-lived stream for each peer and lane. */
export class Libp2pRpc implements Rpc {
  sentBytes = 0
  /** Short for the ring's id, in the names of protocols and tags. */
  readonly ringName: string
  private readonly routes: Record<Lane, Map<number, Route>> = {
    chord: new Map(),
    data: new Map(),
    repair: new Map(),
    watch: new Map(),
  }
  private readonly outbound = new Map<string, Outbound>()
  private readonly introductions = new Map<string, Promise<Outbound>>()
  private readonly dials = new Map<string, Promise<Connection>>()
  private readonly streams = new Set<Outbound | Inbound>()
  private readonly links = new WeakMap<Connection, Link>()
  private readonly dropped = new WeakSet<Connection>()
  private readonly openings = new Set<AbortController>()
  private listening = false
  private stopped = false

  constructor(
    private readonly components: RpcComponents,
    private readonly keyring: Keyring,
    private readonly host: Host,
  ) {
    this.ringName = toHex(keyring.ring.raw.subarray(0, 8))
  }

  /** The ring is part of the name, so that two rings can share a libp2p node. */
  protocol(lane: Lane): string {
    return `/ringstore/${lane}/1/${this.ringName}`
  }

  handle<Request, Reply>(method: Method<Request, Reply>, handler: Handler<Request, Reply>): void {
    this.routes[method.lane].set(method.code, { method, handler } as Route)
  }

  /** Starts answering. A client never does. */
  async listen(): Promise<void> {
    for (const lane of LANES) {
      await this.components.registrar.handle(
        this.protocol(lane),
        (stream, connection) => this.accept(lane, stream, connection),
        {
          maxInboundStreams: MAX_STREAMS_PER_LANE,
          runOnLimitedConnection: true,
        },
      )
      this.listening = true
    }
  }

  async call<Request, Reply>(to: Member, method: Method<Request, Reply>, request: Request): Promise<Reply> {
    const outbound = this.outbound.get(`${method.lane}/${to.host}`) ?? (await this.open(to, method.lane))
    return outbound.call(method, request)
  }

  /** Calls whoever answers at one of the addresses, and says who that was. */
  async callAt<Request, Reply>(
    addresses: Multiaddr[],
    method: Method<Request, Reply>,
    request: Request,
  ): Promise<{ host: Host; reply: Reply }> {
    const host = addresses[0]?.getComponents().findLast(({ name }) => name === 'p2p')?.value
    const existing = host === undefined ? undefined : this.connectionTo(host)
    const connection = existing ?? (await this.dial(addresses))
    const answering = connection.remotePeer.toString()
    let outbound: Outbound | undefined
    let useful = false
    try {
      outbound = await this.introduce(connection, method.lane)
      const reply = await outbound.call(method, request)
      useful = this.connectionTo(answering) === connection
      return { host: answering, reply }
    } finally {
      outbound?.close(new UnreachableError('is no longer needed'))
      // An address need not say whose it is, so this may be a second connection to a member, or one to a stranger.
      if (existing === undefined && !useful) connection.close().catch((error: Error) => connection.abort(error))
    }
  }

  async stop(): Promise<void> {
    this.stopped = true
    for (const opening of this.openings) opening.abort()
    for (const stream of this.streams) stream.close(stoppedError())
    if (this.listening) for (const lane of LANES) await this.components.registrar.unhandle(this.protocol(lane))
  }

  private open(to: Member, lane: Lane): Promise<Outbound> {
    const name = `${lane}/${to.host}`
    // With the record's number in the name, a new address is tried at once, not after the old one has timed out.
    const attempt = `${to.host}/${to.number}`
    return shared(this.introductions, `${lane}/${attempt}`, async () => {
      const connection =
        this.connectionTo(to.host) ??
        (await shared(this.dials, attempt, () => this.dial(decodeAddresses(to.addresses, to.host))))
      const outbound = await this.introduce(connection, lane, (closed) => {
        if (this.outbound.get(name) === closed) this.outbound.delete(name)
      })
      const earlier = this.outbound.get(name)
      if (earlier !== undefined) outbound.close(new UnreachableError('is no longer needed'))
      else if (this.streams.has(outbound)) this.outbound.set(name, outbound)
      return earlier ?? outbound
    })
  }

  private connectionTo(host: Host): Connection | undefined {
    return this.components.connectionManager
      .getConnections(peerIdFromString(host))
      .find((connection) => connection.status === 'open' && !this.dropped.has(connection))
  }

  private dial(addresses: Multiaddr[]): Promise<Connection> {
    return this.withDeadline((signal) => dialAny(this.components.connectionManager, addresses, signal))
  }

  private async introduce(connection: Connection, lane: Lane, onClose?: (closed: Outbound) => void): Promise<Outbound> {
    const credential = await this.keyring.credential(this.host)
    const link = this.linkOf(connection)
    const stream = await this.withDeadline(async (signal) => {
      const { pulse } = link
      try {
        return await connection.newStream(this.protocol(lane), { signal, runOnLimitedConnection: true })
      } catch (error) {
        if (signal.aborted && !this.stopped && link.pulse === pulse) link.drop(error as Error)
        throw error
      }
    })
    const outbound: Outbound = new Outbound(stream, lane, link, () => {
      this.streams.delete(outbound)
      onClose?.(outbound)
    })
    this.track(outbound)
    await outbound.introduce(credential)
    return outbound
  }

  private accept(lane: Lane, stream: Stream, connection: Connection): void {
    const host = connection.remotePeer.toString()
    const inbound: Inbound = new Inbound(stream, {
      host,
      lane,
      link: this.linkOf(connection),
      routes: this.routes[lane],
      check: (credential) => this.keyring.check(host, credential),
      onClose: () => this.streams.delete(inbound),
    })
    this.track(inbound)
  }

  private track(stream: Outbound | Inbound): void {
    this.streams.add(stream)
    if (this.stopped) stream.close(stoppedError())
  }

  private linkOf(connection: Connection): Link {
    let link = this.links.get(connection)
    if (link === undefined) {
      link = {
        pulse: 0,
        countSent: (bytes) => (this.sentBytes += bytes),
        drop: (reason) => {
          this.dropped.add(connection)
          // Identify runs on every new connection, so it is no sign that the host application wants this one.
          const ours = ({ protocol }: Stream): boolean =>
            protocol === '' || protocol.endsWith(this.ringName) || protocol.startsWith('/ipfs/id/')
          if (connection.streams.every(ours)) connection.abort(reason)
        },
      }
      this.links.set(connection, link)
    }
    return link
  }

  private async withDeadline<T>(job: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.stopped) throw stoppedError()
    const opening = new AbortController()
    const timer = setTimeout(() => opening.abort(), DIAL_TIMEOUT_MS)
    this.openings.add(opening)
    try {
      return await job(opening.signal)
    } catch (error) {
      if (error instanceof RingstoreError) throw error
      if (opening.signal.aborted) throw new UnreachableError('did not answer')
      const stranger = error instanceof Error && error.name === 'UnsupportedProtocolError'
      throw new UnreachableError(
        stranger ? 'is not a member of this ring' : `could not be reached (${messageOf(error)})`,
      )
    } finally {
      clearTimeout(timer)
      this.openings.delete(opening)
    }
  }
}

function stoppedError(): UnreachableError {
  return new UnreachableError('was not asked, as this node has stopped')
}

/** Joins the job of this name if it is under way, and otherwise starts it. */
function shared<T>(jobs: Map<string, Promise<T>>, name: string, start: () => Promise<T>): Promise<T> {
  const job = jobs.get(name) ?? start().finally(() => jobs.delete(name))
  jobs.set(name, job)
  return job
}
