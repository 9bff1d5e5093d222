import { generateKeyPair } from '@libp2p/crypto/keys'
import type { PeerId } from '@libp2p/interface'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'
import { EngineReplicaStore } from '../storage/engine-replica-store.ts'
import { MemoryEngine } from '../storage/memory-engine.ts'
import { openHome, type Home } from './home.ts'

/** The identity and the data of one node of a testnet, which outlast each run of that node. */
export interface TestnetHome {
  peerId: PeerId
  open(): Promise<Home>
}

export async function homeOnDisk(dataDir: string): Promise<TestnetHome> {
  const open = (): Promise<Home> => openHome({ dataDir })
  const home = await open()
  const key = await home.identity().finally(() => home.close())
  return { peerId: peerIdFromPrivateKey(key!), open }
}

export async function homeInMemory(role: 'member' | 'client'): Promise<TestnetHome> {
  const key = await generateKeyPair('Ed25519')
  const engine = new MemoryEngine()
  const replicas = new MemoryEngine()
  const home: Home = {
    durable: role === 'member',
    remembers: true,
    identity: async () => key,
    openEngine: async () => engine.reopened(),
    openReplicas: async () => new EngineReplicaStore(replicas.reopened()),
    close: async () => undefined,
  }
  return { peerId: peerIdFromPrivateKey(key), open: async () => home }
}
