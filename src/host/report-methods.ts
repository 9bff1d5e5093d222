// The RPC methods by which operators ask a host for its condition and for what each account stores.
import type { Role } from '../access/grant.ts'
import { KiB } from '../limits.ts'
import { wireAddress, type MethodName } from '../net/method-codes.ts'
import type { Codec, Method } from '../net/rpc.ts'
import * as pb from './pb/operate.ts'

function method<Request, Reply>(
  name: MethodName<'chord'>,
  role: Role,
  request: Codec<Request>,
  reply: Codec<Reply>,
  maxBytes: number,
): Method<Request, Reply> {
  return { ...wireAddress('chord', name), role, request, reply, maxRequestBytes: maxBytes, maxReplyBytes: maxBytes }
}

export const REPORT = method<pb.ReportRequest, pb.ReportReply>(
  'report',
  'writer',
  pb.ReportRequest,
  pb.ReportReply,
  2 * KiB,
)
export const USAGE = method<pb.UsageRequest, pb.UsageReply>(
  'usage',
  'writer',
  pb.UsageRequest,
  pb.UsageReply,
  192 * KiB,
)

/** The accounts of each kind in a usage report. */
export const USAGE_ROWS = 1000
/** How the names of a space's and an invite's accounts begin. */
export const SPACE_ACCOUNT = 's:'
export const INVITE_ACCOUNT = 'i:'
