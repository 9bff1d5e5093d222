import type { Route } from '../../chord/routing.ts'
import type { Method } from '../../net/rpc.ts'
import type { Id } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { Clock } from '../../time/clock.ts'
import type { Calls } from './calls.ts'
import { HAS } from './methods.ts'

/** Makes the calls of one lookup, and counts them so that the lookup's route can be reported. */
export class Trail {
  /** How many other hosts have answered. */
  answers = 0
  private timeouts = 0
  private readonly path: Route['path'] = []

  constructor(
    readonly calls: Calls,
    private readonly clock: Clock,
    private readonly signal?: AbortSignal,
  ) {}

  /** Gives `undefined` if the host does not answer. */
  async ask<Request, Reply>(
    member: Member,
    method: Method<Request, Reply>,
    request: Request,
  ): Promise<Reply | undefined> {
    this.signal?.throwIfAborted()
    if (member.host === this.calls.self.host) return this.calls.call(member, method, request)
    const step: Route['path'][number] = { member }
    const askedAt = this.clock.now()
    this.path.push(step)
    const reply = await this.calls.attempt(member, method, request)
    if (reply === undefined) this.timeouts++
    else {
      step.ms = this.clock.now() - askedAt
      this.answers++
    }
    return reply
  }

  /** Asks all the hosts at once, and gives the first to say that it has the key. */
  fastest(members: Member[], key: Id): Promise<Member | undefined> {
    return new Promise((resolve, reject) => {
      const pings = members.map(async (member) => {
        if ((await this.ask(member, HAS, { key }))?.yes === true) resolve(member)
      })
      Promise.all(pings).then(() => resolve(undefined), reject)
    })
  }

  /** With no ring to follow, the successors are the hosts that are said to have the key, the owner first. */
  route(owner: Member, hops: number, holders: Member[] = []): Route {
    const successors = [owner, ...holders.filter(({ host }) => host !== owner.host)]
    return { owner, successors, hops, timeouts: this.timeouts, path: this.path }
  }
}
