import type { Role } from '../access/grant.ts'
import type { CallOptions } from '../blocks/api.ts'
import type { ConnectionStatus } from '../net/connections.ts'
import type { Phase } from '../ring/member.ts'
import type { MemberVersion, VersionStatus } from './versions.ts'

export type { Role }
export type { SpaceUsage, Usage, UsageRow } from './usage-api.ts'
export type { ConnectionStatus, MemberVersion, VersionStatus }

/** What an invite grants. */
export interface InviteOptions extends CallOptions {
  /**
   * A member stores data and can invite others. A writer only reads and writes. A guest reads the blocks whose CIDs it
   * knows, and writes only its own spaces. The default is member.
   */
  role?: Role | undefined
  /** By default a member invite to a closed ring lasts 24 hours, and any other does not expire. */
  expiresInMs?: number | undefined
  /** What all who use the invite may store together. The default is nothing for guests, and no limit for writers. */
  quotaBytes?: number | undefined
  /** What each space, and each IP address, may store of that. */
  quotaEachBytes?: number | undefined
  /** For the list of invites, of up to 64 bytes. */
  name?: string | undefined
}

/** An invite as it is listed. It is not enough to join with. */
export interface InviteInfo {
  /** As hex. `revoke` takes it, or its first 4 or more digits. */
  id: string
  /** The one that it was given, or empty. */
  name: string
  /** What it makes of those who use it. */
  role: Role
  /** One that is both revoked and expired is `revoked`. */
  state: 'valid' | 'expired' | 'revoked'
  /** When it was first listed. */
  createdAtMs: number
  /** It is absent if the invite never expires. */
  expiresAtMs?: number | undefined
  /** What all who use it may store together, if there is a limit. */
  quotaBytes?: number | undefined
  /** What each space, and each IP address, may store of that. */
  quotaEachBytes?: number | undefined
}

/** The invites that any member has made. Only members can see them. */
export interface Invites {
  /** Oldest first. */
  list(options?: CallOptions): Promise<InviteInfo[]>
  /**
   * Shuts out the writers and guests of an invite, given as itself or by the start of its id. Nobody can join with it any
   * more, but those who have become members stay. What was stored with it stays too.
   */
  revoke(inviteOrId: string, options?: CallOptions): Promise<InviteInfo>
}

/** A time at which part of the ring may have lost every copy of its data. */
export interface Loss {
  /** As hex. It never changes, and no later loss has it. */
  id: string
  /** It is `open` until its hosts come back with their data, or someone acknowledges it. */
  state: 'open' | 'recovered' | 'acknowledged'
  /**
   * The `hosts` that had the copies are gone, or there was `damage` to entries that had only one. Or the hosts that
   * remain were off, and all that could say what was written in their `absence` are gone.
   */
  cause: 'hosts' | 'damage' | 'absence'
  /** When the ring noticed it. */
  foundAtMs: number
  /** The peer ids of the hosts that had the copies. */
  hosts: string[]
  /** Those that the ring wrote off by itself. While there are any, what the others lack there is unavailable, and not absent. */
  awaited: string[]
  /** Where on the ring, each clockwise from one fraction of it to another. Equal ends are one damaged entry, or else the whole ring. */
  arcs: { after: number; through: number }[]
}

/** The ring's losses, of which every member has the list. */
export interface Losses {
  /** Oldest first, with those that are no longer open. A guest may not ask. */
  list(options?: CallOptions): Promise<Loss[]>
  /** Gives up on the data of every open loss, and returns those. What is missing is then "not found". Only a member may. */
  acknowledge(options?: CallOptions): Promise<Loss[]>
}

/** What has gone wrong in one node since it started. */
export interface NodeCondition {
  /** Copies that failed verification, or were lost from a damaged index. */
  damagedCopies: number
  /** How often its index was built again after damage. */
  indexRebuilds: number
  /** Its index is damaged now, and could not be built again. */
  indexUnrepaired: boolean
  /** How far its machine's clock is ahead of the ring's time. It is negative for one that is behind. */
  clockOffsetMs: number
  /** Errors that no caller was waiting for. Calls that failed as a host was down, busy or full are left out. */
  backgroundErrors: number
  /** The message of the latest. A host tells only members. */
  lastError?: string | undefined
  /** Connections that cannot give way take over 80% of its limit. */
  nearConnectionLimit: boolean
}

