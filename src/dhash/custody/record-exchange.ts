import { InvalidInputError } from '../../errors.ts'
import { BusyError, UnreachableError } from '../../net/rpc.ts'
import type { Arc } from '../../ring/id.ts'
import type { Host, Member } from '../../ring/member.ts'
import { Budget } from '../../time/budget.ts'
import type { Parts } from '../parts.ts'
import type { ArcRecords, CopySet } from '../pb/custody.ts'
import { digestOfMembers, includes } from '../placement.ts'
import type { Absence } from './absence.ts'
import type { Piece } from './arc-map.ts'
import { countedHostsOf } from './copy-set.ts'
import type { CountedHosts } from './counted-hosts.ts'
import { ARCS_PER_MESSAGE, HOSTS_AT_ONCE } from './limits.ts'
import { CUSTODY } from './methods.ts'
import { toWire, type KnownRecord, type CustodyRecords } from './records.ts'
import type { TrackedArc } from './tracked-arc.ts'

/** A host with which a record is compared. That is done again when the circumstances change. */
interface Partner {
  other: Member
  circumstances: string
}

/** Keeps an arc's custody record the same on all hosts of its scope, so that it outlasts the holders. */
export class RecordExchange {
  private readonly slots = new Budget(HOSTS_AT_ONCE)

  constructor(
    private readonly parts: Parts,
    private readonly records: CustodyRecords,
    private readonly countedHosts: CountedHosts,
    private readonly absence: Absence,
  ) {}

  answer(request: ArcRecords, caller: Host): ArcRecords {
    const { arcs } = request
    if (arcs.length > ARCS_PER_MESSAGE)
      throw new InvalidInputError(`At most ${ARCS_PER_MESSAGE} custody records can be compared at once.`)
    const theirs = arcs.map((piece) => this.records.fromWire(piece))
    for (const piece of theirs) this.records.merge(piece)
    this.noteSender(caller, request, theirs)
    return this.messageOf(theirs.flatMap((piece) => this.records.newerThan(piece)))
  }

  /** Whether every live host that should have heard of this arc's record has. */
  isShared(tracked: TrackedArc): boolean {
    return this.due(tracked).length === 0
  }

  /** Compares records with the hosts that are due, and says whether all of them answered. */
  async run(trackedArcs: TrackedArc[]): Promise<boolean> {
    const jobs = trackedArcs.flatMap((tracked) => this.due(tracked).map((due) => ({ tracked, ...due })))
    const answered = await Promise.all(
      [...Map.groupBy(jobs, ({ other }) => other.host).values()].map((batch) =>
        this.slots.run(1, async () => {
          const { other } = batch[0]!
          const arcs = batch.map(({ tracked }) => tracked.arc)
          const before = arcs.map((arc) => this.records.stampOf(arc))
          if (!(await this.compare(other, arcs))) return false
          for (const [index, { tracked, circumstances }] of batch.entries()) {
            // What this host has just learnt may be news to the others too.
            if (this.records.stampOf(tracked.arc) !== before[index]) tracked.compared.clear()
            tracked.compared.set(other.host, circumstances)
          }
          return true
        }),
      ),
    )
    return !answered.includes(false)
  }

  /** Says whether the host answered. Its answer also shows which store it has now. */
  async compare(other: Member, arcs: Arc[]): Promise<boolean> {
    const { records, parts } = this
    const pieces = arcs.flatMap((arc) => records.within(arc))
    try {
      for (let start = 0; start < pieces.length; start += ARCS_PER_MESSAGE) {
        const ours = pieces.slice(start, start + ARCS_PER_MESSAGE)
        const reply = await parts.peers.call(other, CUSTODY, this.messageOf(ours))
        for (const piece of reply.arcs) records.merge(records.fromWire(piece))
        this.noteSender(other.host, reply, ours)
      }
      return true
    } catch (error) {
      if (!(error instanceof UnreachableError || error instanceof BusyError)) parts.onError(error)
      return false
    }
  }

  /**
   * The hosts with which an arc's record has yet to be compared. An acting holder compares with the whole scope, and
   * with every host that the record names. Any other host asks one acting holder once, and is told of later changes.
   */
  private due({ arc, kept, compared }: TrackedArc): Partner[] {
    if (!kept && compared.size > 0) return []
    const { ring, placement } = this.parts
    const successors = ring.successors(arc.through)
    const actingHolders = placement.actingHolders(successors)
    const countedHosts = kept ? this.records.copySetsIn(arc).flatMap(countedHostsOf) : []
    const named = countedHosts.flatMap(({ host }) => ring.sighting(host)?.member ?? [])
    const mainHosts = kept ? [...actingHolders, ...named] : actingHolders.slice(0, 1)
    // An acting holder that failed may have told only some hosts of its last change. So when the acting holders change,
    // the record is compared with every host again.
    const actingHoldersDigest = digestOfMembers(actingHolders, 'hostTag')
    const due = new Map<Host, Partner>()
    for (const other of kept ? [...mainHosts, ...placement.scope(successors)] : mainHosts) {
      const { host, phase, number } = other
      if (host === ring.self!.host || phase === 'left' || ring.sighting(host)?.standing !== 'live') continue
      // A host that was wiped signs a new record, so each new record is a reason to ask which store it has.
      const circumstances = `${actingHoldersDigest}/${ring.returnCount(other)}/${includes(mainHosts, other) ? number : 0}`
      if (compared.get(host) !== circumstances) due.set(host, { other, circumstances })
    }
    return [...due.values()]
  }

  private messageOf(pieces: Piece<KnownRecord>[]): ArcRecords {
    return { life: this.countedHosts.ownLife, arcs: pieces.map(toWire), upToDate: this.absence.over }
  }

  private noteSender(host: Host, { life, upToDate }: ArcRecords, pieces: { arc: Arc }[]): void {
    this.absence.heard(host, life, upToDate)
    const listed: CopySet[] = []
    for (const { arc } of pieces) listed.push(...this.records.copySetsIn(arc))
    this.countedHosts.heard(host, life, listed)
  }
}
