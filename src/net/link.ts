import type { Lane } from './rpc.ts'

/** What the streams of one connection share. */
export interface Link {
  /** Counts up whenever the peer sends anything. All streams count, as a busy one can delay the others' heartbeats. */
  activity: number
  countSent(bytes: number): void
  /** Ends the connection, unless the host application is using it too. */
  drop(reason: Error): void
  /** Ends it because the peer is near its limit of connections, and has asked this node to hang up. */
  giveWay(): void
  gaveWay: boolean
}

/** How often a waiting caller checks whether the peer has sent anything. */
export const TICK_MS = 1000

/**
 * How often a responder that owes a reply sends a heartbeat. Where a user may be waiting, that is often enough to tell
 * a frozen host from a slow disk within a moment.
 */
export const HEARTBEAT_MS: Record<Lane, number> = { chord: 100, data: 100, repair: TICK_MS, watch: TICK_MS }
