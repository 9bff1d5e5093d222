import { firstPositions } from '../../chord/positions.ts'
import { InvalidInputError } from '../../errors.ts'
import { DAY_MS, DEFAULT_REPLICAS } from '../../limits.ts'
import type { Id } from '../../ring/id.ts'
import type { Host, Member } from '../../ring/member.ts'
import { sample, type Clock } from '../../time/clock.ts'
import { addressBytes, Endpoint } from '../network.ts'
import { Can } from '../overlays/can/can.ts'
import { MAX_ZONES_ACROSS } from '../overlays/can/greedy.ts'
import { DEFAULT_DIMENSIONS } from '../overlays/can/zones.ts'
import { Directory } from '../overlays/directory.ts'
import { Flood } from '../overlays/flood.ts'
import type { Overlay, OverlayInit } from '../overlays/overlay.ts'
import { nodesOf, type OtherOverlay, type SimInput } from '../scenarios/input.ts'
import { World } from '../world.ts'
import { keyAt, UPKEEP_MS, type Deployment, type Reader } from './deployment.ts'

/** A flood's work grows with the number of hosts. With this many, one run makes some 50 million calls. */
const MAX_HOSTS = 16_384
/** Each leaf links to three ultrapeers, so an ultrapeer has 45 leaves on average. */
const HOSTS_PER_ULTRAPEER = 16
const KEYS_AT_ONCE = 256

interface Design {
  create(init: OverlayInit, index: number, input: SimInput): Overlay
  /** How many hosts publish each key, for it to have as many copies as in a ring. */
  publishers: number
  /** Every host joins through the first. */
  central?: boolean
}

const DESIGNS: Record<OtherOverlay, Design> = {
  directory: { create: (init) => new Directory(init), publishers: DEFAULT_REPLICAS, central: true },
  flood: {
    create: (init, index) => new Flood({ ...init, ultrapeer: index % HOSTS_PER_ULTRAPEER === 0 }),
    publishers: DEFAULT_REPLICAS,
  },
  can: { create: (init, _index, { dimensions }) => new Can({ ...init, dimensions }), publishers: 1 },
}

/** A simulated host that runs an overlay. */
export interface OverlayHost<T extends Overlay = Overlay> {
  member: Member
  overlay: T
  alive: boolean
  crash(): void
}

/** Puts a host on the network. It has yet to join. */
export async function addOverlayHost<T extends Overlay>(
  world: World,
  create: (init: OverlayInit) => T,
): Promise<OverlayHost<T>> {
  const { timeline, network, onError } = world
  const { host, memberRecords, address, site } = world.add()
  const addresses = [addressBytes(address)]
  const member = await memberRecords.sign({
    number: 1,
    phase: 'settled',
    addresses,
    positionIndexes: firstPositions(1),
  })
  const clock: Clock = {
    now: () => timeline.now(),
    wallMs: () => timeline.wallMs(),
    random: () => timeline.random(),
    after: (delayMs, callback) => timeline.after(delayMs, () => station.alive && callback()),
  }
  const rpc = new Endpoint(network, host, address, site, clock, () => false)
  const station: OverlayHost<T> = {
    member,
    overlay: create({ clock, onError, rpc, memberRecords, self: member, upkeepMs: UPKEEP_MS }),
    alive: true,
    crash() {
      station.alive = false
      network.detach(rpc, false)
    },
  }
  network.attach(rpc)
  return station
}

/** Has the hosts join one by one, and publishes as many keys as there are hosts. */
export async function deployOverlay(name: OtherOverlay, input: SimInput): Promise<OverlayDeployment> {
  const nodes = checkedSize(name, input)
  const design = DESIGNS[name]
  const world = new World(input.seed)
  const { timeline } = world
  const stations: OverlayHost[] = []
  // Upkeep begins afterwards, since these joins take hours of virtual time.
  for (let index = 0; index < nodes; index++) {
    const contact = design.central === true ? stations[0] : timeline.pick(stations)
    const station = await addOverlayHost(world, (init) => design.create(init, index, input))
    await timeline.finish(station.overlay.join(contact?.member), DAY_MS)
    stations.push(station)
  }
  for (let first = 0; first < nodes; first += KEYS_AT_ONCE) {
    const publishing = stations
      .slice(first, first + KEYS_AT_ONCE)
      .flatMap((_, offset) =>
        sample(timeline, stations, design.publishers).map(({ overlay }) =>
          overlay.publish(keyAt(input.seed, first + offset)),
        ),
      )
    await timeline.finish(Promise.all(publishing), DAY_MS)
  }
  for (const { overlay } of stations) overlay.start()
  await timeline.run(2 * UPKEEP_MS)
  return new OverlayDeployment(world, stations, design.central === true ? stations[0]!.member.host : undefined)
}

/** The number of hosts, if the design can be run with so many. */
export function checkedSize(name: OtherOverlay, input: SimInput): number {
  const { dimensions = DEFAULT_DIMENSIONS } = input
  const most = name === 'can' ? Math.min(MAX_HOSTS, MAX_ZONES_ACROSS ** dimensions) : MAX_HOSTS
  if (nodesOf(input) <= most) return nodesOf(input)
  const advice = most < MAX_HOSTS ? 'Give fewer --nodes or more --dimensions.' : 'Give fewer --nodes.'
  throw new InvalidInputError(`The ${name} overlay can have ${most} hosts here. ${advice}`)
}

class OverlayDeployment implements Deployment {
  readonly hosts: Host[]
  private askers: Reader[] | undefined
  private copies: Map<Id, Host[]> | undefined

  constructor(
    readonly world: World,
    readonly stations: OverlayHost[],
    readonly server: Host | undefined,
  ) {
    this.hosts = stations.map(({ member }) => member.host)
  }

  readers(): Reader[] {
    return (this.askers ??= this.living().map(({ member, overlay }) => ({
      host: member.host,
      state: () => overlay.state,
      lookup: (key) => overlay.lookup(key),
    })))
  }

  holders(key: Id): Host[] {
    if (this.copies === undefined) {
      this.copies = new Map()
      for (const { member, overlay } of this.living()) {
        for (const held of overlay.keys()) this.copies.set(held, [...(this.copies.get(held) ?? []), member.host])
      }
    }
    return this.copies.get(key) ?? []
  }

  /** A key that has lost every copy cannot be found by any design. */
  isRight(key: Id, owner: Host | undefined): boolean {
    return owner === undefined ? this.holders(key).length === 0 : this.holders(key).includes(owner)
  }

  /** It waits for the rounds that are under way, which may yet move a key. */
  async freeze(): Promise<void> {
    const { timeline, network } = this.world
    for (const { overlay } of this.stations) overlay.stop()
    for (let calls = -1; calls !== network.calls; await timeline.run(UPKEEP_MS)) calls = network.calls
    this.copies = undefined
  }

  crash(hosts: Host[]): void {
    const doomed = new Set(hosts)
    for (const station of this.stations) if (doomed.has(station.member.host)) station.crash()
    this.askers = undefined
    this.copies = undefined
  }

  private living(): OverlayHost[] {
    return this.stations.filter(({ alive }) => alive)
  }
}
