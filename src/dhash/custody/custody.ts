import { SECOND_MS } from '../../limits.ts'
import { WHOLE_RING, type Id } from '../../ring/id.ts'
import { isEstablished, type Host } from '../../ring/member.ts'
import { LOSS_UNCOUNTED, type Key } from '../../storage/engine.ts'
import { Bell } from '../../time/bell.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import { Routine } from '../../time/routine.ts'
import type { HostParts } from '../host/parts.ts'
import { ArcRecords, type CopySet, type CountedHost } from '../pb/custody.ts'
import { includes } from '../placement.ts'
import { divide, type ScopeArc } from '../repair/scope-arcs.ts'
import { Absence } from './absence.ts'
import type { Piece } from './arc-map.ts'
import { catchUp } from './catch-up.ts'
import { lossIdOf, sourcesFor, tidied, withWhole } from './copy-set.ts'
import { matches, newLife, CountedHosts, unasked } from './counted-hosts.ts'
import { DamageWatch } from './damage-watch.ts'
import { MAX_OPEN_LOSSES, QUICK_ROUNDS, REPORT_WAIT_MS, REVIEW_MS, SLOWEST_RECHECK_MS } from './limits.ts'
import { LossBook } from './loss-book.ts'
import { LossFinder } from './loss-finder.ts'
import { CUSTODY } from './methods.ts'
import { RecordExchange } from './record-exchange.ts'
import { RecordUpdater } from './record-updater.ts'
import { knownRecord, CustodyRecords, toWire, type KnownRecord } from './records.ts'
import { RequiredHosts } from './required-hosts.ts'
import { isResting, mayRest, reopen, replanned, snapshotOf, type TrackedArc } from './tracked-arc.ts'

const SAVED_RECORDS = 'custody'
const GATHER_MS = 20
const QUICK_MS = QUICK_ROUNDS * SECOND_MS

/**
 * Keeps count of which hosts really have each arc's data, so that the ring can tell lost data from data never written.
 *
 * When a host is lost, the next one becomes a holder at once, with nothing. If the other holders go before it has
 * fetched the arc, it would answer "not found" for everything there. So the scope keeps a custody record, which counts
 * a host only once it has fetched everything. If all the counted hosts are gone, the arc is lost.
 *
 * This class runs the rounds in which a host shares, updates and saves its records. See protocols/custody.md.
 */
export class Custody {
  readonly book: LossBook
  private readonly damage: DamageWatch
  private readonly records = new CustodyRecords()
  private readonly countedHosts: CountedHosts
  private readonly absence: Absence
  private readonly exchange: RecordExchange
  private readonly requiredHosts: RequiredHosts
  private readonly lossFinder: LossFinder
  private readonly updater: RecordUpdater
  private readonly routine: Routine
  private readonly review: Routine
  private readonly queue = new KeyedQueue()
  private readonly roundEnded: Bell
  private trackedArcs = new Set<TrackedArc>()
  private loading: Promise<void> | undefined
  private saved = ''
  private stopped = false
  /** `wanted` goes up with each reason for a round. `done` catches up with it when a round leaves nothing to do. */
  private wanted = 1
  private done = 0
  private recheckMs = GATHER_MS
  /** Limits the rate of rounds. Each adds a second, and when this is `QUICK_MS` ahead of the clock, they are slowed. */
  private busyUntil = 0

  constructor(
    private readonly parts: HostParts,
    private readonly sync: { finished: boolean },
  ) {
    const { ring, peers, holdings, clock } = parts
    this.countedHosts = new CountedHosts(ring)
    this.absence = new Absence(this.countedHosts)
    this.exchange = new RecordExchange(parts, this.records, this.countedHosts, this.absence)
    this.book = new LossBook(parts, holdings.engine)
    this.requiredHosts = new RequiredHosts(parts, this.countedHosts, this.book.list)
    this.lossFinder = new LossFinder(parts, this.records, this.countedHosts, this.absence, this.book)
    this.updater = new RecordUpdater(parts, this.records, this.countedHosts, this.lossFinder)
    this.damage = new DamageWatch(parts, this.book, holdings.engine)
    this.roundEnded = new Bell(clock)
    this.routine = new Routine(parts, { everyMs: Infinity, gatherMs: GATHER_MS, run: () => this.round() })
    this.review = new Routine(parts, { everyMs: REVIEW_MS, gatherMs: 0, run: () => this.startAfresh() })
    this.book.onChange(() => this.wake())
    peers.handle(CUSTODY, async (request, { host }) => {
      await this.load()
      const { version } = this.records
      const known = this.countedHosts.of(host).life
      const reply = this.exchange.answer(request, host)
      if (this.records.version !== version || request.life !== known) this.wake()
      return reply
    })
  }

  /** Its records are up to date and passed on, and count this host wherever it should have a copy. */
  get settled(): boolean {
    return this.done === this.wanted && !this.damage.undecided
  }

  start(): void {
    this.routine.start()
    this.review.start(REVIEW_MS)
    this.book.routine.start()
    this.damage.routine.start()
  }

