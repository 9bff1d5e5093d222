import { comesBefore, type Arc, type Id } from '../../ring/id.ts'
import { positionAfter, type Member } from '../../ring/member.ts'
import type { Parts } from '../parts.ts'
import type { CopySet, CountedHost } from '../pb/custody.ts'
import { staying } from '../placement.ts'
import { advanced, sourcesFor, tidied, type Situation } from './copy-set.ts'
import { unasked, type CountedHosts } from './counted-hosts.ts'
import type { LossFinder } from './loss-finder.ts'
import { knownRecord, type CustodyRecords } from './records.ts'
import { reopen, type TrackedArc } from './tracked-arc.ts'

/** Applies the rules of `copy-set.ts` to this host's custody records, by its present view of the ring. */
export class RecordUpdater {
  constructor(
    private readonly parts: Pick<Parts, 'ring' | 'placement'>,
    private readonly records: CustodyRecords,
    private readonly countedHosts: CountedHosts,
    private readonly lossFinder: LossFinder,
  ) {}

  /** Brings an arc's record up to date, with `edit` applied to each copy set. If that changes it, it is a new epoch. */
  change(tracked: TrackedArc, edit: (copySet: CopySet, situation: Situation) => CopySet): void {
    const situation = this.situationOf(tracked.arc)
    const { actingHolders } = situation
    if (actingHolders.length > 0 && !actingHolders.some(({ host }) => host === this.parts.ring.self!.host)) return
    const pieces = this.records.within(tracked.arc)
    const epoch = 1 + Math.max(...pieces.map(({ value }) => value?.epoch ?? 0))
    const next = pieces.map(({ arc, value }) => {
      const marked = (value?.copySets ?? [this.presumed(arc.through)]).map((copySet) =>
        this.countedHosts.marked(copySet),
      )
      const current = advanced(
        marked.filter((copySet) => !this.lossFinder.isGivenUp(copySet)),
        situation,
      )
      const edited = current.map((copySet) => edit(copySet, situation))
      return { arc, value: knownRecord(epoch, advanced(edited, situation)) }
    })
    if (next.every(({ value }, index) => value.text === pieces[index]!.value?.text)) return
    for (const piece of next) this.records.merge(piece)
    reopen(tracked)
  }

  /** For each copy set in which this host could be whole and is not yet, the hosts that it has to catch up with. */
  sourcesOf({ arc }: TrackedArc): CountedHost[][] {
    const [self, situation] = [this.countedHosts.of(this.parts.ring.self!.host), this.situationOf(arc)]
    return this.records
      .copySetsIn(arc)
      .map((copySet) => sourcesFor(self, copySet, situation))
      .filter((sources) => sources !== undefined)
  }

  /**
   * The copy set to assume for an id with no record, as when its whole scope has gone: the hosts that would be its
   * holders had none been written off.
   */
  presumed(id: Id): CopySet {
    const { ring, placement } = this.parts
    const nearer = (a: Member, b: Member): number =>
      comesBefore(id, positionAfter(a, id), positionAfter(b, id)) ? -1 : 1
    const holders = placement.holders([...ring.successors(id), ...ring.writtenOff()].sort(nearer))
    return tidied({ whole: holders.map(({ host }) => unasked(host)), partial: [], partialCopies: 0 })
  }

  private situationOf({ through }: Arc): Situation {
    const { ring, placement } = this.parts
    const successors = ring.successors(through)
    const actingHolders = placement.actingHolders(successors)
    const withRoom = actingHolders.filter(({ full }) => !full)
    const overflowHosts = [...placement.overflowHosts(successors).values()].filter((member) => member !== undefined)
    const asCounted = (members: Member[]): CountedHost[] => members.map(({ host }) => this.countedHosts.of(host))
    return {
      statusOf: this.countedHosts.statusOf,
      // With no room anywhere, there are no writes for the full ones to miss.
      actingHolders: asCounted(withRoom.length + overflowHosts.length > 0 ? withRoom : actingHolders),
      overflowHosts: asCounted(overflowHosts),
      quorum: Math.min(placement.forWrites(successors)[0].quorum, staying(successors).length),
    }
  }
}
