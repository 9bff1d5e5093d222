import type { Role } from '../access/grant.ts'
import { KiB } from '../limits.ts'
import * as pb from './pb/reach.ts'
import type { Codec, Method } from './rpc.ts'

function method<Request, Reply>(
  code: number,
  role: Role,
  request: Codec<Request>,
  reply: Codec<Reply>,
): Method<Request, Reply> {
  return { lane: 'chord', code, role, request, reply, maxRequestBytes: 16 * KiB, maxReplyBytes: 4 * KiB }
}

export const BRIDGE = method<pb.BridgeRequest, pb.BridgeReply>(7, 'guest', pb.BridgeRequest, pb.BridgeReply)
export const HOLD = method<pb.HoldRequest, pb.HoldReply>(8, 'member', pb.HoldRequest, pb.HoldReply)
export const DIAL_BACK = method<pb.DialBackRequest, pb.DialBackReply>(9, 'member', pb.DialBackRequest, pb.DialBackReply)
