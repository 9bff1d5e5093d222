import { MiB } from '../../limits.ts'
import { wireAddress, type MethodName } from '../../net/method-codes.ts'
import type { Codec, Method } from '../../net/rpc.ts'
import * as pb from '../pb/overlays.ts'

function method<Request, Reply>(
  name: MethodName<'chord'>,
  request: Codec<Request>,
  reply: Codec<Reply>,
): Method<Request, Reply> {
  return { ...wireAddress('chord', name), role: 'member', request, reply, maxRequestBytes: MiB, maxReplyBytes: MiB }
}

export const HAS = method<pb.KeyRequest, pb.Verdict>('has', pb.KeyRequest, pb.Verdict)
export const REGISTER = method<pb.Registration, pb.Verdict>('register', pb.Registration, pb.Verdict)
export const SEARCH = method<pb.KeyRequest, pb.Hosts>('search', pb.KeyRequest, pb.Hosts)

export const ULTRAPEERS = method<pb.Empty, pb.Hosts>('ultrapeers', pb.Empty, pb.Hosts)
export const LINK = method<pb.LinkRequest, pb.Verdict>('link', pb.LinkRequest, pb.Verdict)
export const QUERY = method<pb.Query, pb.Ack>('query', pb.Query, pb.Ack)
export const HIT = method<pb.Hit, pb.Ack>('hit', pb.Hit, pb.Ack)

export const STEP = method<pb.StepRequest, pb.StepReply>('step', pb.StepRequest, pb.StepReply)
export const SPLIT = method<pb.SplitRequest, pb.Handover>('split', pb.SplitRequest, pb.Handover)
export const UPDATE = method<pb.Update, pb.Update>('update', pb.Update, pb.Update)
export const CEDE = method<pb.Handover, pb.Ack>('cede', pb.Handover, pb.Ack)
export const STORE = method<pb.StoreRequest, pb.Ack>('store', pb.StoreRequest, pb.Ack)

/** Whether a method's reply says nothing, and is there only because every call has one. */
export function isOneWay(method: object): boolean {
  return 'reply' in method && method.reply === pb.Ack
}
