import { MiB } from '../../limits.ts'
import type { Codec, Method } from '../../net/rpc.ts'
import * as pb from '../pb/overlays.ts'

function method<Request, Reply>(code: number, request: Codec<Request>, reply: Codec<Reply>): Method<Request, Reply> {
  return { lane: 'chord', code, role: 'member', request, reply, maxRequestBytes: MiB, maxReplyBytes: MiB }
}

export const HAS = method<pb.KeyRequest, pb.Verdict>(64, pb.KeyRequest, pb.Verdict)
export const REGISTER = method<pb.Registration, pb.Verdict>(65, pb.Registration, pb.Verdict)
export const SEARCH = method<pb.KeyRequest, pb.Hosts>(66, pb.KeyRequest, pb.Hosts)

export const ULTRAPEERS = method<pb.Empty, pb.Hosts>(67, pb.Empty, pb.Hosts)
export const LINK = method<pb.LinkRequest, pb.Verdict>(68, pb.LinkRequest, pb.Verdict)
export const QUERY = method<pb.Query, pb.Ack>(69, pb.Query, pb.Ack)
export const HIT = method<pb.Hit, pb.Ack>(70, pb.Hit, pb.Ack)

export const STEP = method<pb.StepRequest, pb.StepReply>(71, pb.StepRequest, pb.StepReply)
export const SPLIT = method<pb.SplitRequest, pb.Handover>(72, pb.SplitRequest, pb.Handover)
export const UPDATE = method<pb.Update, pb.Update>(73, pb.Update, pb.Update)
export const CEDE = method<pb.Handover, pb.Ack>(74, pb.Handover, pb.Ack)
export const STORE = method<pb.StoreRequest, pb.Ack>(75, pb.StoreRequest, pb.Ack)

/** Whether a method's reply says nothing, and is there only because every call has one. */
export function isOneWay(method: object): boolean {
  return 'reply' in method && method.reply === pb.Ack
}
