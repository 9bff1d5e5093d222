import { start, stop } from '@libp2p/interface'
import type { RingstoreComponents } from '../net/components.ts'
import type { Session } from '../service/session.ts'

/** Asks the local network for members by mDNS, and answers such questions. The name is the ring's, so others ignore it. */
export async function searchLan(components: RingstoreComponents, { rpc, signal, onError }: Session): Promise<void> {
  const { mdns } = await import('@libp2p/mdns')
  signal.throwIfAborted()
  const search = mdns({ serviceTag: `_ringstore-${rpc.ringName}._udp.local` })(components)
  // libp2p would pass on only the first sight of a peer, and so hide one that has moved.
  search.addEventListener('peer', ({ detail }) => components.events.safeDispatchEvent('peer:discovery', { detail }))
  await start(search)
  if (signal.aborted) await stop(search)
  else signal.addEventListener('abort', () => void stop(search).catch(onError))
}
