import type { CallOptions } from '../blocks/api.ts'
import type { HostRef } from './access-api.ts'

/** What one space, volume or invite stores. Sizes are of one copy, with some 300 bytes for each block and record. */
export interface UsageRow {
  /** The start of a space's or a volume's id, or an invite's id. */
  id: string
  /**
   * The name of the invite, or of the space or volume if it is the user's. A name in brackets, such as `(shared)`, is a
   * description that Ringstore supplies.
   */
  name?: string | undefined
  /** All of it, history and trash included. */
  bytes: number
  /** What has been removed, and waits out the hosts' trash period. */
  trashBytes: number
  /** An invite's quota, if it has one. */
  quotaBytes?: number | undefined
}

/** What one space or volume stores. Its `bytes` are the sum of live data, history and trash. */
export interface SpaceUsage extends UsageRow {
  /** It is one of the user's volumes. */
  volume: boolean
  /** What is in use now. For a volume that this node cannot read, that includes its history. */
  liveBytes: number
  /** What a volume keeps for its snapshots, or has not got round to freeing. Pruning it moves that to the trash. */
  historyBytes: number
  /**
   * Whose it is. Only a member is told. The shared space has no owner, and neither has a space from the first release
   * until it is claimed.
   */
  owner?: UserInfo | undefined
}

/** A user, as the roster knows it. */
export interface UserInfo {
  /** The user's key, as hex. `purge` takes its first 8 or more digits. */
  user: string
  /** The hosts that it has, or once had. */
  hosts: HostRef[]
  /**
   * A `member` has a host in the ring. Of one that has none, `expelled` means that a host was put off the roster,
   * `departed` that they all left, and `client` that it never had one. Those three can be purged.
   */
  state: 'admin' | 'member' | 'expelled' | 'departed' | 'client'
  /** It is this node's user. */
  self: boolean
  /** Its spaces take no writes, and are deleted when the trash period is over. */
  purged: boolean
}

/** The options of `purge`. */
export interface PurgeOptions extends CallOptions {
  /** Only says what would be removed. */
  dryRun?: boolean | undefined
}

/** Whose purge has been taken back. */
export interface Unpurged extends UserInfo {
  /** The hosts that could not be reached now. Each hears of it from the others. */
  unheard: HostRef[]
}

/** What `purge` has removed, or would remove. */
export interface Purged extends Unpurged {
  /** How many spaces the user owns. Each volume is one, and so is the user's own list of them. */
  spaces: number
  /** The size of one copy of them. Blocks that another space keeps too are counted, and stay. */
  bytes: number
  /** If not, a host did not answer or has too many spaces to list, and the user may have more. */
  complete: boolean
}

/**
 * What the ring stores. Each list has at most 1,000 rows, largest first. Data that several rows share counts in each.
 */
export interface Usage {
  /** By the space or volume that it is in. A writer sees only its own volumes, and not their trash. */
  spaces: SpaceUsage[]
  /** By the invite that it was stored with. */
  invites: UsageRow[]
  /** The hosts that did not answer, whose part is left out. */
  unheard: string[]
  /** The number of copies is changing. Until that is over, sizes are too low if it rises and too high if it falls. */
  changingReplicas: boolean
}
