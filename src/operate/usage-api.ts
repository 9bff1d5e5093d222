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
