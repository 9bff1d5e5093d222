import { messageOf, UnavailableError, type HostFailure } from '../errors.ts'
import { MAX_LOOKUP_HOPS } from '../limits.ts'
import { fromHex } from '../ring/hash.ts'
import { comesBefore, distance, idFromBytes, type Id } from '../ring/id.ts'
import { positionAfter, positionBefore, type Host, type Member } from '../ring/member.ts'
import { Bell } from '../time/bell.ts'
import { FIND_SUCCESSOR } from './methods.ts'
import type { Parts } from './parts.ts'
import { QUIET_MS } from './responsiveness.ts'
import type { LocateOptions, Route } from './routing.ts'
import { encodeSightings, isGone, live, type Sighting } from './sighting.ts'

export type LookupParts = Pick<Parts, 'clock' | 'peers' | 'view' | 'settings'>

export interface LookupOptions extends Pick<LocateOptions, 'visit' | 'signal'> {
  /** The table probably has the owner, so ask that host first. */
  guess?: boolean
  /** Start at this host, and not from what this node knows. */
  via?: Member
  /** End as soon as some host knows the successors, without waiting for the owner itself. */
  unconfirmed?: boolean
}

interface Candidate {
  member: Member
  /** Its nearest positions after and before the id. */
  after: Id
  before: Id
  state: 'new' | 'silent' | 'asked' | 'failed' | 'answered'
  /** It has answered that the id is within its own lists, so it knows every host near the id. */
  covers: boolean
  /** As timed by this node, or else by the host that named it. */
  roundTripMs: number | undefined
}

export function serveFindSuccessor({ peers, view }: Pick<Parts, 'peers' | 'view'>): void {
  peers.handle(FIND_SUCCESSOR, async (request) => {
    const id = idFromBytes(request.id)
    const around = view.table.around(id)
    const roundTripsMs = around.map(({ member }) => Math.ceil(peers.roundTripMs(member, FIND_SUCCESSOR) ?? 0))
    return { around: encodeSightings(around), covered: view.covers(id), roundTripsMs }
  })
}

/** Looks an id up, and keeps what the hosts near it said of each other. */
export async function learnAround(parts: LookupParts, id: Id, options: LookupOptions): Promise<Route> {
  const lookup = new Lookup(parts, id, options)
  const route = await lookup.run()
  parts.view.learn(lookup.heard)
  return route
}

/**
 * Chord's `find_successor`, done iteratively: this node asks each host on the way itself.
 *
 * Each reply names the hosts that the responder knows on both sides of the id, and they all become candidates. The
 * lookup asks the closest preceding candidate until some host has the id within its lists. Then it asks the first
 * successor, to confirm that it is the owner.
 *
 * Unlike the paper's, it can start with the likely owner (`guess`), does not wait for a slow host to time out, and can
 * prefer a next hop with low latency (`select`).
 */
export class Lookup {
  /** What the hosts near the id said of each other. */
  readonly heard: Sighting[] = []
  private readonly candidates = new Map<Host, Candidate>()
  private readonly failures: HostFailure[] = []
  private readonly path: Route['path'] = []
  private readonly bell: Bell
  /** The host that was asked last, and when to stop waiting for it alone. */
  private latest: { candidate: Candidate; slowAt: number } | undefined
  /** Some host has the id within its lists. */
  private near = false
  /** The host at which the caller's `visit` ended the lookup. */
  private visited: Candidate | undefined
  private asked = 0
  private hops = 0

  constructor(
    private readonly parts: LookupParts,
    private readonly id: Id,
    private readonly options: LookupOptions = {},
  ) {
    this.bell = new Bell(parts.clock)
    const { view } = parts
    if (options.via !== undefined) this.consider([live(options.via)])
    else {
      this.consider(view.table.around(id))
      this.near = view.covers(id)
      const own = this.candidates.get(view.memberRecords.host)
      if (own !== undefined) Object.assign(own, { state: 'answered', covers: true })
    }
  }

