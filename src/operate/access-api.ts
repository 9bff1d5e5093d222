// The types of the calls that say who is in the ring, and take that back.

import type { ShareInfo } from '../access/api.ts'
import type { CallOptions } from '../blocks/api.ts'
import type { InviteInfo } from '../membership/api.ts'

/** A host, as people know it. */
export interface HostRef {
  peerId: string
  /** It is absent if the host has none, or this node has not met it. */
  name?: string | undefined
}

/** One of the user's devices. */
export interface DeviceInfo {
  /** The device's key, as hex. It is `author.device` of what the device writes, and `expel` takes its first 8 or more digits. */
  id: string
  /** These two are as the device gave them when it was added. */
  peerId?: string | undefined
  name?: string | undefined
  /** When the recovery secret certified it. Of two devices that expel each other, the earlier wins. */
  addedAtMs: number
  /** It is the device that was asked. */
  self: boolean
  /** It stores for the ring. */
  member: boolean
  expelled: boolean
  /** It says that it has erased its keys, as a browser does when its user signs out. */
  signedOut: boolean
  /** By its own last word, it still has the recovery secret. */
  keepsSecret: boolean
}

/** The options of `expel`. */
export interface ExpelOptions extends CallOptions {
  /**
   * The recovery secret. An expulsion that is signed with it cannot be undone by the target, and overrules the target's
   * own. A device that still keeps the secret uses it without being given it.
   */
  secret?: string | undefined
  /**
   * When the device was stolen. The hosts that it has let in since are put off the roster, and those that it has expelled
   * since come back.
   */
  sinceMs?: number | undefined
  /** Invites and tokens that the target made, by their ids, and hosts that it let in, which are to stay all the same. */
  keep?: string[] | undefined
  /** Only says what would happen. */
  dryRun?: boolean | undefined
}

/** What `expel` has done, or would do. */
export interface Expelled {
  /** A device that has never given its peer id has none. */
  peerId?: string | undefined
  name?: string | undefined
  /** The key of its user, if that is known. */
  user?: string | undefined
  /** It was one of the user's own devices, so all the user's spaces get new keys. */
  own: boolean
  /** It was a host, so its copies are made again. */
  member: boolean
  /** The hosts that it let in, whose invites it made, or that came with its own invite. Expel any of those that you do not know. */
  letIn: (HostRef & { kept: boolean })[]
  /** The invites that it made or came with. Those that are not kept have been revoked. */
  invites: (InviteInfo & { kept: boolean })[]
  /** Likewise the tokens that it made for the user's spaces and volumes. */
  shares: (ShareInfo & { space: string; kept: boolean })[]
  /** What it had decided as an admin, or about the user's other devices, that no longer stands. Each is a phrase. */
  undone: string[]
  /** Other people's spaces and volumes on the user's lists. It has their tokens, which only their owners can revoke. */
  heldTokens: string[]
  /** It is senior to this device and the secret was not used, so it can undo this by expelling this device. */
  canStrikeBack: boolean
  /** It had not erased the recovery secret, so a thief can make new devices. Only a new ring cures that. */
  hadSecret: boolean
  /** The hosts that could not be told now. Each shuts it out when it hears from any other. */
  unheard: HostRef[]
  /** The spaces whose work could not be finished, and why. The user's devices finish it by themselves. */
  unfinished: { space: string; reason: string }[]
}

/** A user who may expel hosts, name other admins, and change the number of copies. */
export interface AdminInfo {
  /** The user's key, as hex. */
  user: string
  /** The user's devices that are members. */
  hosts: HostRef[]
  /** It is this node's user. */
  self: boolean
}

/** The ring's admins. The founder is the first. */
export interface Admins {
  /** The most senior first. A ring from the first release has none until it is claimed, and an open ring has none. */
  list(options?: CallOptions): Promise<AdminInfo[]>
  /** Makes the user of a member an admin, junior to this node's user. The member is given by its name or peer id. */
  add(member: string, options?: CallOptions): Promise<AdminInfo>
  /**
   * Ends the rights of a junior admin, or this user's own. It is given by one of its members, or by its key. What it has
   * decided stands, except from `sinceMs` on.
   */
  remove(admin: string, options?: CallOptions & { sinceMs?: number | undefined }): Promise<AdminInfo>
  /**
   * Makes this node's user the first admin of a ring from the first release, and returns the hosts that are then on its
   * roster. Every member has to be running.
   */
  claim(options?: CallOptions): Promise<HostRef[]>
}

/** The transactions that cannot go on, because most of the hosts that agree on them are out of reach. */
export interface StrandedTransactions {
  /** How many tables and volumes are affected. */
  tables: number
  /** Some tables that have never had a transaction cannot have their first. */
  newTables: boolean
  /** The hosts that they need, and that did not answer. */
  absent: HostRef[]
  /** Those that answered, but have lost their store since. */
  wiped: HostRef[]
}
