import type { Ring } from '../chord/routing.ts'
import type { Member } from '../ring/member.ts'
import type { Key } from '../storage/engine.ts'
import type { RingClock } from '../time/ring-clock.ts'
import type { Surroundings } from '../time/routine.ts'
import type { Kinds } from './entry.ts'
import type { Fetcher } from './repair/fetcher.ts'
import type { Holdings } from './host/holdings.ts'
import type { Pacer } from './repair/pacer.ts'
import type { Placement } from './placement.ts'
import type { Policy } from './host/policy.ts'
import type { PopularBlocks } from './cache/popular.ts'

/** What any node needs to read and write. */
export interface Parts extends Surroundings {
  clock: RingClock
  ring: Ring
  placement: Placement
  kinds: Kinds
  /** Aborts when the node stops. */
  stopping: AbortSignal
  /** Only in an open ring: how long an entry is kept unless it is renewed. */
  leaseMs?: number | undefined
  /** Its writes count against a quota, so it makes none for others' sake. */
  limited?: boolean | undefined
  /** For hot blocks, the hosts that this node was sent to in place of their holders. */
  detours: Map<Key, Member>
  /** Only a host has one. */
  cache?: PopularBlocks
}

/** What a host that stores for others has as well. */
export interface HostParts extends Parts {
  holdings: Holdings
  fetcher: Fetcher
  policy: Policy
  /** For repair that comes in, and for what goes out. */
  pacers: Record<'inward' | 'outward', Pacer>
}
