import type { Role } from '../access/grant.ts'
import { KiB } from '../limits.ts'
import { wireAddress, type MethodName } from './method-codes.ts'
import * as pb from './pb/reach.ts'
import type { Codec, Method } from './rpc.ts'

function method<Request, Reply>(
  name: MethodName<'chord'>,
  role: Role,
  request: Codec<Request>,
  reply: Codec<Reply>,
): Method<Request, Reply> {
  return { ...wireAddress('chord', name), role, request, reply, maxRequestBytes: 16 * KiB, maxReplyBytes: 4 * KiB }
}

export const BRIDGE = method<pb.BridgeRequest, pb.BridgeReply>('bridge', 'guest', pb.BridgeRequest, pb.BridgeReply)
export const HOLD = method<pb.HoldRequest, pb.HoldReply>('hold', 'member', pb.HoldRequest, pb.HoldReply)
export const DIAL_BACK = method<pb.DialBackRequest, pb.DialBackReply>(
  'dialBack',
  'member',
  pb.DialBackRequest,
  pb.DialBackReply,
)
