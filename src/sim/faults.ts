import { BLOCK } from '../blocks/kind.ts'
import { idOf, keyOf } from '../dhash/entry.ts'
import { MINUTE_MS, SECOND_MS } from '../limits.ts'
import type { Host } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

/** Histories stay small, so that many can run and a failing one can be read. */
const MAX_MACHINES = 30
const MAX_POSITIONS = 256
const ROOMY = { full: false, spareBytes: undefined }

/** Injects random faults into machines, disks and the network, and at the end undoes those that can be undone. */
export class Faults {
  private readonly leaving = new Set<Machine>()
  private moved = false

  constructor(
    private readonly world: World,
    private readonly maxMachines = MAX_MACHINES,
  ) {}

  /** The faults by name. Each returns a line for the trace, or `undefined` if no machine could be given that fault. */
  readonly kinds: Record<string, () => string | undefined> = {
    crash: () => this.each(this.some(3), 'crashes', (machine) => this.outage(machine)),
    powerCut: () => this.each(this.world.members(), 'loses power', (machine) => this.outage(machine)),
    death: () => this.each(this.expendable(2), 'dies for good', (machine) => this.kill(machine)),
    wipe: () =>
      this.each(this.expendable(1), 'is wiped', (machine) => {
        machine.wipe()
        this.restartLater(machine)
      }),
    move: () =>
      // Only one host moves in a history. If two changed address while apart, neither could find the other without
      // help.
      this.each(this.moved ? [] : this.some(1), 'moves to a new address', (machine) => {
        this.moved = true
        machine.address++
        this.outage(machine)
      }),
    pause: () => this.each(this.some(2), 'pauses', (machine) => machine.pause(this.durationMs())),
    skew: () =>
      this.each(this.some(3), 'has its clock set wrong', (machine) => {
        machine.skewMs = this.world.timeline.between(-3600, 3600) * SECOND_MS
      }),
    fullDisk: () =>
      this.each(this.some(2), 'has a full disk', ({ drive }) => {
        // Half of the time the host sees it coming, and says that it is full.
        Object.assign(drive, { full: true, spareBytes: this.world.timeline.pick([0, undefined]) })
        this.world.timeline.after(this.durationMs(), () => Object.assign(drive, ROOMY))
      }),
    stuckDisk: () =>
      this.each(this.some(1), 'has its disk hang', ({ drive, process }) => {
        drive.stuckUntil = process!.clock.now() + Math.min(this.durationMs(), 2 * MINUTE_MS)
      }),
    rot: () => this.each(this.some(1), 'has a block rot', (machine) => this.rot(machine)),
    join: () => {
      const { timeline, machines, settings } = this.world
      const room = Math.min(this.maxMachines, MAX_POSITIONS / settings.positions) - machines.length
      const count = Math.max(0, Math.min(timeline.between(1, 6), room))
      const joiners = Array.from({ length: count }, () => this.world.add())
      return this.each(joiners, 'joins', (machine) => this.start(machine))
    },
    leave: () => this.each(this.expendable(3), 'leaves', (machine) => this.leave(machine)),
    partition: () => this.cut('is cut off from the rest', (side) => (from, to) => side.has(from) !== side.has(to)),
    oneWay: () =>
      this.cut('can hear the rest but not be heard', (side) => (from, to) => side.has(from) && !side.has(to)),
    bridged: () =>
      this.cut('cannot reach some that others can', (side) => {
        const far = this.side()
        return (from, to) => (side.has(from) && far.has(to)) || (side.has(to) && far.has(from))
      }),
    loss: () => {
      const { network, timeline } = this.world
      network.lossRate = timeline.random() * 0.1
      network.stallRate = timeline.random() * 0.2
      timeline.after(this.durationMs(), () => (network.lossRate = network.stallRate = 0))
      return `the network loses ${(100 * network.lossRate).toFixed(1)}% of messages, and holds others up`
    },
  }

  inject(kind: string): void {
    const what = this.kinds[kind]!()
    if (what !== undefined) this.world.note(what)
  }