  async run(): Promise<Route> {
    for (;;) {
      this.options.signal?.throwIfAborted()
      if (this.visited !== undefined) return this.route(this.visited)
      const owner = this.nearest('after', (candidate) => this.mayAnswer(candidate))
      if (owner !== undefined && (owner.covers || (this.near && this.options.unconfirmed))) return this.route(owner)

      // Once the last host asked is later than usual, ask the next best too. The late reply still counts if it comes.
      const untilHedgeMs = this.latest?.candidate.state === 'asked' ? this.latest.slowAt - this.parts.clock.now() : 0
      const next = untilHedgeMs <= 0 && this.asked < MAX_LOOKUP_HOPS ? this.choose(owner) : undefined
      if (next !== undefined) void this.ask(next)
      else if (this.nearest('after', ({ state }) => state === 'asked')) {
        await this.bell.wait(untilHedgeMs > 0 ? untilHedgeMs : QUIET_MS, this.options.signal)
      } else if (owner?.state === 'answered') return this.route(owner)
      else throw this.unavailable()
    }
  }

  private mayAnswer({ member, state }: Candidate): boolean {
    if (state === 'asked') return this.parts.peers.responsiveness(member, FIND_SUCCESSOR) === 'answering'
    return state !== 'failed' && state !== 'silent'
  }

  /** The next host to ask, if any. `owner` is the first successor that may still answer. */
  private choose(owner: Candidate | undefined): Candidate | undefined {
    if (this.near || (this.options.guess === true && this.asked === 0)) {
      if (owner?.state === 'new') return owner
      if (owner?.state === 'asked') return undefined
    }
    const preceding = this.nearest('before', ({ state }) => state === 'new')
    if (preceding !== undefined && this.parts.settings.selection) return this.select(preceding, owner)
    if (preceding !== undefined || owner !== undefined) return preceding
    return this.nearest('after', ({ state }) => state === 'silent')
  }

  /**
   * CFS's server selection. The closest preceding host may be slow to reach, and any host that makes progress will do.
   * So take the one with the least expected time: its own round trip, plus the mean round trip for each hop that would
   * be left after it.
   */
  private select(closest: Candidate, owner: Candidate | undefined): Candidate {
    const { id } = this
    const reach = this.parts.view.listReach
    // A caller with `visit` wants a holder of the id. A host just after the id knows the holders, and may be one.
    if (this.options.visit !== undefined && owner?.state === 'new' && distance(id, owner.after) < reach / 2)
      return owner
    const passed = this.nearest('before', ({ state }) => state === 'answered' || state === 'asked')
    const onward = [...this.candidates.values()].filter(
      ({ state, before }) => state === 'new' && (passed === undefined || comesBefore(id, passed.before, before)),
    )
    const timed = onward.flatMap(({ roundTripMs }) => roundTripMs ?? [])
    if (timed.length === 0) return closest
    const meanMs = timed.reduce((sum, ms) => sum + ms) / timed.length
    // Each hop takes two bits off the distance on average, and the last needs only to come within a successor list.
    const hopsAfter = (gap: number): number =>
      gap < reach / 2 ? 0 : Math.min(gap / reach - 0.5, 1 + Math.log2(gap / reach) / 2)
    const costs = onward.map(
      ({ roundTripMs = meanMs, before }) => roundTripMs + meanMs * hopsAfter(distance(before, id)),
    )
    return onward[costs.indexOf(Math.min(...costs))]!
  }

  private async ask(candidate: Candidate): Promise<void> {
    const { clock, peers, view } = this.parts
    const { member } = candidate
    this.latest = { candidate, slowAt: clock.now() + peers.hedgeDelayMs(member, FIND_SUCCESSOR) }
    const remote = Number(member.host !== view.memberRecords.host)
    candidate.state = 'asked'
    this.asked += remote
    const [step, askedAt]: [Route['path'][number], number] = [{ member }, clock.now()]
    this.path.push(step)
    try {
      const visiting = this.options.visit?.(member).catch(() => false)
      const reply = await peers.call(member, FIND_SUCCESSOR, { id: fromHex(this.id) })
      step.ms = clock.now() - askedAt
      const around = await view.open(reply.around)
      if (visiting !== undefined && (await visiting)) this.visited = candidate
      this.consider(around, reply.roundTripsMs)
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

  /** Adds hosts as candidates. A host that has failed gets another try only if it comes with a newer record. */
  private consider(sightings: readonly Sighting[], roundTripsMs: number[] = []): void {
    for (const [index, sighting] of sightings.entries()) {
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
        roundTripMs: this.parts.peers.roundTripMs(member, FIND_SUCCESSOR) ?? (roundTripsMs[index] || undefined),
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
    return { successors, owner: owner.member, hops: this.hops, timeouts: this.asked - this.hops, path: this.path }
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
