/// <reference lib="esnext.disposable" preserve="true" />
import type { Libp2p } from '@libp2p/interface'
import type { CID } from 'multiformats/cid'
import type { Blocks, CallOptions } from '../blocks/api.ts'
import type { RingBlockstore } from '../blocks/blockstore.ts'
import type { LeaveOptions } from '../dhash/repair/leave.ts'
import type { Files } from '../files/api.ts'
import type { ListOptions, Pins, Reclaimed } from '../pins/api.ts'
import type { Providers } from '../providers/api.ts'
import type { Records } from '../records/api.ts'
import type { Tables } from '../tables/api.ts'
import type { Volumes } from '../volumes/api.ts'
import type { InviteOptions, Invites, Losses, NodeHealth, Survey, Trace, Usage, ZoneStatus } from '../operate/api.ts'
import type { ReachStatus } from '../reach/status.ts'

export type { LeaveOptions, RingBlockstore }

/** The options of the service, whether it is embedded or standalone. */
export interface RingstoreInit {
  /** Where this node keeps its keys and its share of the ring's data. Without one, the node is a client. */
  dataDir?: string | undefined
  /** In a browser: makes the tab a member that stores for others. It takes a member invite, and persistent storage. */
  store?: boolean | undefined
  /** Joins the ring that this invite is for. A `dataDir` remembers its ring, so a restart needs none. */
  invite?: string | undefined
  /** Founds a new ring, unless `dataDir` already belongs to one or has been given an invite. */
  found?: boolean | undefined
  /** More multiaddrs at which to look for members. */
  bootstrap?: string[] | undefined
  /** How many copies the ring keeps, from 1 to 8. It is fixed at founding. The default is 3. */
  replicas?: number | undefined
  /** Founds a ring that anyone may join, in which data lives on a lease. It is fixed at founding. */
  open?: boolean | undefined
  /** What one IP address may store in an open ring. It is fixed at founding. The default is 1 GB. */
  addressQuotaBytes?: number | undefined
  /** Hosts that could fail together, as in one building, give the same name. Copies are spread over zones. */
  zone?: string | undefined
  /** How long a host may be silent before its copies are made again. The default is the ring's, at first 5 minutes. */
  repairDelayMs?: number | undefined
  /** How long this host keeps a block after all its pins have ended. The default is 7 days. */
  trashMs?: number | undefined
  /**
   * The most that this host stores, with some 300 bytes for each entry. Its share of the ring follows this. By default it
   * stores until a tenth of the disk, or 2 GiB, is left. `Infinity` lifts that.
   */
  capacityBytes?: number | undefined
  /** The most that repair and sync may use, in each direction. Users' calls are not limited. The default is no limit. */
  bandwidthBytesPerSecond?: number | undefined
  /** A recovery secret, which brings back its spaces. A `dataDir` remembers it. */
  secret?: string | undefined
  /** Makes `providers` one of the libp2p node's content routers. It is off by default, as a failure here fails that node's `provide`. */
  contentRouting?: boolean | undefined
  /** Hears, in plain sentences, what an operator would want to know: joins, losses, trouble reaching the ring. */
  onNotice?: ((message: string) => void) | undefined
}

/** The options of `createNode`: those of the service, and those of its libp2p node. */
export interface NodeOptions extends RingstoreInit, CallOptions {
  /**
   * Multiaddrs to listen on. Port 0 picks a free port, and keeps it across restarts if it can.
   * By default a member listens on TCP and WebSockets on every interface, and a client does not listen.
   */
  listen?: string[] | undefined
  /** Multiaddrs to give to others instead of those that the node listens on. */
  announce?: string[] | undefined
  /** Looks for members on the local network by mDNS, and answers those that look. It is off by default. Not in browsers. */
  lan?: boolean | undefined
  /** STUN servers, as `host:port`, to use for WebRTC in place of the members that relay for this node. */
  stun?: string[] | undefined
  /** A certificate chain and its key, as PEM, for listeners on `/tls/ws`. The default WebSocket listener becomes one. */
  tls?: { cert: string; key: string } | undefined
  /** How long a first join may take before `createNode` fails as unavailable. The default is 15 seconds. */
  joinTimeoutMs?: number | undefined
}

/** How a node came to its ring. */
export type Arrival = 'founded' | 'joined' | 'resumed'

/** What `renewLeases` did. */
export interface Renewal {
  /** How many records were written. One that had been renewed within a day is left as it is. */
  renewed: number
  /** Renew again before then. */
  leaseEndsAtMs: number
}

export type { ReachStatus }

/** How a node stands, and what it knows of its ring without asking anyone. */
export interface Status extends NodeHealth {
  /** This node's. */
  peerId: string
  /** The ring's id, as hex. */
  ring: string
  /** A client reads and writes, but stores nothing for others. */
  role: 'member' | 'client'
  /** A member is `settled` once it has all that it should hold. A client always is. */
  phase: 'joining' | 'settled' | 'returning' | 'leaving' | 'left'
  /** How many copies the ring keeps. */
  replicas: number
  /** Anyone may join the ring. */
  open: boolean
  /** The live hosts that this node knows, itself included if it is one. */
  members: number
  /** The peer ids of the hosts that it misses. */
  lost: string[]
  /** Those of the hosts that have no room for new data, itself included. */
  full: string[]
  /** It is absent unless some host has a zone. */
  zones?: ZoneStatus | undefined
  /** It reaches no majority of its neighbours. */
  cutOff: boolean
  /** The multiaddrs that it gives to others, each with its peer id. */
  addresses: string[]
  /** How others reach it. */
  reach: ReachStatus
  /** What it holds for the ring. */
  storedBytes: number
  /** Its blocks and records. */
  entries: number
  /** The most that it stores, if it was given a limit. */
  capacityBytes?: number | undefined
  /** What is left for new data, by its capacity or else its disk. */
  roomBytes?: number | undefined
  /** It has compared all of its share with the other holders since the ring last changed. */
  synced: boolean
  /** What it has fetched from other hosts, since it started, to restore or take over copies. */
  repairedBytes: number
  /** What it has sent to other nodes since it started. */
  sentBytes: number
}

