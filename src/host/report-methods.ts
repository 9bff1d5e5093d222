import type { Role } from '../access/grant.ts'
import { KiB, MiB } from '../limits.ts'
import type { Codec, Method } from '../net/rpc.ts'
import * as pb from './pb/operate.ts'

function method<Request, Reply>(
  code: number,
  role: Role,
  request: Codec<Request>,
  reply: Codec<Reply>,
  maxBytes: number,
): Method<Request, Reply> {
  return { lane: 'chord', code, role, request, reply, maxRequestBytes: maxBytes, maxReplyBytes: maxBytes }
}

export const INVITES = method<pb.Listings, pb.Listings>(10, 'member', pb.Listings, pb.Listings, MiB)
export const REPORT = method<pb.ReportRequest, pb.ReportReply>(11, 'writer', pb.ReportRequest, pb.ReportReply, 2 * KiB)
export const USAGE = method<pb.UsageRequest, pb.UsageReply>(12, 'writer', pb.UsageRequest, pb.UsageReply, 128 * KiB)

/** The accounts of each kind in a usage report. */
export const USAGE_ROWS = 1000
/** How the name of an invite's account begins. */
export const INVITE_ACCOUNT = 'i:'
