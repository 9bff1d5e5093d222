import { messageOf, UnavailableError, type HostFailure } from '../errors.ts'
import { MAX_LOOKUP_HOPS } from '../limits.ts'
import { fromHex } from '../ring/hash.ts'
import { comesBefore, idFromBytes, type Id } from '../ring/id.ts'
import { positionAfter, positionBefore, type Host, type Member } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import { FIND_SUCCESSOR } from './methods.ts'
import type { Parts } from './parts.ts'
import type { Route } from './routing.ts'
import { encodeSightings, isGone, live, type Sighting } from './sighting.ts'

export interface LookupOptions {
  /** The table probably has the owner, so ask that host first. */
  guess?: boolean
  /** Start at this host, and not from what this node knows. */
  via?: Member
  /** End as soon as some host knows the successors, without waiting for the owner itself. */
  unconfirmed?: boolean
  signal?: AbortSignal
}

interface Candidate {
  member: Member
  /** Its positions on either side of the id. */
  after: Id
  before: Id
  state: 'new' | 'silent' | 'asked' | 'failed' | 'answered'
  covers: boolean
}

export function serveFindSuccessor({ peers, view }: Pick<Parts, 'peers' | 'view'>): void {
  peers.handle(FIND_SUCCESSOR, async (request) => {
    const id = idFromBytes(request.id)
    return { around: encodeSightings(view.table.around(id)), covered: view.covers(id) }
  })
}

/** Chord's find-successor, done iteratively: this node asks each host on the way itself. */
export class Lookup {
  /** What the hosts near the id said of each other. */
  readonly heard: Sighting[] = []
  private readonly candidates = new Map<Host, Candidate>()
  private readonly failures: HostFailure[] = []
  private readonly bell: Bell
  private latest: { candidate: Candidate; slowAt: number } | undefined
  /** Some host has the id within its lists. */
  private near = false
  private asked = 0
  private hops = 0

  constructor(
    private readonly parts: Pick<Parts, 'clock' | 'peers' | 'view'>,
    private readonly id: Id,
    private readonly options: LookupOptions = {},
  ) {
    this.bell = new Bell(parts.clock)
    const { view } = parts
    if (options.via !== undefined) this.consider([live(options.via)])
    else {
      this.consider(view.table.around(id))
      this.near = view.covers(id)
      const own = this.candidates.get(view.notary.host)
      if (own !== undefined) Object.assign(own, { state: 'answered', covers: true })
    }
  }

  async run(): Promise<Route> {
    for (;;) {
      const owner = this.nearest('after', ({ state }) => state !== 'failed' && state !== 'silent')
      if (owner !== undefined && (owner.covers || (this.near && this.options.unconfirmed))) return this.route(owner)

      // A slow host is not waited out: the next best is asked beside it.
      const patienceMs = this.latest?.candidate.state === 'asked' ? this.latest.slowAt - this.parts.clock.now() : 0
      const next = patienceMs <= 0 && this.asked < MAX_LOOKUP_HOPS ? this.choose(owner) : undefined
      if (next !== undefined) void this.ask(next)
      else if (this.nearest('after', ({ state }) => state === 'asked')) {
        await this.bell.wait(patienceMs > 0 ? patienceMs : Infinity, this.options.signal)
      } else if (owner?.state === 'answered') return this.route(owner)
      else throw this.unavailable()
    }
  }

  private choose(owner: Candidate | undefined): Candidate | undefined {
    if (this.near || (this.options.guess === true && this.asked === 0)) {
      if (owner?.state === 'new') return owner
      if (owner?.state === 'asked') return undefined
    }
    const preceding = this.nearest('before', ({ state }) => state === 'new')
    if (preceding !== undefined || owner !== undefined) return preceding
    return this.nearest('after', ({ state }) => state === 'silent')
  }

  private async ask(candidate: Candidate): Promise<void> {
    const { clock, peers, view } = this.parts
    const { member } = candidate
    this.latest = { candidate, slowAt: clock.now() + peers.patienceMs(member, FIND_SUCCESSOR) }
    const remote = Number(member.host !== view.notary.host)
    candidate.state = 'asked'
    this.asked += remote
    try {
      const reply = await peers.call(member, FIND_SUCCESSOR, { id: fromHex(this.id) })
      const around = await view.open(reply.around)
      this.consider(around)
      if (reply.covered) this.heard.push(...around)
      this.near ||= reply.covered
      this.hops += remote
      Object.assign(candidate, { state: 'answered', covers: reply.covered })
    } catch (error) {
      candidate.state = 'failed'
      this.failures.push({ peerId: member.host, reason: messageOf(error) })
    }
    this.bell.ring()
  }

  private consider(sightings: Iterable<Sighting>): void {
    for (const sighting of sightings) {
      const { member } = sighting
      const earlier = this.candidates.get(member.host)
      if (earlier !== undefined && (earlier.member.number >= member.number || earlier.state !== 'failed')) continue
      const known = this.parts.view.table.get(member.host)
      const { standing } = known !== undefined && known.member.number >= member.number ? known : sighting
      if (isGone(sighting) || (known?.member.phase === 'left' && known.member.number >= member.number)) continue
      this.candidates.set(member.host, {
        member,
        after: positionAfter(member, this.id),
        before: positionBefore(member, this.id),
        state: standing === 'live' ? 'new' : 'silent',
        covers: false,
      })
    }
  }

  /** The candidate that is closest to the id on one side. */
  private nearest(side: 'after' | 'before', fits: (candidate: Candidate) => boolean): Candidate | undefined {
    let best: Candidate | undefined
    for (const candidate of this.candidates.values()) {
      if (!fits(candidate)) continue
      if (best === undefined || comesBefore(this.id, candidate[side], best[side]) === (side === 'after'))
        best = candidate
    }
    return best
  }

  private route(owner: Candidate): Route {
    const successors = [...this.candidates.values()]
      .sort((a, b) => (comesBefore(this.id, a.after, b.after) ? -1 : 1))
      .map(({ member }) => member)
    return { successors, owner: owner.member, hops: this.hops, timeouts: this.asked - this.hops }
  }

  private unavailable(): UnavailableError {
    const [first] = this.failures
    const cause = first === undefined ? 'this node knows none' : `${first.peerId} ${first.reason}`
    return new UnavailableError(`No member could be asked the way: ${cause}. Check the network, then retry.`, {
      needed: 1,
      answered: 0,
      failures: this.failures,
    })
  }
}
