// One round of messages to a register's group.

import type { Parts } from '../dhash/parts.ts'
import { messageOf, UnavailableError, type HostFailure } from '../errors.ts'
import { UnreachableError } from '../net/rpc.ts'
import { hostLabel, type Host, type Member } from '../ring/member.ts'
import { compareGroups, majorityOf, type Group } from './group.ts'
import { unlessLate } from './in-time.ts'
import { HINT_WAIT_MS } from './limits.ts'
import { VOTE } from './methods.ts'
import type { VoteReply, VoteRequest } from './pb/registers.ts'

export const RECOVERY_ADVICE = 'If they are gone for good, an admin can run "ringstore transactions --recover".'

export type PollResult =
  | { outcome: 'granted'; replies: VoteReply[] }
  | { outcome: 'outbid'; ballot: number }
  | { outcome: 'moved'; group: Group }

/** Too few of a group's seats answered, or still have their stores. */
export class NoMajorityError extends UnavailableError {}

type PollParts = Pick<Parts, 'peers' | 'ring' | 'clock'>

/** Asks a group's seats, and ends as soon as a majority has granted the request, or one has a reason to start again. */
export async function poll(parts: PollParts, request: VoteRequest & { group: Group }): Promise<PollResult> {
  const { ring } = parts
  const { hosts, needed } = await electorate(parts, request.group)
  const members = new Map(hosts.map((host) => [host, ring.sighting(host)?.member]))
  const isLive = (host: Host): boolean => ring.sighting(host)?.standing === 'live'
  // Calls to silent hosts would pile up, so they are asked only if they are needed, and then not waited for long.
  const needsSilent = hosts.filter(isLive).length < needed

  async function ask(host: Host, member: Member | undefined): Promise<VoteReply> {
    if (member === undefined || member.phase === 'left') throw new UnreachableError('is no longer in the ring')
    const reply = isLive(host)
      ? await parts.peers.call(member, VOTE, request)
      : needsSilent && (await unlessLate(parts.clock, HINT_WAIT_MS, parts.peers.call(member, VOTE, request)))
    if (!reply) throw new UnreachableError('did not answer')
    return reply
  }

  return new Promise((resolve, reject) => {
    const replies: VoteReply[] = []
    const failures: HostFailure[] = []
    function note(peerId: Host, answer: VoteReply | string): void {
      if (typeof answer === 'string') failures.push({ peerId, reason: answer })
      else if (answer.newer !== undefined && compareGroups(answer.newer, request.group) > 0)
        return resolve({ outcome: 'moved', group: answer.newer })
      else if (answer.granted) replies.push(answer)
      else if (answer.promised >= request.ballot) return resolve({ outcome: 'outbid', ballot: answer.promised })
      else failures.push({ peerId, reason: 'has lost its store' })
      if (replies.length >= needed) resolve({ outcome: 'granted', replies })
      // It waits for every answer before it fails, since any seat may know of a newer group.
      else if (replies.length + failures.length === hosts.length) reject(noMajority(members, needed, failures))
    }
    for (const [host, member] of members) {
      ask(host, member).then(
        (reply) => note(host, reply),
        (error: unknown) => note(host, messageOf(error).replace(/\.$/, '')),
      )
    }
  })
}

async function electorate({ ring }: PollParts, { seats }: Group): Promise<{ hosts: Host[]; needed: number }> {
  if (seats.length > 0) return { hosts: seats.map(({ host }) => host), needed: majorityOf(seats) }
  // A host that is missing here could start the directory too, on the other side of a partition.
  const hosts = [...new Set([...(await ring.members()).map(({ host }) => host), ...ring.awaited()])]
  if (ring.cutOff) throw new UnavailableError('Transactions cannot start while most of the ring is out of reach.')
  return { hosts, needed: hosts.length }
}

function noMajority(members: Map<Host, Member | undefined>, needed: number, failures: HostFailure[]): Error {
  const answered = members.size - failures.length
  const causes = failures
    .slice(0, 3)
    .map(({ peerId, reason }) => `${hostLabel({ host: peerId, name: members.get(peerId)?.name })} ${reason}`)
  return new NoMajorityError(
    `A transaction needs ${needed} of its ${members.size} hosts, and has ${answered}: ${causes.join('; ')}. ` +
      `Retry when they are back. ${RECOVERY_ADVICE}`,
    { needed, answered, failures },
  )
}
