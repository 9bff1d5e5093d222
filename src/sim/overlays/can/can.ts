import type { Route } from '../../../chord/routing.ts'
import { InvalidInputError, NotFoundError, UnavailableError } from '../../../errors.ts'
import { DEFAULT_REPLICAS } from '../../../limits.ts'
import type { Id } from '../../../ring/id.ts'
import type { Member } from '../../../ring/member.ts'
import type { Handover, StepReply, StepRequest } from '../../pb/overlays.ts'
import { ignoreNetworkFailure } from '../calls.ts'
import { CEDE, SPLIT, STEP, STORE } from '../methods.ts'
import { checkRoom, Overlay, type OverlayInit } from '../overlay.ts'
import { Trail } from '../trail.ts'
import { findOwner } from './greedy.ts'
import { disputed, MISSES_WHEN_DEAD, takeOver } from './takeover.ts'
import { encodeClaim, Territory, type Claim } from './territory.ts'
import { DEFAULT_DIMENSIONS, halvesOf, Torus, union, WHOLE_TORUS, without, type Point, type Zone } from './zones.ts'

/** A zone can change hands between being found and being asked for. */
const JOIN_ATTEMPTS = 8
/** A zone that is taken over is empty, until publishers store their keys again after so many rounds. */
const REFRESH_ROUNDS = 10

export interface CanInit extends OverlayInit {
  /** The same for every host. The default is 2. */
  dimensions?: number | undefined
}

/** CAN: hosts own the zones of a torus, and a key lives in the zones where it hashes to. */
export class Can extends Overlay {
  readonly territory: Territory
  private readonly torus: Torus
  /** The copies in its zones, each with its point. */
  private readonly copies = new Map<string, Point>()
  /** The way in for a host that has no zone. */
  private contact: Member | undefined
  private rounds = 0

  constructor(init: CanInit) {
    super(init)
    const { calls } = this
    const torus = new Torus(init.dimensions ?? DEFAULT_DIMENSIONS)
    this.torus = torus
    this.territory = new Territory(calls, torus, { onClaim: (claim) => this.settle(claim), onError: init.onError })

    calls.handle(STEP, async (request) => this.step(request))
    calls.handle(SPLIT, async ({ claim, point }, { host }) => {
      torus.checkPoint(point)
      return this.split(await this.territory.openOwn(claim, host), point)
    })
    calls.handle(CEDE, async (handover) => {
      await this.accept(handover)
      return {}
    })
    calls.handle(STORE, async ({ copy }) => {
      this.zoneAt(torus.pointOf(copy))
      this.keep([copy])
      return {}
    })
  }

  get state(): number {
    return this.territory.neighbours.size
  }

  /** Picks a point at random, and has its owner split the zone that it is in. */
  async join(contact?: Member): Promise<void> {
    const { calls, territory } = this
    if (contact === undefined) return territory.change([WHOLE_TORUS])
    for (let attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
      const point = this.torus.pointOf(`${calls.self.host}/${this.init.clock.random()}`)
      const found = await findOwner(this.newTrail(), contact, { point, copy: '' })
      if (found === undefined) continue
      // Only a refusal is tried again. After a timeout the owner may have split its zone, and must be left to find that
      // nobody took the other half.
      const handover = await calls
        .call(found.owner, SPLIT, { claim: encodeClaim(territory.own), point })
        .catch((error: unknown) => (error instanceof UnavailableError ? undefined : Promise.reject(error)))
      if (handover !== undefined) return this.accept(handover)
    }
    throw new UnavailableError('No owner of a zone could be found to split it.')
  }

  override keys(): Iterable<Id> {
    return new Set([...this.copies.keys()].map((copy) => copy.split('/')[0]!))
  }

  protected async spread(key: Id): Promise<void> {
    const storing = copiesOf(key).map(async (copy) => {
      const found = await this.locate(copy, this.newTrail())
      if (found === undefined) throw new UnavailableError("The owner of one of the key's points could not be reached.")
      await this.calls.call(found.owner, STORE, { copy })
    })
    await Promise.all(storing)
  }

