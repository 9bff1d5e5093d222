import { WHOLE_RING, type Arc } from '../../ring/id.ts'
import type { Parts } from '../parts.ts'
import type { CopySet, LossEntry, CountedHost } from '../pb/custody.ts'
import type { Absence } from './absence.ts'
import { copiesLeft, copiesOn, isGone, lossIdOf } from './copy-set.ts'
import type { CountedHosts } from './counted-hosts.ts'
import type { LossBook } from './loss-book.ts'
import { ACKNOWLEDGED, OPEN, RECOVERED, roughly } from './loss-list.ts'
import type { CustodyRecords } from './records.ts'
import type { TrackedArc } from './tracked-arc.ts'

/** Finds the copy sets that have no copies left, and enters them in the ring's list of losses. */
export class LossFinder {
  constructor(
    private readonly parts: Pick<Parts, 'ring' | 'placement' | 'clock'>,
    private readonly records: CustodyRecords,
    private readonly countedHosts: CountedHosts,
    private readonly absence: Absence,
    private readonly book: LossBook,
  ) {}

  /** Lists the losses in these arcs, and closes those whose hosts are back with their data. */
  async listLosses(trackedArcs: TrackedArc[]): Promise<void> {
    const found = trackedArcs.flatMap((tracked) =>
      this.records
        .within(tracked.arc)
        .flatMap(({ arc, value }) =>
          this.lostAmong(value?.copySets ?? []).map((copySet) => this.entryFor(copySet, arc)),
        ),
    )
    const there = (counted: CountedHost): boolean =>
      counted.writtenOff === 0 ? !isGone(this.countedHosts.statusOf(counted)) : this.countedHosts.isBack(counted)
    const over = this.book.list.open().filter(({ copySet }) => copiesOn(copySet!, there) > 0)
    await this.book.learn([...found, ...over.map((entry) => ({ ...entry, state: RECOVERED }))])
  }

  /**
   * Lists the writes missed while this host was off as lost. Any live host may yet show that none were, so all are
   * heard first.
   */
  async listMissedWrites(heardAll: () => boolean): Promise<void> {
    const { ring, placement } = this.parts
    const missed = this.absence.lost(placement.quorumOf(ring.self!))
    if (missed === undefined || ring.cutOff || !heardAll()) return
    this.absence.end()
    await this.book.learn([{ ...this.entryFor(missed.copySet, WHOLE_RING), id: missed.id, missed: true }])
  }

  lostAmong(copySets: CopySet[]): CopySet[] {
    const { countedHosts } = this
    return copySets.filter((one) => copiesLeft(one, countedHosts.statusOf) === 0).map((one) => countedHosts.marked(one))
  }

  /** Whether the set is lost, and an operator has acknowledged that. */
  isGivenUp(copySet: CopySet): boolean {
    return this.lostAmong([copySet]).some((lost) => this.book.list.get(lossIdOf(lost))?.state === ACKNOWLEDGED)
  }

  private entryFor(copySet: CopySet, arc: Arc): LossEntry {
    const foundAtMs = Math.max(0, Math.floor(this.parts.clock.wallMs()))
    return {
      id: lossIdOf(copySet),
      state: OPEN,
      foundAtMs,
      copySet,
      arcs: [roughly(arc)],
      damaged: false,
      missed: false,
    }
  }
}
