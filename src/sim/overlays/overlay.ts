import { raceSignal } from 'race-signal'
import type { Route, Router } from '../../chord/routing.ts'
import { InvalidInputError, QuotaExceededError } from '../../errors.ts'
import type { Rpc } from '../../net/rpc.ts'
import type { Id } from '../../ring/id.ts'
import type { Member, MemberRecords } from '../../ring/member.ts'
import { jitter } from '../../time/clock.ts'
import { Routine, type Surroundings } from '../../time/routine.ts'
import { Calls } from './calls.ts'
import { Trail } from './trail.ts'

/** The keys that one host may have. They all fit in one message. */
const MAX_KEYS = 8192

export interface OverlayInit extends Surroundings {
  rpc: Rpc
  memberRecords: Pick<MemberRecords, 'open'>
  self: Member
  /** How often, on average, the host checks on those that it depends on. */
  upkeepMs: number
}

/** One host's part in a lookup design other than Chord. It learns of other hosts through calls alone. */
export abstract class Overlay implements Router {
  protected readonly calls: Calls
  /** The keys that were published through this host. */
  protected readonly published = new Set<Id>()
  private readonly routine: Routine

  constructor(protected readonly init: OverlayInit) {
    this.calls = new Calls(init.rpc, init.memberRecords, init.self)
    this.routine = new Routine(init, { everyMs: init.upkeepMs, gatherMs: 0, run: () => this.upkeep() })
  }

  /**
   * The size of its routing state: one for each other host that it knows, and one for each key that it lists for a
   * host.
   */
  abstract readonly state: number

  /** Joins through a host of the overlay, or with none founds it. */
  abstract join(contact?: Member): Promise<void>

  /** Starts the periodic upkeep. The host answers calls even before that. */
  start(): void {
    this.routine.start(jitter(this.init.clock, this.init.upkeepMs))
  }

  stop(): void {
    this.routine.stop()
  }

  /** Makes a key one that lookups find. */
  async publish(key: Id): Promise<void> {
    checkKey(key)
    checkRoom(this.published, [key])
    this.published.add(key)
    await this.spread(key)
  }

  /** The route to a live host that has the key. */
  async lookup(key: Id, signal?: AbortSignal): Promise<Route> {
    checkKey(key)
    signal?.throwIfAborted()
    return raceSignal(this.find(key, new Trail(this.calls, this.init.clock, signal), signal), signal)
  }

  /** The keys whose lookups may end at this host. */
  keys(): Iterable<Id> {
    return this.published
  }

  protected abstract spread(key: Id): Promise<void>
  protected abstract find(key: Id, trail: Trail, signal?: AbortSignal): Promise<Route>
  protected abstract upkeep(): Promise<void>
}

export function checkKey(key: string): void {
  if (!/^[0-9a-f]{64}$/.test(key)) throw new InvalidInputError('A key is 64 lowercase hex digits.')
}

/** Refuses keys that would take a host past its bound. */
export function checkRoom(present: Pick<ReadonlySet<string>, 'has' | 'size'>, added: string[]): void {
  if (present.size + added.filter((key) => !present.has(key)).length > MAX_KEYS)
    throw new QuotaExceededError(`A host may have ${MAX_KEYS} keys.`)
}