  stop(): void {
    this.stopped = true
    for (const routine of [this.routine, this.review, this.book.routine, this.damage.routine]) routine.stop()
  }

  /** Reads what was saved. It does so once, and needs this host to have its place on the ring. */
  load(): Promise<void> {
    return (this.loading ??= this.restore().catch((error: unknown) => {
      this.loading = undefined
      throw error
    }))
  }

  /** Frees the store for another ring. */
  async erase(): Promise<void> {
    this.stop()
    await this.queue.run('save', () => this.parts.holdings.engine.setMeta(SAVED_RECORDS, new Uint8Array(0)))
    await this.book.erase()
    await this.damage.erase()
  }

  plan(scopeArcs: ScopeArc[]): void {
    this.trackedArcs = replanned(this.trackedArcs, scopeArcs, this.parts.ring)
    this.wake()
  }

  /**
   * The other hosts that may have the only copies at an id. A reader must hear them before this host's answer counts.
   */
  mustHear(id: Id): Host[] {
    return this.hostsNeededBy(id, this.records.at(id)?.copySets ?? [this.updater.presumed(id)])
  }

  /** The same, for all arcs of which this host is an acting holder. */
  mustHearInAnyArc(): Host[] {
    const kept = [...this.trackedArcs].flatMap(({ arc, kept }) => (kept ? this.records.within(arc) : []))
    return [...new Set(kept.flatMap(({ arc }) => this.mustHear(arc.through)))]
  }

  /** Whether the record counts on this host to have every entry at an id. */
  countsAsWhole(id: Id): boolean {
    const self = this.countedHosts.of(this.parts.ring.self!.host)
    const isSelf = ({ host, life }: CountedHost): boolean => host === self.host && matches(life, self.life)
    return this.records.at(id)?.copySets.some(({ whole }) => whole.some(isSelf)) === true
  }

  /** Waits a little while this host keeps an arc whose loss it has yet to list, so that no report passes it over. */
  async lossesListed(): Promise<void> {
    const { clock, ring, placement } = this.parts
    const deadline = clock.now() + REPORT_WAIT_MS
    await this.load()
    const unlisted = ({ arc, value }: Piece<KnownRecord>): boolean =>
      this.lossFinder
        .lostAmong(value!.copySets)
        .some((copySet) => this.book.list.get(lossIdOf(copySet)) === undefined) &&
      includes(placement.actingHolders(ring.successors(arc.through)), ring.self!)
    const hasRoom = (): boolean => this.book.list.open().length < MAX_OPEN_LOSSES
    const due = (): boolean =>
      this.absence.lost(placement.quorumOf(ring.self!)) !== undefined || this.records.all().some(unlisted)
    while (clock.now() < deadline && !ring.cutOff && hasRoom() && due())
      await this.roundEnded.wait(deadline - clock.now())
  }

  /**
   * This host has lost entries, and cannot say which. It takes a new life, so that records cease to count its old
   * store.
   */
  async noteWipe(): Promise<void> {
    await this.load()
    this.countedHosts.ownLife = newLife(this.parts.clock, true)
    this.trackedArcs.forEach(reopen)
    this.wake()
    await this.save()
  }

  /** This host is about to drop a damaged copy. */
  async noteDamage(key: Key): Promise<void> {
    await this.load()
    await this.damage.note(key)
  }

  private wake(): void {
    this.wanted++
    this.recheckMs = GATHER_MS
    const aheadMs = this.busyUntil - this.parts.clock.now()
    this.routine.wake(aheadMs > QUICK_MS ? SECOND_MS : GATHER_MS)
  }

  private startAfresh(): void {
    if (this.done !== this.wanted) return
    this.records.keepOnly([...this.trackedArcs].map(({ arc }) => arc))
    this.countedHosts.prune()
    this.trackedArcs.forEach(reopen)
    this.wake()
  }

  private async restore(): Promise<void> {
    const { ring, ownStatus, holdings, clock, placement } = this.parts
    const { damaged } = ownStatus
    const settled = ring.self!.phase === 'settled'
    const { life, arcs } = ArcRecords.decode((await holdings.engine.getMeta(SAVED_RECORDS)) ?? new Uint8Array(0))
    await this.book.load()
    await this.damage.load()
    for (const piece of arcs) this.records.merge(this.records.fromWire(piece))
    const intact = life !== 0 && holdings.damage.lostEntries === 0
    this.countedHosts.ownLife = intact ? life : newLife(clock, damaged || life !== 0)
    if (intact) this.saved = `${life}/${this.records.version}`
    // A founder, or a host whose earlier version kept no records, takes the holders to have what they should.
    if (life === 0 && settled) {
      for (const { arc, successors } of divide(this.parts, ring.self!).scopeArcs) {
        const whole = placement.holders(successors.filter(isEstablished)).map(({ host }) => unasked(host))
        this.records.merge({ arc, value: knownRecord(0, [tidied({ whole, partial: [], partialCopies: 0 })]) })
      }
    }
    this.absence.begin(this.records.copySetsIn(WHOLE_RING), ring.self!.host)
    await this.save()
    if (holdings.damage.lostEntries > 0) await holdings.engine.setMeta(LOSS_UNCOUNTED, new Uint8Array(0))
  }