/** The part of a node's status that bears on health. */
export interface NodeHealth extends NodeCondition, VersionStatus {
  /** The losses that it has heard of. A client hears of them only through `survey` and `losses.list`. */
  losses: Loss[]
  /** How much room it has for more peers. */
  connections: ConnectionStatus
}

/** What a host says of itself when it is asked. */
export interface HostReport extends NodeCondition {
  /** The blocks and records that it holds. */
  entries: number
  /** What it holds for the ring. */
  storedBytes: number
  /** What is left for new entries, if there is a limit. */
  roomBytes?: number | undefined
  /** Blocks and records that it should have and lacks, as of its last comparison. */
  missingEntries: number
  /** Those that it has only until their holders do. */
  surplusEntries: number
  /** It has compared all of its share with the other holders since the ring last changed. */
  synced: boolean
  /** As `reach.state` of its own status. */
  reach: string
  /** What it has fetched, since it started, to restore or take over copies. */
  repairedBytes: number
}

/** One host in a survey. */
export interface MemberInfo extends MemberVersion {
  /** The host's. */
  peerId: string
  /** It is the node that was asked. */
  self: boolean
  /** A `silent` host keeps its place for the repair delay. After that it is `lost`, and has none. */
  state: Exclude<Phase, 'left'> | 'silent' | 'lost'
  /** The name that it shares with the hosts that could fail with it. */
  zone?: string | undefined
  /** It has no room for new data. */
  full: boolean
  /** The most that it stores, if it was given a limit. */
  capacityBytes?: number | undefined
  /** Where it is on the ring, each from 0 up to 1. It owns the arc that ends at each. */
  positions: number[]
  /** The part of the ring's data that it holds a copy of. */
  share: number
  /** The multiaddrs in its record, without its peer id. */
  addresses: string[]
  /** How this node is connected to it. */
  path?: 'direct' | 'webrtc' | 'relayed' | undefined
  /** It is absent if the host did not answer. */
  report?: HostReport | undefined
}

/** Something about one node that its operator should see to. */
export interface HealthWarning {
  /** With `version` it lacks a feature, and with `protocol` it cannot talk to this node at all. */
  kind: 'damage' | 'clock' | 'errors' | 'connections' | 'version' | 'protocol'
  /** The node's. */
  peerId: string
  /** What is wrong, as a sentence. */
  text: string
  /** What to do about it. */
  advice: string
}

/** Whether all data has its copies. */
export interface Health {
  /**
   * `safe`: all data has its copies. `repairing`: it soon will. `at-risk`: not unless someone acts, or a host returns.
   * `lost`: some may have no copy left, and nobody has acknowledged that.
   */
  state: 'safe' | 'repairing' | 'at-risk' | 'lost'
  /** A few sentences that say why. */
  summary: string
  /** It is at risk for having fewer hosts than copies, and all of those hosts answer. */
  tooFewHosts: boolean
  /** The copies that hosts know they have yet to fetch. */
  missingEntries: number
  /** About how many copies the ring is short of, with those on silent hosts and those that it has too few hosts for. */
  missingCopies: number
  /** The copies that are on their way to their holders. */
  surplusEntries: number
  /** The arcs in open losses. */
  lostArcs: number
  /** Oldest first, with those that are no longer open. */
  losses: Loss[]
  /** Wrong clocks, damaged disks, old versions and the like. */
  warnings: HealthWarning[]
}

/** How the whole ring stands, by its hosts' own reports. */
export interface Survey {
  /** The verdict on them all. */
  health: Health
  /** In order of peer id. */
  members: MemberInfo[]
}

/** The way that one lookup took. */
export interface Trace {
  /** Where the entry is on the ring, from 0 up to 1. */
  position: number
  /** The hosts that were asked the way, in order. One that did not answer has no time. */
  path: { peerId: string; ms?: number | undefined }[]
  /** The peer ids of the hosts that should have the entry. */
  holders: string[]
}

/** Whether the ring can lose a whole zone. */
export interface ZoneStatus {
  /** This host's. In an open ring it is its network. */
  own?: string | undefined
  /** The live hosts in each. */
  hosts: Record<string, number>
  /** The part of the ring's data that has all its copies in one zone, or on one host. */
  exposed: number
  /** Says what stands in the way, if anything does. */
  warning?: string | undefined
}
