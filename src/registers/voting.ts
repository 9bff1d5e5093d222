// How one host votes: the acceptor of CASPaxos, for a register whose group changes. There is no I/O here.
// protocols/registers.pml is a model of these rules, and of those in proposer.ts.

import { compareGroups, compareVotes, hasSeat, type Group, type Seat } from './group.ts'
import { PHASE } from './methods.ts'
import type { RegisterCopy, VoteReply, VoteRequest } from './pb/registers.ts'

export type Copy = RegisterCopy & { group: Group }

export interface Answer {
  reply: VoteReply
  /** If the copy has changed, it has to be flushed before the reply is sent. */
  toSave?: Copy | undefined
}

export function answerVote(self: Seat, saved: Copy | undefined, request: VoteRequest & { group: Group }): Answer {
  const { id, group, phase, ballot, vote } = request
  const order = saved === undefined ? -1 : compareGroups(saved.group, group)
  if (order > 0) return { reply: { granted: false, promised: 0, newer: saved!.group } }

  // A newer group exists only once the older has made its last choice, so the votes in the older are no longer needed.
  const copy: Copy = order === 0 && saved!.store === self.store ? saved! : { id, group, store: self.store, promised: 0 }
  const { promised } = copy
  const news = order < 0 ? copy : undefined
  if (phase === PHASE.learn) return { reply: { granted: true, promised }, toSave: news }
  const refusal = { reply: { granted: false, promised }, toSave: news }
  // A host that has lost its store has forgotten its promises. The store has another name now, and so no seat.
  if (group.seats.length > 0 && !hasSeat(group.seats, self)) return refusal

  // A ballot is promised only once, so no two proposers can both win it, and ballots need not name their proposers.
  if (phase === PHASE.prepare && ballot > promised)
    return { reply: { granted: true, promised: ballot, vote: copy.vote }, toSave: { ...copy, promised: ballot } }
  if (phase === PHASE.confirm && ballot >= promised) return { reply: { granted: true, promised }, toSave: news }
  const isLatest = vote?.ballot === ballot && (copy.vote === undefined || compareVotes(vote, copy.vote) >= 0)
  if (phase === PHASE.accept && ballot >= promised && isLatest)
    return { reply: { granted: true, promised: ballot }, toSave: { ...copy, promised: ballot, vote } }
  return refusal
}