  /** Mends the network and the disks, and starts every machine that still exists. */
  heal(): void {
    const { network, machines } = this.world
    Object.assign(network, { blocked: () => false, lossRate: 0, stallRate: 0 })
    for (const machine of machines) {
      Object.assign(machine.drive, ROOMY)
      this.start(machine)
    }
    this.world.note('all faults end')
  }

  /** Applies a fault to each machine, and returns the line for the trace. */
  each(machines: Machine[], what: string, act: (machine: Machine) => void): string | undefined {
    for (const machine of machines) act(machine)
    return machines.length === 0 ? undefined : `${machines.map(({ host }) => host).join(', ')}: ${what}`
  }

  private some(most: number): Machine[] {
    const { timeline } = this.world
    return sample(
      timeline,
      this.world.members().filter((machine) => !this.leaving.has(machine)),
      timeline.between(1, most),
    )
  }

  /**
   * Picks up to `most` hosts that may be lost for good. Two settled hosts always stay, so that there is a ring to
   * check. A host that is going to be shut out is neither picked nor counted on.
   */
  private expendable(most: number): Machine[] {
    const isHonest = ({ loyalty }: Machine): boolean => loyalty === 'honest'
    const settled = this.world
      .members()
      .filter(isHonest)
      .filter((machine) => !this.leaving.has(machine) && machine.process!.chord.self!.phase === 'settled')
    return this.some(most)
      .filter(isHonest)
      .slice(0, Math.max(0, settled.length - 2))
  }

  /** How long a fault lasts. Some end before the repair delay and some after it, so that both cases are tested. */
  private durationMs(): number {
    const { timeline, settings } = this.world
    return settings.repairDelayMs * timeline.random() * timeline.pick([0.1, 1, 3, 4])!
  }

  /** Crashes a machine, and starts it again later with its disk intact. */
  outage(machine: Machine, durationMs?: number): void {
    machine.crash(this.world.timeline.random() < 0.5)
    this.leaving.delete(machine)
    this.restartLater(machine, durationMs)
  }

  kill(machine: Machine): void {
    machine.crash(this.world.timeline.random() < 0.5)
    machine.retired = machine.hasLostDisk = true
    this.world.ledger.destroy(machine.host)
  }

  private restartLater(machine: Machine, durationMs = this.durationMs()): void {
    this.world.timeline.after(durationMs, () => this.start(machine))
  }

  start(machine: Machine): void {
    if (machine.process !== undefined || machine.retired) return
    this.world.note(`${machine.host} starts`)
    machine.start().catch(this.world.onError)
    this.world.replicas.tellLater(machine)
  }

  private leave(machine: Machine): void {
    this.leaving.add(machine)
    machine.leave().then((left) => {
      this.leaving.delete(machine)
      this.world.note(`${machine.host} ${left ? 'has left' : 'could not leave'}`)
    }, this.world.onError)
  }

  /** Corrupts one block on the machine's disk, without telling its process. */
  private rot({ host, drive }: Machine): void {
    const { ledger, timeline } = this.world
    const key = timeline.pick(
      [...ledger.entries()].filter(([held, { on }]) => on.has(host) && held === keyOf(idOf(held), BLOCK)),
    )?.[0]
    if (key === undefined) return
    ledger.destroy(host, key)
    drive.engine
      .get(key)
      .then((stored) => stored && drive.engine.put(key, { ...stored, body: Uint8Array.of(0) }, []))
      .catch(this.world.onError)
  }

  private side(): Set<Host> {
    const { timeline, machines } = this.world
    const share = timeline.random()
    return new Set(machines.filter(() => timeline.random() < share).map(({ host }) => host))
  }

  private cut(what: string, rule: (side: Set<Host>) => World['network']['blocked']): string | undefined {
    const side = this.side()
    this.block(rule(side), this.durationMs())
    return `[${[...side].join(', ')}] ${what}`
  }

  /** Drops the messages that `blocked` picks, for this long or until another partition takes this one's place. */
  block(blocked: World['network']['blocked'], durationMs: number): void {
    const { network, timeline } = this.world
    network.blocked = blocked
    timeline.after(durationMs, () => {
      if (network.blocked !== blocked) return
      network.blocked = () => false
      this.world.note('the network is whole again')
    })
  }
}
