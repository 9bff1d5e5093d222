import type { Libp2p } from '@libp2p/interface'
import type { Blocks, CallOptions } from '../blocks/api.ts'
import type { LeaveOptions } from '../dhash/leave.ts'
import type { Files } from '../files/api.ts'

export type { LeaveOptions }

export interface RingstoreInit {
  /** Where this node keeps its keys and its share of the ring's data. Without one, the node is a client. */
  dataDir?: string
  /** Joins the ring that this invite is for. A `dataDir` remembers its ring, so a restart needs none. */
  invite?: string
  /** Founds a new ring, unless `dataDir` already belongs to one or has been given an invite. */
  found?: boolean
  /** More multiaddrs at which to look for members. */
  bootstrap?: string[]
  /** How many copies the ring keeps, from 1 to 8. It is fixed at founding. The default is 3. */
  replicas?: number
  /** How long a host may be silent before its copies are made again. The default is the ring's, at first 5 minutes. */
  repairDelayMs?: number
  /** Hears, in plain sentences, what an operator would want to know: joins, losses, trouble reaching the ring. */
  onNotice?: (message: string) => void
}

export interface NodeOptions extends RingstoreInit, CallOptions {
  /**
   * Multiaddrs to listen on. Port 0 picks a free port, and keeps it across restarts if it can.
   * By default a member listens on TCP and WebSockets on every interface, and a client does not listen.
   */
  listen?: string[]
  /** Multiaddrs to give to others instead of those that the node listens on. */
  announce?: string[]
  /** How long a first join may take before `createNode` fails as unavailable. The default is 15 seconds. */
  joinTimeoutMs?: number
}

/** How a node came to its ring. */
export type Arrival = 'founded' | 'joined' | 'resumed'

export interface InviteOptions extends CallOptions {
  /** A member stores data and can invite others. A writer only reads and writes. The default is member. */
  role?: 'member' | 'writer'
  /** By default a member invite lasts 24 hours, and a writer invite does not expire. */
  expiresInMs?: number
}

export interface Status {
  peerId: string
  /** The ring's id, as hex. */
  ring: string
  /** A client reads and writes, but stores nothing for others. */
  role: 'member' | 'client'
  /** A member is `settled` once it has all that it should hold. A client always is. */
  phase: 'joining' | 'settled' | 'returning' | 'leaving' | 'left'
  /** How many copies the ring keeps. */
  replicas: number
  /** The live hosts that this node knows, itself included if it is one. */
  members: number
  /** The peer ids of the hosts that it misses. */
  lost: string[]
  /** It reaches no majority of its neighbours. */
  cutOff: boolean
  addresses: string[]
  storedBytes: number
  /** What it has fetched from other hosts, since it started, to restore or take over copies. */
  repairedBytes: number
  /** What it has sent to other nodes since it started. */
  sentBytes: number
}

/** A node's view of its ring. It is the same whether standalone or embedded. */
export interface Ringstore {
  readonly blocks: Blocks
  readonly files: Files
  /** Resolves once the node serves, and says how it came to its ring. Calls made earlier wait for this. */
  ready(options?: CallOptions): Promise<Arrival>
  /** A string that lets another node into the ring. Only members can make one. */
  invite(options?: InviteOptions): Promise<string>
  status(options?: CallOptions): Promise<Status>
  /** Hands this node's data to the others, leaves the ring for good, and stops. */
  leave(options?: LeaveOptions): Promise<void>
  /** Gives up on a host that is gone, or with `'lost'` on all that this node misses. Returns their peer ids. */
  forget(peerId: string, options?: CallOptions): Promise<string[]>
  /** Stops without leaving. The ring keeps this node's place for the repair delay. */
  stop(): Promise<void>
}

export interface RingstoreNode extends Ringstore {
  readonly libp2p: Libp2p
}
