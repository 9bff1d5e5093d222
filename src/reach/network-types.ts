import type { Libp2pOptions } from 'libp2p'
import type { RingstoreComponents } from '../net/components.ts'
import type { MetaStore } from '../storage/engine.ts'
import type { Certificate } from './certificate.ts'
import type { LanNode } from './lan.ts'
import type { PageNode } from './page-events.ts'
import type { RelayNode } from './relaying.ts'
import type { WebRtcNode } from './use-webrtc.ts'

/** The options of `createNode` that bear on the network. */
export interface NetworkOptions {
  listen?: string[] | undefined
  announce?: string[] | undefined
  stun?: string[] | undefined
  tls?: Certificate | undefined
  lan?: boolean | undefined
  store?: boolean | undefined
}

/** What listening takes from the running node. */
export type ListeningNode = LanNode &
  PageNode &
  RelayNode &
  WebRtcNode & {
    readonly keyring: { readonly open: boolean }
    readonly engine: Pick<MetaStore, 'getMeta' | 'setMeta'>
    /** Only a member has one. */
    readonly replicator: object | undefined
  }

/** How a standalone node reaches others. `network.ts` makes one for Node.js, and `network.browser.ts` for browsers. */
export interface Network {
  libp2p: Libp2pOptions
  /** Opens the listeners, once it is known whether the node is a member. */
  listen(components: RingstoreComponents, node: ListeningNode): Promise<void>
}
