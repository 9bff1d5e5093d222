import { MiB } from '../../limits.ts'
import type { Method } from '../../net/rpc.ts'
import { ArcRecords, LossEntries } from '../pb/custody.ts'

const UPKEEP = { lane: 'chord', maxRequestBytes: MiB, maxReplyBytes: MiB } as const

/** A writer may read the list. What it sends is ignored. */
export const LOSSES: Method<LossEntries, LossEntries> = {
  ...UPKEEP,
  code: 21,
  role: 'writer',
  request: LossEntries,
  reply: LossEntries,
}

export const CUSTODY: Method<ArcRecords, ArcRecords> = {
  ...UPKEEP,
  code: 22,
  role: 'member',
  request: ArcRecords,
  reply: ArcRecords,
}
