import type { PeerId } from '@libp2p/interface'
import type { Multiaddr } from '@multiformats/multiaddr'
import type { CID } from 'multiformats/cid'
import type { CallOptions } from '../blocks/api.ts'
import type { Receipt } from '../dhash/client/write.ts'

/** A peer that says it has some content. libp2p takes it as a `PeerInfo`. */
export interface Provider {
  /** The peer whose key signed the announcement. */
  id: PeerId
  /** Each ends in its peer id, ready for `libp2p.dial`. */
  multiaddrs: Multiaddr[]
  /** When its announcement ends. */
  expiresAtMs: number
  /** From this node. It is absent if the peer was not reached in time. */
  roundTripMs?: number
}

/** The options of `providers.announce`. */
export interface AnnounceOptions extends CallOptions {
  /** How long the announcement lasts. The default is a day, and the most is 7. */
  ttlMs?: number | undefined
}

/** What `providers.announce` gives. */
export interface AnnounceReceipt extends Receipt {
  /** Announce again before then, to stay listed. */
  expiresAtMs: number
}

/** Who has content that the ring itself does not store. CIDs with the same multihash share their providers. */
export interface Providers {
  /** Lists this node, with its present addresses, in place of its earlier announcement. */
  announce(cid: CID | string, options?: AnnounceOptions): Promise<AnnounceReceipt>
  /** Up to 32 providers, nearest first. It waits up to a second for their round trips. */
  find(cid: CID | string, options?: CallOptions): Promise<Provider[]>
  /** Ends this node's announcement, if it has one. */
  withdraw(cid: CID | string, options?: CallOptions): Promise<void>
}
