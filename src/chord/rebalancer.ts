import { jitter } from '../time/clock.ts'
import { Routine } from '../time/routine.ts'
import type { News } from './news.ts'
import type { Parts } from './parts.ts'
import { learnPositions, nextPositions } from './positions.ts'

/** How many chances to move a host passes up after trouble: some six hours. */
const RESTING_ROUNDS = 36

/**
 * Evens out the load after the join. Now and then, if this host is far from its fair share of the ring, it adds a
 * position, gives one up, or both. This class only signs the record that starts the move. The storage layer then copies
 * the data, and ends the move through `OwnStatus.settle`.
 */
export class Rebalancer {
  private readonly routine: Routine
  private restUntil = -Infinity
  private stopped = false

  constructor(
    private readonly parts: Parts,
    private readonly news: Pick<News, 'hasAllMembers'>,
  ) {
    this.routine = new Routine(parts, { everyMs: parts.settings.rebalanceMs, gatherMs: 0, run: () => this.move() })
  }

  start(): void {
    this.routine.start(jitter(this.parts.clock, this.parts.settings.rebalanceMs))
  }

  stop(): void {
    this.stopped = true
    this.routine.stop()
  }

  putOff(): void {
    this.restUntil = this.parts.clock.now() + RESTING_ROUNDS * this.parts.settings.rebalanceMs
  }

  private async move(): Promise<void> {
    const { parts, news } = this
    const { self } = parts.view
    const positionIndexes = news.hasAllMembers && parts.clock.now() >= this.restUntil ? nextPositions(parts) : undefined
    if (positionIndexes === undefined) return
    const added = positionIndexes.indexes.filter((index) => !self!.positionIndexes.indexes.includes(index))
    await learnPositions(parts, added, news.hasAllMembers)
    await parts.own.publish((current) => (current === self && !this.stopped ? 'joining' : undefined), positionIndexes)
  }
}