  protected async find(key: Id, trail: Trail): Promise<Route> {
    let unreached = false
    for (const copy of copiesOf(key)) {
      const found = await this.locate(copy, trail)
      if (found?.has === true) return trail.route(found.owner, trail.answers)
      unreached ||= found === undefined
    }
    if (unreached) throw new UnavailableError("The owner of one of the key's points could not be reached.")
    throw new NotFoundError("No owner of the key's points has it.")
  }

  protected async upkeep(): Promise<void> {
    const { territory } = this
    if (territory.own.zones.length === 0) return this.contact && this.join(this.contact)
    await territory.checkNeighbours()
    const dead = [...territory.neighbours.values()].filter(({ misses }) => misses >= MISSES_WHEN_DEAD)
    for (const neighbour of dead) await takeOver(territory, neighbour, this.newTrail())
    if (++this.rounds % REFRESH_ROUNDS === 0)
      for (const key of this.published) await this.spread(key).catch(ignoreNetworkFailure)
  }

  private newTrail(): Trail {
    return new Trail(this.calls, this.init.clock)
  }

  private locate(copy: string, trail: Trail): ReturnType<typeof findOwner> {
    const { zones, member } = this.territory.own
    const start = zones.length === 0 ? (this.contact ?? member) : member
    return findOwner(trail, start, { point: this.torus.pointOf(copy), copy })
  }

  private step({ point, copy }: StepRequest): StepReply {
    const { torus, territory } = this
    torus.checkPoint(point)
    if (torus.contains(territory.own.zones, point)) return { owns: true, has: this.copies.has(copy), ways: [] }
    const ways = [...territory.neighbours.values()].map(({ member, zones }) => ({
      record: member.record,
      distance: torus.distance(zones, point),
    }))
    return { owns: false, has: false, ways }
  }

  /** A host that has several zones after takeovers gives a whole one away instead of splitting, so zones stay few. */
  private split(joiner: Claim, point: Point): Handover {
    const { torus, territory } = this
    const zone = this.zoneAt(point)
    const pieces = territory.own.zones.length > 1 ? [zone] : halvesOf(zone)
    torus.checkZones(pieces)
    const zones = [pieces.find((piece) => torus.contains([piece], point))!]
    return this.give(zones, { ...joiner, version: joiner.version + 1, zones })
  }

  private settle(other: Claim): void {
    const zones = disputed(this.territory.own, other)
    if (zones.length === 0) return
    this.contact = other.member
    this.calls.call(other.member, CEDE, this.give(zones, other)).catch(this.init.onError)
  }

  private give(zones: Zone[], writeHost: Claim): Handover {
    const { torus, territory } = this
    const before = [...territory.neighbours.values()]
    const copies = [...this.copies].flatMap(([copy, point]) => (torus.contains(zones, point) ? [copy] : []))
    for (const copy of copies) this.copies.delete(copy)
    territory.change(without(territory.own.zones, zones), [writeHost])
    territory.greetAll(before).catch(this.init.onError)
    return { zones, copies, neighbours: [territory.own, ...before].map(encodeClaim) }
  }

  private async accept({ zones, copies, neighbours }: Handover): Promise<void> {
    const { territory } = this
    this.torus.checkZones(zones)
    const hearsay = await territory.open(neighbours)
    this.keep(copies)
    territory.change(union(territory.own.zones, zones), hearsay)
    await territory.greetAll(territory.neighbours.values())
  }

  private keep(copies: string[]): void {
    if (!copies.every((copy) => /^[0-9a-f]{64}\/\d$/.test(copy)))
      throw new InvalidInputError('A copy is named by its key, a slash and a digit.')
    checkRoom(this.copies, copies)
    for (const copy of copies) this.copies.set(copy, this.torus.pointOf(copy))
  }

  private zoneAt(point: Point): Zone {
    const zone = this.territory.own.zones.find((own) => this.torus.contains([own], point))
    if (zone === undefined) throw new UnavailableError('This host does not own that point.')
    return zone
  }
}

/** The paper's several hash functions: each copy has a name, and so a point, of its own. */
function copiesOf(key: Id): string[] {
  return Array.from({ length: DEFAULT_REPLICAS }, (_, index) => `${key}/${index}`)
}
