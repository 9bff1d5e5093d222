// The RPC methods of registers, with their limits. protocols/registers.md says what each does.

import { KiB } from '../limits.ts'
import { wireAddress } from '../net/method-codes.ts'
import type { Method } from '../net/rpc.ts'
import { COPIES_PAGE, MAX_ROOT_BYTES } from './limits.ts'
import * as pb from './pb/registers.ts'

/** `VoteRequest.phase`. */
export const PHASE = { prepare: 0, accept: 1, confirm: 2, learn: 3 } as const

/** `SwapReply.outcome`. */
export const OUTCOME = { done: 0, conflict: 1, unavailable: 2, unknown: 3, overtaken: 4 } as const

/** A value with the seats, ballots and proofs that go with it. */
const ONE_VALUE_BYTES = MAX_ROOT_BYTES + 16 * KiB

export const VOTE: Method<pb.VoteRequest, pb.VoteReply> = {
  ...wireAddress('data', 'vote'),
  role: 'member',
  request: pb.VoteRequest,
  reply: pb.VoteReply,
  maxRequestBytes: 2 * ONE_VALUE_BYTES,
  maxReplyBytes: ONE_VALUE_BYTES,
}

export const LOOK: Method<pb.LookRequest, pb.LookReply> = {
  ...wireAddress('chord', 'look'),
  role: 'member',
  request: pb.LookRequest,
  reply: pb.LookReply,
  maxRequestBytes: KiB,
  maxReplyBytes: ONE_VALUE_BYTES,
}

export const COPIES: Method<pb.CopiesRequest, pb.CopiesReply> = {
  ...wireAddress('repair', 'copies'),
  role: 'member',
  request: pb.CopiesRequest,
  reply: pb.CopiesReply,
  maxRequestBytes: KiB,
  maxReplyBytes: COPIES_PAGE.bytes + 2 * ONE_VALUE_BYTES,
}

export const TURN: Method<pb.TurnRequest, pb.TurnReply> = {
  ...wireAddress('data', 'turn'),
  role: 'guest',
  request: pb.TurnRequest,
  reply: pb.TurnReply,
  maxRequestBytes: 16 * KiB,
  maxReplyBytes: ONE_VALUE_BYTES,
}

export const SWAP: Method<pb.SwapRequest, pb.SwapReply> = {
  ...wireAddress('data', 'swap'),
  role: 'guest',
  request: pb.SwapRequest,
  reply: pb.SwapReply,
  maxRequestBytes: ONE_VALUE_BYTES,
  maxReplyBytes: 4 * KiB,
}
