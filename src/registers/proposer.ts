// Changes a register's value or its group: the proposer of CASPaxos. Any member may propose, and no clock bears on what
// is chosen. protocols/registers.md has the rules, and why they are safe.

import QuickLRU from 'quick-lru'
import type { Parts } from '../dhash/parts.ts'
import { UnavailableError } from '../errors.ts'
import type { Id } from '../ring/id.ts'
import { sleep } from '../time/bell.ts'
import { jitter } from '../time/clock.ts'
import { KeyedQueue } from '../time/keyed-queue.ts'
import type { Finder } from './finder.ts'
import { compareGroups, groupAfter, lastVote, newestGroup, type Group, type Seat, type Vote } from './group.ts'
import { REMEMBERED_REGISTERS, RIVALRY } from './limits.ts'
import { PHASE, VOTE } from './methods.ts'
import { NoMajorityError, poll, type PollResult } from './poll.ts'
import type { Voter } from './voter.ts'

/** Gives a new value, or the next group's seats, or `undefined` to leave the register as it is. It may be called again. */
export type Decide = (value: Uint8Array, group: Group) => { value: Uint8Array } | { next: Seat[] } | undefined

/** A ballot that a majority has promised to this host. While it lasts, a change takes one round. */
interface Lead {
  group: Group
  /** The last vote under that ballot. */
  vote: Vote
  /** When a majority last stood by that vote. Until one has, it is only what a prepare has found. */
  chosenAt: number | undefined
}

/** Why a proposer has to prepare again. With `ended`, it has itself just had the group's last vote chosen. */
type Setback = Exclude<PollResult, { outcome: 'granted' }> | { outcome: 'ended'; group: Group }

export class Proposer {
  private readonly leads = new QuickLRU<Id, Lead>({ maxSize: REMEMBERED_REGISTERS })
  private readonly queue = new KeyedQueue()

  constructor(
    private readonly parts: Pick<Parts, 'peers' | 'ring' | 'clock' | 'stopping'>,
    private readonly voter: Pick<Voter, 'copyOf'>,
    private readonly finder: Pick<Finder, 'newestGroup'>,
  ) {}

  /** The value, if this host has had it chosen or confirmed so lately. Another host may have changed it since. */
  recentValue(id: Id, withinMs: number): Uint8Array | undefined {
    const { vote, chosenAt = -Infinity } = this.leads.get(id) ?? {}
    return this.parts.clock.now() - chosenAt <= withinMs ? vote?.value : undefined
  }

  /**
   * Applies `decide` to the register's value, and returns the value that has been chosen. `unknown` is asked for a group
   * if no host nearby knows of one. If this fails, what `decide` gave may yet be chosen.
   */
  change(id: Id, decide: Decide, unknown: () => Promise<Group>): Promise<Uint8Array> {
    return this.queue.run(id, async () => {
      let lead = this.leads.get(id)
      // After a failure, the ballot may have a proposal under way, and so is not used again.
      this.leads.delete(id)
      let { group, ballot } = lead ? { ...lead, ballot: lead.vote.ballot } : await this.startOf(id, unknown)
      const [self, formerHosts] = [this.parts.ring.self!.host, [] as string[]]
      for (let rivals = 0; rivals < RIVALRY.tries;) {
        const result = await (lead === undefined ? this.prepare(id, group, ++ballot) : this.propose(id, lead, decide))
          // This host may know only of a group from long ago, whose hosts have all gone.
          .catch((error: unknown) => this.movedOrThrow(id, group, error))
        lead = undefined
        if ('vote' in result && result.chosenAt === undefined) lead = result
        else if ('vote' in result) {
          this.leads.set(id, result)
          // The old seats let go only now that the new ones have the value. Until then, a host that leaves must stay.
          if (formerHosts.length > 0) void this.tell(id, group, formerHosts)
          return result.vote.value
        } else if (result.outcome === 'outbid') {
          ballot = Math.max(ballot, result.ballot)
          await this.giveWay(rivals++)
        } else {
          if (result.outcome === 'ended') formerHosts.push(...group.seats.map(({ host }) => host), self)
          else void this.tell(id, result.group, [self])
          ;[group, ballot] = [result.group, 0]
        }
      }
      throw new UnavailableError('Several hosts keep competing to lead a transaction. Retry.')
    })
  }

  /** Tells hosts of a group, and gives the number that have noted it. It never fails. */
  async tell(id: Id, group: Group, hosts: string[]): Promise<number> {
    const { ring, peers } = this.parts
    const members = [...new Set(hosts)].flatMap((host) => ring.sighting(host)?.member ?? [])
    const replies = await Promise.allSettled(
      members.map((member) => peers.call(member, VOTE, { id, group, phase: PHASE.learn, ballot: 0 })),
    )
    return replies.filter(({ status }) => status === 'fulfilled').length
  }

  private async startOf(id: Id, unknown: () => Promise<Group>): Promise<{ group: Group; ballot: number }> {
    const own = await this.voter.copyOf(id)
    if (own !== undefined) return { group: own.group, ballot: own.promised }
    return { group: (await this.finder.newestGroup(id, 'scope')) ?? (await unknown()), ballot: 0 }
  }

  private async prepare(id: Id, group: Group, ballot: number): Promise<Lead | Setback> {
    const result = await poll(this.parts, { id, group, phase: PHASE.prepare, ballot })
    if (result.outcome !== 'granted') return result
    const { value, next } = lastVote(result.replies.map(({ vote }) => vote)) ?? { value: group.start, next: [] }
    return { group, vote: { ballot, step: 0, value, next }, chosenAt: undefined }
  }

  private async propose(id: Id, { group, vote: last, chosenAt }: Lead, decide: Decide): Promise<Lead | Setback> {
    // A vote that ends the group may have been chosen, and the next group may be at work. So it is never built upon.
    const change = last.next.length > 0 ? undefined : decide(last.value, group)
    const { ballot } = last
    // A value that is left as it is has to be chosen all the same, or a later prepare might not find it.
    const confirms = change === undefined && chosenAt !== undefined
    const vote = confirms ? last : { ...last, ...change, step: last.step + 1 }
    const request = confirms ? { phase: PHASE.confirm } : { phase: PHASE.accept, vote }
    const result = await poll(this.parts, { id, group, ballot, ...request })
    if (result.outcome !== 'granted') return result
    if (vote.next.length === 0) return { group, vote, chosenAt: this.parts.clock.now() }

    return { outcome: 'ended', group: groupAfter(group, vote) }
  }

  private async movedOrThrow(id: Id, group: Group, error: unknown): Promise<Setback> {
    if (!(error instanceof NoMajorityError)) throw error
    const newest = newestGroup([group, await this.finder.newestGroup(id, 'further')])!
    if (compareGroups(newest, group) === 0) throw error
    return { outcome: 'moved', group: newest }
  }

  /** The first higher ballot is usually that of a host which led before, and needs no pause. */
  private async giveWay(times: number): Promise<void> {
    const { clock, stopping } = this.parts
    if (times > 0)
      await sleep(clock, jitter(clock, Math.min(RIVALRY.firstMs * 2 ** times, RIVALRY.slowestMs)), stopping)
  }
}
