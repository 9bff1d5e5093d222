import { identify } from '@libp2p/identify'
import type { AbortOptions, ConnectionGater, Libp2p } from '@libp2p/interface'
import { MemoryDatastore } from 'datastore-core/memory'
import type { Key } from 'interface-datastore'
import { createLibp2p } from 'libp2p'
import { DEFAULT_JOIN_TIMEOUT_MS } from '../limits.ts'
import type { RingstoreComponents } from '../net/components.ts'
import { networkOf, type Network } from '../reach/network.ts'
import type { NodeOptions, RingstoreNode } from './api.ts'
import { checkInit } from './check-init.ts'
import { openHome, type Home } from './home.ts'
import { Service } from './service.ts'
import type { Session } from './session.ts'

/** libp2p's own limits of 5 a second from one address and 10 at a time would turn away a rack or a household. */
const NEW_CONNECTIONS = 256
/** Room for some 300 neighbours, and for clients beside them. */
const MAX_CONNECTIONS = 1024
/** Not every browser has the symbol. Compilers that rewrite `await using` for those look for the registered one. */
const ASYNC_DISPOSE: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for('Symbol.asyncDispose')

/** The peer store's values are small views of 64 KiB buffers, and would keep one of those alive for each peer. */
class CopyingDatastore extends MemoryDatastore {
  override put(key: Key, value: Uint8Array, options?: AbortOptions): Key | Promise<Key> {
    return super.put(key, new Uint8Array(value), options)
  }
}

/** Members' addresses are in their records, so libp2p need not remember every client that ever came. */
function forgetVisitors(libp2p: Libp2p): void {
  libp2p.addEventListener('peer:disconnect', ({ detail: peerId }) => {
    libp2p.peerStore
      .get(peerId)
      .then(({ tags }) => (tags.size === 0 ? libp2p.peerStore.delete(peerId) : undefined))
      .catch((error: unknown) =>
        libp2p.logger.forComponent('ringstore')('%p was not in the peer store: %e', peerId, error),
      )
  })
}

/**
 * At its connection limit, libp2p refuses newcomers and closes no connection. Peers from outside the ring could then
 * keep everyone else out. So from `limit` on, each new connection closes the oldest of theirs.
 */
export function makeRoom({ events, connectionManager }: RingstoreComponents, { rpc }: Session, limit: number): void {
  events.addEventListener('connection:open', () => {
    const connections = connectionManager.getConnections()
    if (connections.length < limit) return
    const strangers = connections.filter((connection) => connection.direction === 'inbound' && !rpc.knows(connection))
    const [oldest] = strangers.sort((a, b) => a.timeline.open - b.timeline.open)
    // A newcomer counts as a stranger until it has shown its invite, so a few strangers are always left alone.
    if (strangers.length > limit / 16) oldest!.abort(new Error('There is no more room for peers outside the ring'))
  })
}

/** What a testnet gives each of its nodes, so that it can restart them and cut their links. */
export interface TestnetParts {
  home: Home
  connectionGater: ConnectionGater
}

/** Starts a libp2p node that runs nothing but Ringstore. */
export async function startNode(options: NodeOptions, testnet?: TestnetParts): Promise<RingstoreNode> {
  const { signal, joinTimeoutMs = DEFAULT_JOIN_TIMEOUT_MS } = options
  signal?.throwIfAborted()
  checkInit(options)
  const network = await networkOf(options)
  const home = testnet?.home ?? (await openHome(options))
  const libp2p = await startLibp2p(options, network, home, testnet?.connectionGater).catch(async (error: unknown) => {
    await home.close()
    throw error
  })

  forgetVisitors(libp2p)
  const service = libp2p.services.store
  try {
    await service.readyWithin(joinTimeoutMs, signal)
  } catch (error) {
    await libp2p.stop()
    throw error
  }
  const node = expose(service, libp2p)
  // The service stops by itself, but libp2p would keep its connections open.
  home.lost
    ?.then(() => node.stop())
    .catch((error: unknown) => libp2p.logger.forComponent('ringstore').error('%e', error))
  return node
}

async function startLibp2p(
  options: NodeOptions,
  network: Network,
  home: Home,
  connectionGater: ConnectionGater | undefined,
): Promise<Libp2p<{ store: Service }>> {
  return createLibp2p({
    ...network.libp2p,
    ...(connectionGater && { connectionGater }),
    privateKey: await home.identity(),
    datastore: new CopyingDatastore(),
    connectionManager: {
      maxConnections: MAX_CONNECTIONS,
      inboundConnectionThreshold: NEW_CONNECTIONS,
      maxIncomingPendingConnections: NEW_CONNECTIONS,
      // Chord does its own pinging and redialling, with the addresses in the newest records.
      reconnectRetries: 0,
    },
    connectionMonitor: { enabled: false },
    services: {
      identify: identify(),
      store: (components: RingstoreComponents) =>
        new Service(components, options, {
          home,
          discovers: options.lan === true,
          listen(session) {
            // This limit is below the one at which the ring's own idle clients are asked to go, so strangers go first.
            makeRoom(components, session, (MAX_CONNECTIONS * 3) / 4)
            return network.listen(components, session)
          },
        }),
    },
  })
}

function expose(service: Service, libp2p: Libp2p): RingstoreNode {
  let stopping: Promise<void> | undefined
  const stop = (): Promise<void> => (stopping ??= Promise.resolve(libp2p.stop()))
  return {
    libp2p,
    blocks: service.blocks,
    blockstore: service.blockstore,
    files: service.files,
    records: service.records,
    pins: service.pins,
    tables: service.tables,
    spaces: service.spaces,
    volumes: service.volumes,
    providers: service.providers,
    losses: service.losses,
    invites: service.invites,
    admins: service.admins,
    devices: (options) => service.devices(options),
    expel: (target, options) => service.expel(target, options),
    setReplicas: (replicas, options) => service.setReplicas(replicas, options),
    rollback: (atMs, options) => service.rollback(atMs, options),
    survey: (options) => service.survey(options),
    usage: (options) => service.usage(options),
    purge: (user, options) => service.purge(user, options),
    recoverTransactions: (options) => service.recoverTransactions(options),
    unpurge: (user, options) => service.unpurge(user, options),
    trace: (target, options) => service.trace(target, options),
    renewLeases: (options) => service.renewLeases(options),
    gc: (options) => service.gc(options),
    ready: (options) => service.ready(options),
    invite: (options) => service.invite(options),
    status: (options) => service.status(options),
    forget: (peerId, options) => service.forget(peerId, options),
    leave: (options) => service.leave(options).then(stop),
    signOut: (options) => service.signOut(options).then(stop),
    stop,
    [ASYNC_DISPOSE]: stop,
  }
}
