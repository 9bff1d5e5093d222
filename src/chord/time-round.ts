import { KiB, SILENCE_MS } from '../limits.ts'
import { wireAddress } from '../net/method-codes.ts'
import type { Method } from '../net/rpc.ts'
import type { Member } from '../ring/member.ts'
import type { Clock } from '../time/clock.ts'
import { CONSULTED_CLOCKS, HOSTS_FOR_ONE_VOTE } from '../time/limits.ts'
import { TimeReply, TimeRequest, type RunningTime } from '../time/pb/time.ts'
import { bestOf, majorityOf, STANDING, type Majority, type Reading } from '../time/vote.ts'
import type { MemberRow } from './member-table.ts'
import { isLive } from './sighting.ts'

export const TIME: Method<TimeRequest, TimeReply> = {
  ...wireAddress('chord', 'time'),
  role: 'guest',
  request: TimeRequest,
  reply: TimeReply,
  maxRequestBytes: KiB,
  maxReplyBytes: 4 * KiB,
}

/** The last moment that a `Date` can hold. */
const LAST_DATE_MS = 8.64e15
/** A reading that took longer says too little about the time now. It leaves room for a dial. */
const SLOWEST_ANSWER_MS = 3 * SILENCE_MS

/** One round of asking the hosts for the time: whom to ask, and what they have said so far. */
export class TimeRound {
  /** The other hosts to ask. */
  readonly hostsToAsk: Member[] = []
  /** How many votes there are. Silent hosts have one too, or each side of a partition would have a majority. */
  readonly voters: number
  /** The ring has no host but this one. */
  readonly alone: boolean
  private readonly answers: { member: Member; reply: TimeReply; at: number }[] = []
  private readonly startedAt: number
  private readonly voterOf: (member: Member) => string

  constructor(
    private readonly clock: Clock,
    private readonly self: Member | undefined,
    hosts: Pick<MemberRow, 'member' | 'standing' | 'heardAt'>[],
  ) {
    this.startedAt = clock.now()
    // In an open ring anyone can make many keys, and could outvote the rest. So the hosts at one address share a vote,
    // unless the ring has no other address.
    const byOrigin = new Set(hosts.map(({ member }) => member.origin)).size > 1
    const voterOf = (this.voterOf = ({ origin, host }) => (byOrigin ? origin! : host))
    this.voters = Math.min(new Set(hosts.map(({ member }) => voterOf(member))).size, CONSULTED_CLOCKS)
    const others = hosts.filter(({ member }) => member.host !== self?.host)
    this.alone = self !== undefined && others.length === 0
    const hostsByVoter = new Map(self === undefined ? [] : [[voterOf(self), 1]])
    // Prefer the hosts that answered most recently, since a connection to them is probably open.
    const nearestFirst = others.filter(isLive).sort((a, b) => Math.max(b.heardAt, 0) - Math.max(a.heardAt, 0))
    for (const { member } of nearestFirst) {
      const taken = hostsByVoter.get(voterOf(member)) ?? 0
      if (taken === HOSTS_FOR_ONE_VOTE || (taken === 0 && hostsByVoter.size === CONSULTED_CLOCKS)) continue
      hostsByVoter.set(voterOf(member), taken + 1)
      this.hostsToAsk.push(member)
    }
  }

  get answered(): number {
    return this.answers.length
  }

  /** Keeps an answer, unless it is too late or makes no sense. */
  add(member: Member, reply: TimeReply): void {
    const at = this.clock.now()
    const sane = [reply.clockMs, reply.agreedMs].every((dateMs) => Math.abs(dateMs) < LAST_DATE_MS)
    if (sane && reply.standing <= STANDING.checked && at - this.startedAt <= SLOWEST_ANSWER_MS)
      this.answers.push({ member, reply, at })
  }

  /**
   * The answers, each advanced by the time since it arrived. Time in transit is not added, so a reading may be slightly
   * behind its host's clock but is never ahead.
   */
  replies(): (TimeReply & { member: Member })[] {
    const now = this.clock.now()
    return this.answers.map(({ member, reply, at }) => ({
      ...reply,
      member,
      clockMs: reply.clockMs + now - at,
      agreedMs: reply.agreedMs + now - at,
    }))
  }

  /** One reading for each voter, as of now. */
  readings(own: Reading): Reading[] {
    const { voterOf } = this
    const byVoter = new Map(this.self === undefined ? [] : [[voterOf(this.self), [own]]])
    for (const { member, ...reading } of this.replies())
      byVoter.set(voterOf(member), [...(byVoter.get(voterOf(member)) ?? []), reading])
    return [...byVoter.values()].map((group) => {
      const agreedMs = majorityOf(group, group.length)?.agreedMs
      return agreedMs === undefined ? bestOf(group) : { clockMs: agreedMs, agreedMs, standing: STANDING.checked }
    })
  }

  majority(own: Reading): Majority | undefined {
    return majorityOf(this.readings(own), this.voters)
  }

  /** The running times of the hosts that gave theirs, as of now. */
  runningTimes(): RunningTime[] {
    const now = this.clock.now()
    return this.answers.flatMap(({ reply: { running }, at }) => {
      const numbers = [running?.runMs, ...(running?.marks ?? []).flatMap(({ runMs, wallMs }) => [runMs, wallMs])]
      return numbers.every(Number.isFinite) ? { marks: running!.marks, runMs: running!.runMs + now - at } : []
    })
  }
}
