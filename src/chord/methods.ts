import { KiB, MiB } from '../limits.ts'
import type { Codec, Method } from '../net/rpc.ts'
import * as pb from './pb/chord.ts'

/** The records in one message. It is some 3,000 of the usual size. */
export const MAX_SIGHTINGS_BYTES = MiB - 64 * KiB

function method<Request, Reply>(
  code: number,
  role: Method<Request, Reply>['role'],
  request: Codec<Request>,
  reply: Codec<Reply>,
): Method<Request, Reply> {
  return { lane: 'chord', code, role, request, reply, maxRequestBytes: MiB, maxReplyBytes: MiB }
}

export const FIND_SUCCESSOR = method<pb.FindSuccessorRequest, pb.FindSuccessorReply>(
  2,
  'guest',
  pb.FindSuccessorRequest,
  pb.FindSuccessorReply,
)
export const STABILIZE = method<pb.StabilizeRequest, pb.StabilizeReply>(
  3,
  'member',
  pb.StabilizeRequest,
  pb.StabilizeReply,
)
export const NOTIFY = method<pb.NotifyRequest, pb.NotifyReply>(4, 'member', pb.NotifyRequest, pb.NotifyReply)
export const PROBE = method<pb.ProbeRequest, pb.ProbeReply>(5, 'member', pb.ProbeRequest, pb.ProbeReply)
export const NEWS = method<pb.NewsRequest, pb.NewsReply>(6, 'guest', pb.NewsRequest, pb.NewsReply)
