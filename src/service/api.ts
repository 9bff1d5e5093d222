import type { Libp2p } from '@libp2p/interface'
import type { CID } from 'multiformats/cid'
import type { CallOptions } from '../blocks/api.ts'
import type { RingBlockstore } from '../blocks/blockstore.ts'
import type { LeaveOptions } from '../dhash/repair/leave.ts'
import type { InviteOptions, Invites } from '../membership/api.ts'
/// <reference lib="esnext.disposable" preserve="true" />
import type { Admins, DeviceInfo, Expelled, ExpelOptions, StrandedTransactions } from '../operate/access-api.ts'
import type { Losses, Purged, PurgeOptions, Status, Survey, Trace, Unpurged, Usage } from '../operate/api.ts'
import type { Reclaimed } from '../pins/api.ts'
import type { Providers } from '../providers/api.ts'
import type { NodeVolumes, Renewal, SpaceContents, Spaces } from '../spaces/api.ts'

export type { LeaveOptions, RingBlockstore }

/** The options of the service, whether it is embedded or standalone. */
export interface RingstoreInit {
  /** Where this node keeps its keys and its share of the ring's data. Without one, the node is a client. */
  dataDir?: string | undefined
  /** In a browser: makes the tab a member that stores for others. It takes a member invite, and persistent storage. */
  store?: boolean | undefined
  /** In a browser: names the user, so that each has their own identity, keys and cache. It is no password. */
  profile?: string | undefined
  /** Joins the ring that this invite is for. A `dataDir` remembers its ring, so a restart needs none. */
  invite?: string | undefined
  /** Founds a new ring, unless `dataDir` already belongs to one or has been given an invite. */
  found?: boolean | undefined
  /** More multiaddrs at which to look for members. */
  bootstrap?: string[] | undefined
  /** How many copies the ring begins with, from 1 to 8. It does not undo a later change. The default is 3. */
  replicas?: number | undefined
  /** Founds a ring that anyone may join, in which data lives on a lease. It is fixed at founding. */
  open?: boolean | undefined
  /** What one IP address may store in an open ring. It is fixed at founding. The default is 1 GB. */
  addressQuotaBytes?: number | undefined
  /**
   * What people call this node: one line of up to 64 characters. The ring's members and writers see a member's name.
   * The default is the machine's host name, but there is none in an open ring, in a browser, or with no `dataDir`.
   */
  name?: string | undefined
  /** Hosts that could fail together, as in one building, give the same name. Copies are spread over zones. */
  zone?: string | undefined
  /** How long a host may be silent before its copies are made again. The default is the ring's, at first 5 minutes. */
  repairDelayMs?: number | undefined
  /** How long this host keeps a block after all its pins have ended. The default is 7 days. */
  trashMs?: number | undefined
  /**
   * The most that this host stores, counting some 300 bytes of overhead for each entry. Its share of the ring's data
   * follows this figure. By default it stores until a tenth of the disk, or 2 GiB, is left. `Infinity` removes that
   * margin.
   */
  capacityBytes?: number | undefined
  /** The most that the replicas of local spaces and volumes take together. The default is 4 GiB. */
  localCapacityBytes?: number | undefined
  /** The most that repair and sync may use, in each direction. Users' calls are not limited. The default is no limit. */
  bandwidthBytesPerSecond?: number | undefined
  /** A recovery secret, which brings back its spaces. A `dataDir` remembers whose device it is, but not the secret. */
  secret?: string | undefined
  /**
   * Makes `providers` one of the libp2p node's content routers. It is off by default, because a failure in the ring
   * would then fail the libp2p node's own `provide`.
   */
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

export interface SignOutOptions extends CallOptions {
  /** Signs out even if the recovery secret may not have been saved, or a local space has unsent writes. */
  force?: boolean | undefined
}

/** How a node came to its ring. */
export type Arrival = 'founded' | 'joined' | 'resumed'

/** A node's view of its ring, and the ring's shared space. It is the same whether standalone or embedded. */
export interface Ringstore extends SpaceContents {
  /** The user's own spaces, and those opened by token. */
  readonly spaces: Spaces
  /** File trees that change. */
  readonly volumes: NodeVolumes
  /** Who has content that the ring itself does not store. */
  readonly providers: Providers
  /** Empties this host's trash now. Other hosts keep their copies until their own trash period ends. */
  gc(options?: CallOptions): Promise<Reclaimed>
  /** Resolves once the node serves, and says how it came to its ring. Calls made earlier wait for this. */
  ready(options?: CallOptions): Promise<Arrival>
  /** A string that lets another node into the ring. Only members can make one. */
  invite(options?: InviteOptions): Promise<string>
  /** Lists and revokes the ring's invites. */
  readonly invites: Invites
  /** Lists and changes the ring's admins. */
  readonly admins: Admins
  /** The devices of this node's user, oldest first. */
  devices(options?: CallOptions): Promise<DeviceInfo[]>
  /**
   * Shuts a member, or one of the user's devices, out for good. It is given by its name, its peer id or its device's id,
   * and need not be running. Anyone can expel their own devices, and an admin any member that is junior to it.
   */
  expel(target: string, options?: ExpelOptions): Promise<Expelled>
  /**
   * Changes how many copies the ring keeps, from 1 to 8. It takes an admin, and to lower the number also the recovery
   * secret. The copies follow in the background.
   */
  setReplicas(replicas: number, options?: CallOptions & { secret?: string | undefined }): Promise<void>
  /** Lists and acknowledges the times that data may have lost all its copies. */
  readonly losses: Losses
  /** Asks every host how it stands, and says whether all data has its copies. */
  survey(options?: CallOptions): Promise<Survey>
  /** Asks every host what it stores for each space and each invite. A writer is told only of its own invite. */
  usage(options?: CallOptions): Promise<Usage>
  /**
   * Removes all the spaces and volumes of a user who has no host in the ring. It takes an admin. The user is given by its
   * key, or by the name or peer id of a host that it had. Nothing is freed until the trash period is over.
   */
  purge(userOrMember: string, options?: PurgeOptions): Promise<Purged>
  /**
   * For an admin, on a member: gives new hosts to the transactions that have lost most of theirs, and says which those
   * were. If the old hosts are still running elsewhere, both sides will commit. `dryRun` only looks.
   */
  recoverTransactions(options?: CallOptions & { dryRun?: boolean | undefined }): Promise<StrandedTransactions>
  /** Takes a purge back. Any admin can, and within the trash period nothing is lost. */
  unpurge(userOrMember: string, options?: CallOptions): Promise<Unpurged>
  /** Looks up a block, or a record of the shared space, and says by which way. It need not exist. */
  trace(target: { cid: CID | string } | { key: string }, options?: CallOptions): Promise<Trace>
  /** In an open ring, renews all that this node added and all of the user's spaces. A running node does so by itself. */
  renewLeases(options?: CallOptions): Promise<Renewal>
  /** How this node stands. It asks nobody, and works while the node is joining. */
  status(options?: CallOptions): Promise<Status>
  /** Hands this node's data to the others, leaves the ring for good, and stops. */
  leave(options?: LeaveOptions): Promise<void>
  /**
   * Gives up on a host that is gone for good, by its name, its peer id, or the start or end of that. Given `'lost'`, it
   * gives up on every host that this node misses or knows to be lost. Returns the peer ids of those that it gave up on.
   */
  forget(peerId: string, options?: CallOptions): Promise<string[]>
  /** In a browser: erases this profile's keys, cache and replicas, and stops its nodes in every tab. */
  signOut(options?: SignOutOptions): Promise<void>
  /** Stops without leaving. The ring keeps this node's place for the repair delay. */
  stop(): Promise<void>
}

/** A standalone node, as `createNode` gives it. `await using` stops it at the end of the block. */
export interface RingstoreNode extends Ringstore, AsyncDisposable {
  /** The libp2p node that it runs on, which `stop` stops too. */
  readonly libp2p: Libp2p
}
