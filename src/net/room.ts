import type { Connection, Libp2pEvents, PeerStore, TypedEventTarget } from '@libp2p/interface'
import type { ConnectionManager } from '@libp2p/interface-internal'
import { SECOND_MS } from '../limits.ts'

/** Idle clients give way once this fraction of the node's connections is taken, which leaves room for a burst of newcomers. */
const IDLE_MARK = 7 / 8
/** A client that is watching comes straight back, so it gives way only when the node is all but full. */
const WATCHER_MARK = 15 / 16
/** Clients may always keep this fraction, however many connections the host application opens for itself. */
const CLIENTS_SHARE = 1 / 8
/** A client that has called more recently than this is likely to be in the middle of something. */
const IDLE_AFTER_MS = SECOND_MS
/** A full node refuses connections without raising an event, so while it is nearly full it checks on a timer. */
const RECHECK_MS = SECOND_MS / 4
/** How long a client has to read that it should give way, before its connection is cut. */
const GOODBYE_MS = SECOND_MS

/** A stream on which this node answers a peer. */
export interface ClientStream {
  /** When the peer last used it. */
  readonly activeAt: number
  /** The peer has a watch waiting on it. */
  readonly watching: boolean
  askToGiveWay(): void
}

export interface RoomInit {
  components: { connectionManager: ConnectionManager; events: TypedEventTarget<Libp2pEvents>; peerStore: PeerStore }
  /** A client of this ring has dialled it, and the host application has no stream on it. */
  isClientConnection(connection: Connection): boolean
}

interface Use {
  streams: Set<ClientStream>
  /** When a stream that is now closed was last in use. */
  activeAt: number
}

/**
 * A libp2p node that is at its limit of connections refuses every newcomer, be it a new member or a peer of the host
 * application. So before it comes to that, the clients that have been idle longest are asked to give way. They come
 * back when they next have something to ask. Nothing else is closed, and no setting of the node is changed.
 */
export class Room {
  private readonly uses = new WeakMap<Connection, Use>()
  /** Connections that have been asked to give way. */
  private readonly going = new WeakSet<Connection>()
  /** Connections whose peers the host application has tagged. They are never asked. */
  private readonly tagged = new WeakSet<Connection>()
  private timer: ReturnType<typeof setTimeout> | undefined
  private stopped = false
  private readonly onOpen = (): void => this.checkIn(0)

  constructor(private readonly init: RoomInit) {
    init.components.events.addEventListener('connection:open', this.onOpen)
  }

  add(connection: Connection, stream: ClientStream): void {
    this.useOf(connection).streams.add(stream)
  }

  remove(connection: Connection, stream: ClientStream): void {
    const use = this.useOf(connection)
    use.streams.delete(stream)
    use.activeAt = Math.max(use.activeAt, stream.activeAt)
  }

  /** How many connections could be closed without anyone missing them. */
  idleCount(): number {
    return this.idleClients().filter(({ watching }) => !watching).length
  }

  stop(): void {
    this.stopped = true
    clearTimeout(this.timer)
    this.init.components.events.removeEventListener('connection:open', this.onOpen)
  }

  private checkIn(delayMs: number): void {
    if (this.stopped || (this.timer !== undefined && delayMs > 0)) return
    clearTimeout(this.timer)
    this.timer = setTimeout(() => {
      this.timer = undefined
      this.check()
    }, delayMs)
  }

  private check(): void {
    const { connectionManager } = this.init.components
    const limit = connectionManager.getMaxConnections()
    const staying = connectionManager.getConnections().filter((connection) => !this.going.has(connection))
    let open = staying.length
    if (open <= Math.floor(limit * IDLE_MARK)) return
    let clients = staying.filter((connection) => this.init.isClientConnection(connection)).length
    for (const { connection, watching } of this.idleClients()) {
      if (open <= Math.floor(limit * (watching ? WATCHER_MARK : IDLE_MARK)) || clients <= limit * CLIENTS_SHARE) break
      open--
      clients--
      void this.dismiss(connection)
    }
    this.checkIn(RECHECK_MS)
  }

  /** In the order in which they should give way. */
  private idleClients(): { connection: Connection; watching: boolean }[] {
    const idleSince = performance.now() - IDLE_AFTER_MS
    return this.init.components.connectionManager
      .getConnections()
      .filter((connection) => !this.going.has(connection) && !this.tagged.has(connection))
      .filter((connection) => this.init.isClientConnection(connection))
      .map((connection) => ({ connection, ...this.activityOf(connection) }))
      .filter(({ activeAt }) => activeAt <= idleSince)
      .sort((a, b) => Number(a.watching) - Number(b.watching) || a.activeAt - b.activeAt)
  }

  private activityOf(connection: Connection): { activeAt: number; watching: boolean } {
    const use = this.useOf(connection)
    const streams = [...use.streams]
    // What goes through a circuit cannot be seen from here, and may be a watch or a transfer.
    const relays = connection.streams.some(({ protocol }) => protocol.startsWith('/libp2p/circuit/'))
    return {
      activeAt: Math.max(use.activeAt, ...streams.map(({ activeAt }) => activeAt)),
      watching: relays || streams.some(({ watching }) => watching),
    }
  }

  private async dismiss(connection: Connection): Promise<void> {
    this.going.add(connection)
    const peer = await this.init.components.peerStore.get(connection.remotePeer).catch(() => undefined)
    if ((peer?.tags.size ?? 0) > 0) this.tagged.add(connection)
    const woke = this.activityOf(connection).activeAt > performance.now() - IDLE_AFTER_MS
    if (this.stopped || woke || this.tagged.has(connection) || !this.init.isClientConnection(connection)) {
      this.going.delete(connection)
      return
    }
    const { streams } = this.useOf(connection)
    for (const stream of streams) stream.askToGiveWay()
    const cut = (): void => connection.abort(new Error('An idle client has to give way'))
    // Let the client hang up. If this end closed first, a call already on its way could reset the connection before the
    // client had read the request, and the client would take this host for dead.
    if (streams.size > 0) setTimeout(cut, GOODBYE_MS).unref()
    else cut()
  }

  private useOf(connection: Connection): Use {
    let use = this.uses.get(connection)
    if (use === undefined) this.uses.set(connection, (use = { streams: new Set(), activeAt: -Infinity }))
    return use
  }
}
