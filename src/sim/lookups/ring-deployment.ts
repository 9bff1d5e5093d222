import type { MemberTable } from '../../chord/member-table.ts'
import { live } from '../../chord/sighting.ts'
import { DEFAULT_REPLICAS, MEMBER_CACHE_HOSTS, MINUTE_MS, SECOND_MS } from '../../limits.ts'
import { CLOCKWISE } from '../../ring/circle.ts'
import type { Id } from '../../ring/id.ts'
import type { Host } from '../../ring/member.ts'
import type { Machine } from '../machine.ts'
import { MAX_CACHING_HOSTS, worldFor, type SimInput } from '../scenarios/input.ts'
import type { World } from '../world.ts'
import { UPKEEP_MS, type Deployment, type Reader } from './deployment.ts'

/** In a ring too large for every host's cache, this many are given one, and make the lookups. */
const CACHING_SAMPLE = 128

/** The shipped Chord, with its member cache or without. */
export async function deployRing(input: SimInput): Promise<RingDeployment> {
  const { positions = 1, overlay } = input
  const sampled = overlay !== 'chord' && (input.nodes ?? 0) > MAX_CACHING_HOSTS
  const { world, nodes } = worldFor(
    { ...input, positions, overlay: sampled ? 'chord' : overlay },
    // The paper's hosts always take the closest finger.
    { stabilizeMs: UPKEEP_MS, stores: false, selection: false },
  )
  let caching = sampled ? CACHING_SAMPLE : 0
  await world.populate(nodes, (machine) => {
    if (caching-- > 0) machine.cacheHosts = MEMBER_CACHE_HOSTS
  })
  const truth = world.truth()
  for (const { process } of sampled ? world.machines.slice(0, CACHING_SAMPLE) : [])
    process!.chord.view.learn(truth.hosts().map(({ member }) => live(member)))
  await warmUp(world)
  return new RingDeployment(world, truth, sampled)
}

/** Lets the hosts find their fingers, or fill their caches, by themselves. */
async function warmUp(world: World): Promise<void> {
  const { timeline, machines } = world
  await timeline.run(UPKEEP_MS / 2)
  const filled = (): boolean => machines.every(({ process }) => process!.chord.view.table.size === machines.length)
  if (world.settings.cacheHosts > 0) await timeline.until(filled, 10 * MINUTE_MS, 5 * SECOND_MS)
}

class RingDeployment implements Deployment {
  readonly hosts: Host[]
  /** A host counts from the end of its join to the start of its leave. */
  private readonly present: Set<Host>
  /** How many lookups each host has under way. */
  private readonly busy = new Map<Host, number>()
  private askers: Reader[] | undefined

  constructor(
    readonly world: World,
    private readonly truth: MemberTable,
    private readonly sampled: boolean,
  ) {
    this.hosts = world.machines.map(({ host }) => host)
    this.present = new Set(this.hosts)
  }

  readers(): Reader[] {
    return (this.askers ??= this.machines()
      .filter(({ cacheHosts }) => !this.sampled || cacheHosts > 0)
      .map((machine) => this.readerOn(machine)))
  }

  holders(key: Id): Host[] {
    const successors = this.truth.list(key, CLOCKWISE).map(({ member }) => member.host)
    return successors.slice(0, DEFAULT_REPLICAS).filter((host) => this.present.has(host))
  }

  isRight(key: Id, owner: Host | undefined): boolean {
    let successor: Host | undefined
    this.truth.walk(key, CLOCKWISE, ({ host }) => !this.present.has((successor = host)))
    return owner === successor
  }

  async freeze(): Promise<void> {
    const stopping = this.machines().map(({ process }) => process!.chord.stop())
    await this.world.timeline.finish(Promise.all(stopping), MINUTE_MS)
  }

  crash(hosts: Host[]): void {
    const machines = new Map(this.machines().map((machine) => [machine.host, machine]))
    for (const host of hosts) {
      machines.get(host)!.crash(false)
      this.present.delete(host)
    }
    this.askers = undefined
  }

  /** From now on so many hosts join each second, and as many leave. */
  churn(perSecond: number): void {
    const { timeline, onError } = this.world
    for (const event of [() => this.join(), () => this.leave()]) {
      const again = (): void =>
        void timeline.after(timeline.exponential(SECOND_MS / perSecond), () => (event().catch(onError), again()))
      again()
    }
  }

  private machines(): Machine[] {
    return this.world.members().filter(({ host }) => this.present.has(host))
  }

  private readerOn({ host, process }: Machine): Reader {
    const { busy } = this
    const { chord } = process!
    return {
      host,
      state: () => chord.view.table.size - 1,
      lookup(key) {
        busy.set(host, (busy.get(host) ?? 0) + 1)
        return chord.lookup(key).finally(() => busy.set(host, busy.get(host)! - 1))
      },
    }
  }

  private async join(): Promise<void> {
    const machine = this.world.add()
    await machine.start()
    this.truth.set(machine.process!.chord.self!, 'live')
    this.present.add(machine.host)
    this.askers = undefined
  }

  private async leave(): Promise<void> {
    const idle = this.machines().filter(
      ({ host, cacheHosts }) => !this.busy.get(host) && (!this.sampled || cacheHosts === 0),
    )
    if (idle.length < 2) return
    const machine = this.world.timeline.pick(idle)!
    this.present.delete(machine.host)
    this.askers = undefined
    await machine.process!.chord.announce('left')
    machine.crash(false)
  }
}
