// Plays an admin who changes the number of copies, and the access log that brings the news to each machine in its own time.

import { SECOND_MS } from '../limits.ts'
import { statedBy } from '../ring/replicas.ts'
import type { Machine } from './machine.ts'
import type { WorldSettings } from './settings.ts'
import type { Timeline } from './timeline.ts'

interface Environment {
  settings: WorldSettings
  timeline: Timeline
  machines: Machine[]
  note(what: string): void
}

const CHOICES = [1, 1, 2, 2, 3, 3, 4, 5, 8]
/** The longest that the news may take to reach a machine. Each change picks one. */
const SPREADS_MS = [0.1, 2, 20, 90].map((seconds) => seconds * SECOND_MS)

/** Also tells the checks which numbers are in force: the last that was decided, and earlier ones until its change is over. */
export class ReplicaChanges {
  private readonly decisions: { replicas: number; inForceUntil: number }[]
  private spreadMs = 0

  constructor(private readonly world: Environment) {
    this.decisions = [{ replicas: world.settings.replicas, inForceUntil: Infinity }]
  }

  get wanted(): number {
    return this.decisions.at(-1)!.replicas
  }

  get least(): number {
    return this.leastSince(Infinity)
  }

  get most(): number {
    return Math.max(...this.inForceSince(Infinity))
  }

  leastSince(time: number): number {
    return Math.min(...this.inForceSince(time))
  }

  /** Returns the line for the trace. */
  change(replicas = this.world.timeline.pick(CHOICES.filter((count) => count !== this.wanted))!): string {
    const { timeline, machines } = this.world
    if (this.inForceSince(Infinity).length === 1) timeline.after(SECOND_MS, () => this.watch())
    this.decisions.push({ replicas, inForceUntil: Infinity })
    this.spreadMs = timeline.pick(SPREADS_MS)!
    for (const machine of machines) this.tellLater(machine)
    return `the ring is to keep ${replicas} copies, as all hear within ${this.spreadMs / SECOND_MS} s`
  }

  /** A machine that is new or wiped works by the founding number until then. One that is slow may miss a decision. */
  tellLater(machine: Machine): void {
    if (this.decisions.length === 1) return
    const { timeline } = this.world
    timeline.after(timeline.random() * this.spreadMs, () => machine.setWantedReplicas(this.wanted))
  }

  private inForceSince(time: number): number[] {
    return this.decisions.filter(({ inForceUntil }) => inForceUntil >= time).map(({ replicas }) => replicas)
  }

  private watch(): void {
    const { timeline, machines, settings } = this.world
    const done = ({ process }: Machine): boolean =>
      process?.chord.self !== undefined && statedBy(process.chord.self, settings.replicas).join() === `${this.wanted}`
    if (!machines.every((machine) => machine.client || machine.retired || done(machine)))
      return void timeline.after(SECOND_MS, () => this.watch())
    for (const earlier of this.decisions.slice(0, -1))
      earlier.inForceUntil = Math.min(earlier.inForceUntil, timeline.now())
    this.world.note(`every host works by ${this.wanted} copies`)
  }
}

/**
 * Adds the fault to every eighth history, from seed 3. In a ring whose number of copies keeps changing, readers are at their most
 * careful, which would hide mistakes that the other histories show.
 */
export function addReplicaChanges(
  seed: number,
  { replicas }: { replicas: ReplicaChanges },
  faults: Record<string, () => string | undefined>,
  chosen: string[],
): void {
  if (seed % 8 !== 3) return
  faults['replicas'] = () => replicas.change()
  chosen.push('replicas')
}
