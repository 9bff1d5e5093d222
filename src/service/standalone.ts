import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { generateKeyPair, privateKeyFromProtobuf, privateKeyToProtobuf } from '@libp2p/crypto/keys'
import { identify } from '@libp2p/identify'
import type { AbortOptions, Libp2p, PrivateKey } from '@libp2p/interface'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import { MemoryDatastore } from 'datastore-core/memory'
import type { Key } from 'interface-datastore'
import { createLibp2p } from 'libp2p'
import { decoding } from '../access/signatures.ts'
import { DEFAULT_JOIN_TIMEOUT_MS } from '../limits.ts'
import { parseAddress } from '../net/addresses.ts'
import { withFrugalWrites } from '../net/frugal-writes.ts'
import { socketTls } from '../net/tls/encrypter.ts'
import { readOrCreateSecret } from '../storage/data-folder.ts'
import type { Engine } from '../storage/engine.ts'
import type { NodeOptions, RingstoreNode } from './api.ts'
import type { RingstoreComponents } from './components.ts'
import { listen } from './listen.ts'
import { checkInit } from './membership.ts'
import { Service } from './service.ts'

const IDENTITY_FILE = 'identity.key'
/** libp2p's own limits of 5 a second from one address and 10 at a time would turn away a rack or a household. */
const NEW_CONNECTIONS = 256
/** Room for some 300 neighbours, and for clients beside them. */
const MAX_CONNECTIONS = 1024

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

async function identityIn(dataDir: string): Promise<PrivateKey> {
  const bytes = await readOrCreateSecret(dataDir, IDENTITY_FILE, async () =>
    privateKeyToProtobuf(await generateKeyPair('Ed25519')),
  )
  return decoding(`${IDENTITY_FILE} in ${dataDir}`, () => privateKeyFromProtobuf(bytes))
}

/** Starts a libp2p node that runs nothing but Ringstore. A testnet gives it an engine in place of a data folder. */
export async function startNode(options: NodeOptions, engine?: Engine): Promise<RingstoreNode> {
  const { dataDir, signal, joinTimeoutMs = DEFAULT_JOIN_TIMEOUT_MS } = options
  signal?.throwIfAborted()
  checkInit(options)
  const addresses = options.listen?.map(parseAddress)
  const announce = options.announce?.map((address) => parseAddress(address).toString())

  const libp2p = await createLibp2p({
    privateKey: dataDir === undefined ? undefined : await identityIn(dataDir),
    addresses: { announce },
    datastore: new CopyingDatastore(),
    transports: [tcp(), webSockets()],
    connectionEncrypters: [socketTls(), withFrugalWrites(noise())],
    streamMuxers: [yamux()],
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
          engine,
          listen: ({ engine: store, replicator }) =>
            listen(components.transportManager, store, addresses ?? (replicator === undefined ? [] : undefined)),
        }),
    },
  })

  forgetVisitors(libp2p)
  const service = libp2p.services.store
  try {
    await service.readyWithin(joinTimeoutMs, signal)
  } catch (error) {
    await libp2p.stop()
    throw error
  }
  return expose(service, libp2p)
}

function expose(service: Service, libp2p: Libp2p): RingstoreNode {
  let stopping: Promise<void> | undefined
  const stop = (): Promise<void> => (stopping ??= Promise.resolve(libp2p.stop()))
  return {
    libp2p,
    blocks: service.blocks,
    files: service.files,
    records: service.records,
    pins: service.pins,
    spaces: service.spaces,
    gc: (options) => service.gc(options),
    ready: (options) => service.ready(options),
    invite: (options) => service.invite(options),
    status: () => service.status(),
    forget: (peerId, options) => service.forget(peerId, options),
    leave: (options) => service.leave(options).then(stop),
    stop,
  }
}
