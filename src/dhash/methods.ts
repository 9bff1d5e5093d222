import { KiB, MiB } from '../limits.ts'
import { MAX_PAYLOAD_BYTES } from '../net/frames.ts'
import type { Method } from '../net/rpc.ts'
import * as pb from './pb/dhash.ts'

/** `GetRequest.part`. */
export const WHOLE = 0
export const STATE = 1
export const VERIFIED_STATE = 2
export const NEAREST = 3

/** `PutReply.outcome`. */
export const FLUSHED = 0
export const SEND_BODY = 1
export const ELSEWHERE = 2
export const BEHIND = 3

/** Room for 64 positions with the longest scopes. */
export const MAX_SPANS = 2048
/** The records of one scope. It is some 300 of the usual size. */
export const MAX_SCOPE_BYTES = 96 * KiB

export const GET: Method<pb.GetRequest, pb.GetReply> = {
  lane: 'data',
  code: 1,
  role: 'guest',
  request: pb.GetRequest,
  reply: pb.GetReply,
  maxRequestBytes: KiB,
  maxReplyBytes: MAX_PAYLOAD_BYTES,
}

export const PUT: Method<pb.PutRequest, pb.PutReply> = {
  lane: 'data',
  code: 2,
  role: 'guest',
  request: pb.PutRequest,
  reply: pb.PutReply,
  maxRequestBytes: MAX_PAYLOAD_BYTES,
  maxReplyBytes: MAX_SCOPE_BYTES + 4 * KiB,
}

const REPAIR = { lane: 'repair', role: 'member', maxRequestBytes: MiB / 4, maxReplyBytes: MiB / 4 } as const

/** A get on the repair lane, where it holds up no user's. */
export const FETCH: typeof GET = { ...GET, lane: 'repair', role: 'member' }
export const COMPARE: Method<pb.CompareRequest, pb.CompareReply> = {
  ...REPAIR,
  code: 2,
  request: pb.CompareRequest,
  reply: pb.CompareReply,
}
export const LIST: Method<pb.ListRequest, pb.ListReply> = {
  ...REPAIR,
  code: 3,
  request: pb.ListRequest,
  reply: pb.ListReply,
}
export const OFFER: Method<pb.OfferRequest, pb.OfferReply> = {
  ...REPAIR,
  code: 4,
  request: pb.OfferRequest,
  reply: pb.OfferReply,
}

export const SCAN: Method<pb.ScanRequest, pb.ScanReply> = {
  ...GET,
  code: 3,
  request: pb.ScanRequest,
  reply: pb.ScanReply,
  maxRequestBytes: 8 * KiB,
}

export const KEEP: Method<pb.KeepRequest, pb.KeepReply> = {
  ...GET,
  code: 4,
  role: 'writer',
  request: pb.KeepRequest,
  reply: pb.KeepReply,
  maxRequestBytes: 16 * KiB,
  maxReplyBytes: KiB,
}

export const WATCH: Method<pb.WatchRequest, pb.WatchReply> = {
  lane: 'watch',
  code: 1,
  role: 'guest',
  request: pb.WatchRequest,
  reply: pb.WatchReply,
  maxRequestBytes: KiB,
  maxReplyBytes: KiB,
}