  /** Shares the records of the arcs that need work, updates them, lists losses, catches up, and saves the result. */
  private async round(): Promise<void> {
    const { ring, clock } = this.parts
    const { wanted, records } = this
    this.busyUntil = Math.min(Math.max(this.busyUntil, clock.now()) + SECOND_MS, clock.now() + 2 * QUICK_MS)
    await this.load()
    const open = [...this.trackedArcs].filter((tracked) => !isResting(tracked, records))
    await this.share(open)
    await this.lossFinder.listMissedWrites(() => [...this.trackedArcs].every((one) => this.exchange.isShared(one)))
    const informed = open.filter((tracked) => this.mayChange(tracked))
    for (const tracked of informed) this.updater.change(tracked, (copySet) => copySet)
    const judged = new Map(informed.map((tracked) => [tracked, snapshotOf(tracked, records)]))
    await this.lossFinder.listLosses(informed)
    await this.share(informed)
    const behind = informed.filter((tracked) => this.updater.sourcesOf(tracked).length > 0)
    await this.catchUp(behind)
    await this.share(behind)
    await this.save()
    this.roundEnded.ring()

    const finished = open.filter(
      (tracked) =>
        this.exchange.isShared(tracked) &&
        (!tracked.kept || ring.cutOff || (judged.has(tracked) && this.updater.sourcesOf(tracked).length === 0)),
    )
    for (const tracked of finished.filter((one) => mayRest(one, records)))
      tracked.restingAt = tracked.kept ? judged.get(tracked) : snapshotOf(tracked, records)
    if (finished.length === open.length) this.done = wanted
    else this.routine.wake((this.recheckMs = Math.min(2 * this.recheckMs, SLOWEST_RECHECK_MS)))
  }

  /**
   * Only an acting holder that has compared with the rest of the scope, and is not cut off, may change a record. A
   * returning host may not: it may know little of the scope yet, and its old record would show a loss that never
   * happened.
   */
  private mayChange(tracked: TrackedArc): boolean {
    const { cutOff, self } = this.parts.ring
    const knowsScope = !cutOff && self!.phase !== 'returning'
    return knowsScope && tracked.kept && this.trackedArcs.has(tracked) && this.exchange.isShared(tracked)
  }

  private async share(trackedArcs: TrackedArc[]): Promise<void> {
    const { version } = this.records
    const answered = await this.exchange.run(trackedArcs)
    if (this.records.version === version) return
    this.wake()
    if (answered) await this.exchange.run(trackedArcs)
  }

  /** Marks this host as whole in each of these arcs in which it has fetched everything. */
  private async catchUp(trackedArcs: TrackedArc[]): Promise<void> {
    const self = this.countedHosts.of(this.parts.ring.self!.host)
    const jobs = trackedArcs.flatMap((tracked) =>
      this.updater
        .sourcesOf(tracked)
        .flat()
        .map((source) => ({ arc: tracked.arc, source })),
    )
    const caughtUp = await catchUp(this.parts, this.exchange, jobs, this.sync.finished)
    if (self.life !== this.countedHosts.ownLife) return
    for (const tracked of trackedArcs.filter((one) => this.mayChange(one))) {
      this.updater.change(tracked, (copySet, situation) => {
        const has = (source: CountedHost): boolean => caughtUp({ arc: tracked.arc, source })
        const sources = sourcesFor(self, copySet, situation)
        return sources !== undefined && (sources.every(has) || copySet.whole.some(has))
          ? withWhole(copySet, self)
          : copySet
      })
    }
  }

  private hostsNeededBy(id: Id, copySets: CopySet[]): Host[] {
    const { ring, placement, leaseMs } = this.parts
    // In an open ring any stranger could write a record, and so stop every proof in its arcs.
    if (leaseMs !== undefined) return []
    const missed = [this.absence.lost(placement.quorumOf(ring.self!)) ?? [], this.book.list.missed].flat()
    const scope = copySets.length > 1 ? placement.scope(ring.successors(id)) : undefined
    return [
      ...copySets.flatMap((copySet) => this.requiredHosts.forArc(copySet)),
      ...copySets.flatMap((copySet) => (scope === undefined ? [] : this.requiredHosts.beyondScope(copySet, scope))),
      ...missed.flatMap(({ copySet }) => this.requiredHosts.forMissed(copySet!)),
    ]
  }

  /** A failure is only reported: the records are still in memory, and the rest of the scope has them on disk. */
  private save(): Promise<void> {
    const { records, countedHosts, parts } = this
    return this.queue
      .run('save', async () => {
        const stamp = `${countedHosts.ownLife}/${records.version}`
        if (stamp === this.saved || this.stopped) return
        const bytes = ArcRecords.encode({ life: countedHosts.ownLife, arcs: records.all().map(toWire) })
        await parts.holdings.engine.setMeta(SAVED_RECORDS, bytes)
        this.saved = stamp
      })
      .catch(parts.onError)
  }
}
