import type { OwnStatus } from '../../chord/own-status.ts'
import type { Parts } from '../parts.ts'
import type { Fetcher } from '../repair/fetcher.ts'
import type { Throttle } from '../repair/throttle.ts'
import type { Holdings } from './holdings.ts'
import type { Policy } from './policy.ts'

/** What a host that stores for others has as well. */
export interface HostParts extends Parts {
  ownStatus: OwnStatus
  holdings: Holdings
  fetcher: Fetcher
  policy: Policy
  /** For repair that comes in, and for what goes out. */
  throttles: Record<'inward' | 'outward', Throttle>
}