/** What every space has. */
export interface SpaceContents {
  /** Keys whose values change. */
  readonly records: Records
  /** Immutable bytes, by CID. */
  readonly blocks: Blocks
  /** Files and folders, by CID. */
  readonly files: Files
  /** How long blocks and files live. */
  readonly pins: Pins
  /** Ordered maps, lists and graphs. */
  readonly tables: Tables
}

/** A space as it is listed. */
export interface SpaceInfo {
  /** Its public key, as hex. */
  readonly id: string
  /** Its name in the user's list. One opened by token alone has none. */
  readonly name?: string
  /** Holders can read a public space. A private one is encrypted. */
  readonly public: boolean
  /** This node has its signing key, and not only a read token. */
  readonly writable: boolean
}

/** A namespace with a key of its own. Only those who have that key can change it. */
export interface Space extends SpaceInfo, SpaceContents {
  /** A token with which another node of the ring can read the space, or with `write` also change it. It cannot be revoked. */
  share(options?: { write?: boolean | undefined }): string
}

/** A user's own spaces. Their list is kept in the ring, encrypted under the recovery secret. */
export interface Spaces {
  /** Makes a space, private unless `public` is set. If the user has one of that name and kind, it opens that. */
  create(name: string, options?: CallOptions & { public?: boolean | undefined; w?: number | undefined }): Promise<Space>
  /** Opens a space of the user's by name, or anyone's by token. With `name`, a token is added to the user's list. */
  open(
    nameOrToken: string,
    options?: CallOptions & { name?: string | undefined; w?: number | undefined },
  ): Promise<Space>
  /** In order of name. */
  list(options?: ListOptions): Promise<SpaceInfo[]>
  /** Whether this node has a recovery secret yet. The first `create`, named `open` or `secret` makes one. */
  hasSecret(): Promise<boolean>
  /** The recovery secret. Whoever has it and an invite has every one of the user's spaces. */
  secret(): Promise<string>
  /** Takes on another device's secret, and lists its spaces. It refuses to replace one that has spaces of its own. */
  recover(secret: string, options?: CallOptions): Promise<SpaceInfo[]>
}

/** A node's view of its ring, and the ring's shared space. It is the same whether standalone or embedded. */
export interface Ringstore extends SpaceContents {
  /** The user's own spaces, and those opened by token. */
  readonly spaces: Spaces
  /** File trees that change. */
  readonly volumes: Volumes
  /** Who has content that the ring itself does not store. */
  readonly providers: Providers
  /** The shared space's blocks, for Helia and its tools. */
  readonly blockstore: RingBlockstore
  /** Empties this host's trash now. Other hosts keep their copies until their own trash period ends. */
  gc(options?: CallOptions): Promise<Reclaimed>
  /** Resolves once the node serves, and says how it came to its ring. Calls made earlier wait for this. */
  ready(options?: CallOptions): Promise<Arrival>
  /** A string that lets another node into the ring. Only members can make one. */
  invite(options?: InviteOptions): Promise<string>
  /** Lists and revokes the ring's invites. */
  readonly invites: Invites
  /** Lists and acknowledges the times that data may have lost all its copies. */
  readonly losses: Losses
  /** Asks every host how it stands, and says whether all data has its copies. */
  survey(options?: CallOptions): Promise<Survey>
  /** Asks every host what it stores for each space and each invite. A writer is told only of its own invite. */
  usage(options?: CallOptions): Promise<Usage>
  /** Looks up a block, or a record of the shared space, and says by which way. It need not exist. */
  trace(target: { cid: CID | string } | { key: string }, options?: CallOptions): Promise<Trace>
  /** In an open ring, renews all that this node added and all of the user's spaces. A running node does so by itself. */
  renewLeases(options?: CallOptions): Promise<Renewal>
  /** How this node stands. It asks nobody, and works while the node is joining. */
  status(options?: CallOptions): Promise<Status>
  /** Hands this node's data to the others, leaves the ring for good, and stops. */
  leave(options?: LeaveOptions): Promise<void>
  /** Gives up on a host that is gone, or with `'lost'` on all that this node misses. Returns their peer ids. */
  forget(peerId: string, options?: CallOptions): Promise<string[]>
  /** Stops without leaving. The ring keeps this node's place for the repair delay. */
  stop(): Promise<void>
}

/** A standalone node, as `createNode` gives it. `await using` stops it at the end of the block. */
export interface RingstoreNode extends Ringstore, AsyncDisposable {
  /** The libp2p node that it runs on, which `stop` stops too. */
  readonly libp2p: Libp2p
}
