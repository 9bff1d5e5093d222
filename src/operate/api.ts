import type { CallOptions } from '../blocks/api.ts'
import type { ConnectionStatus } from '../net/connections.ts'
import type { ReachStatus } from '../reach/status.ts'
import type { Phase } from '../ring/member.ts'
import type { MemberVersion, VersionStatus } from './versions.ts'

export type { SpaceUsage, Usage, UsageRow } from './usage-api.ts'
export type { ConnectionStatus, MemberVersion, ReachStatus, VersionStatus }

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
