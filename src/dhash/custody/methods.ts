import { MiB } from '../../limits.ts'
import { wireAddress } from '../../net/method-codes.ts'
import type { Method } from '../../net/rpc.ts'
import { ArcRecords, LossEntries } from '../pb/custody.ts'

const UPKEEP = { maxRequestBytes: MiB, maxReplyBytes: MiB } as const

/** A writer may read the list. What it sends is ignored. */
export const LOSSES: Method<LossEntries, LossEntries> = {
  ...UPKEEP,
  ...wireAddress('chord', 'losses'),
  role: 'writer',
  request: LossEntries,
  reply: LossEntries,
}

export const CUSTODY: Method<ArcRecords, ArcRecords> = {
  ...UPKEEP,
  ...wireAddress('chord', 'custody'),
  role: 'member',
  request: ArcRecords,
  reply: ArcRecords,
}
