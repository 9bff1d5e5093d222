import { start, stop } from '@libp2p/interface'
import type { RingstoreComponents } from '../net/components.ts'
import type { Libp2pRpc } from '../net/libp2p-rpc.ts'

export interface LanNode {
  readonly rpc: Pick<Libp2pRpc, 'ringName'>
  readonly signal: AbortSignal
  readonly onError: (error: unknown) => void
}

/** Asks the local network for members by mDNS, and answers such questions. Each ring has its own service name. */
export async function searchLan(components: RingstoreComponents, { rpc, signal, onError }: LanNode): Promise<void> {
  const { mdns } = await import('@libp2p/mdns')
  signal.throwIfAborted()
  const search = mdns({ serviceTag: `_ringstore-${rpc.ringName}._udp.local` })(components)
  // As one of libp2p's `peerDiscovery` modules it would report each peer only once, and so miss a change of address.
  search.addEventListener('peer', ({ detail }) => components.events.safeDispatchEvent('peer:discovery', { detail }))
  await start(search)
  if (signal.aborted) await stop(search)
  else signal.addEventListener('abort', () => void stop(search).catch(onError))
}
