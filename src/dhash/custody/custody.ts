import { SECOND_MS } from '../../limits.ts'
import { comesBefore, WHOLE_RING, type Arc, type Id } from '../../ring/id.ts'
import { isEstablished, positionAfter, type Host, type Member } from '../../ring/member.ts'
import { LOSS_UNCOUNTED, type Key } from '../../storage/engine.ts'
import { Bell } from '../../time/bell.ts'
import { Routine } from '../../time/routine.ts'
import { KeyedQueue } from '../../time/keyed-queue.ts'
import type { HostParts } from '../host/parts.ts'
import { ArcRecords, type Lineage, type LossEntry, type Trustee } from '../pb/custody.ts'
import { includes, staying } from '../placement.ts'
import { divide, type Share } from '../repair/shares.ts'
import { Absence } from './absence.ts'
import type { Piece } from './arc-map.ts'
import { catchUp } from './catch-up.ts'
import { isResting, mayRest, reopen, replanned, stateOf, type Charge } from './charge.ts'
import { DamageWatch } from './damage-watch.ts'
import { Exchange } from './exchange.ts'
import { MAX_OPEN_LOSSES, QUICK_ROUNDS, REPORT_WAIT_MS, REVIEW_MS, SLOWEST_RECHECK_MS } from './limits.ts'
import {
  advanced,
  copiesLeft,
  copiesOn,
  isGone,
  lossIdOf,
  sourcesFor,
  tidied,
  withWhole,
  type Situation,
} from './lineage.ts'
import { LossBook } from './loss-book.ts'
import { ACKNOWLEDGED, OPEN, RECOVERED, roughly } from './loss-list.ts'
import { CUSTODY } from './methods.ts'
import { Needed } from './needed.ts'
import { custodians, CustodyRecords, toWire, type Custodians } from './records.ts'
import { newLife, Trustees, unasked } from './trustees.ts'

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
  private readonly trustees: Trustees
  private readonly absence: Absence
  private readonly exchange: Exchange
  private readonly needed: Needed
  private readonly routine: Routine
  private readonly review: Routine
  private readonly queue = new KeyedQueue()
  private readonly roundEnded: Bell
  private charges = new Set<Charge>()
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
    this.trustees = new Trustees(ring)
    this.absence = new Absence(this.trustees)
    this.exchange = new Exchange(parts, this.records, this.trustees, this.absence)
    this.book = new LossBook(parts, holdings.engine)
    this.needed = new Needed(parts, this.trustees, this.book.list)
    this.damage = new DamageWatch(parts, this.book, holdings.engine)
    this.roundEnded = new Bell(clock)
    this.routine = new Routine(parts, { everyMs: Infinity, gatherMs: GATHER_MS, run: () => this.round() })
    this.review = new Routine(parts, { everyMs: REVIEW_MS, gatherMs: 0, run: () => this.startAfresh() })
    this.book.onChange(() => this.wake())
    peers.handle(CUSTODY, async (request, { host }) => {
      await this.load()
      const { version } = this.records
      const known = this.trustees.of(host).life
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

  plan(shares: Share[]): void {
    this.charges = replanned(this.charges, shares, this.parts.ring)
    this.wake()
  }

  /**
   * The other hosts that may have the only copies at an id. A reader must hear them before this host's answer counts.
   */
  restsOn(id: Id): Host[] {
    return this.hostsNeededBy(this.records.at(id)?.lineages ?? [this.presumed(id)])
  }

  /** The same, for all arcs of which this host is an acting holder. */
  allRestOn(): Host[] {
    const kept = [...this.charges].flatMap(({ arc, kept }) => (kept ? this.records.within(arc) : []))
    return [...new Set(kept.flatMap(({ arc }) => this.restsOn(arc.through)))]
  }

  /** Waits a little while this host keeps an arc whose loss it has yet to list, so that no report passes it over. */
  async lossesListed(): Promise<void> {
    const { clock, ring, placement } = this.parts
    const deadline = clock.now() + REPORT_WAIT_MS
    await this.load()
    const unlisted = ({ arc, value }: Piece<Custodians>): boolean =>
      this.lostAmong(value!.lineages).some((lineage) => this.book.list.get(lossIdOf(lineage)) === undefined) &&
      includes(placement.actingHolders(ring.successors(arc.through)), ring.self!)
    const hasRoom = (): boolean => this.book.list.open().length < MAX_OPEN_LOSSES
    const due = (): boolean => this.absence.lost(placement.quorum) !== undefined || this.records.all().some(unlisted)
    while (clock.now() < deadline && !ring.cutOff && hasRoom() && due())
      await this.roundEnded.wait(deadline - clock.now())
  }

  /**
   * This host has lost entries, and cannot say which. It takes a new life, so that records cease to count its old
   * store.
   */
  async noteWipe(): Promise<void> {
    await this.load()
    this.trustees.ownLife = newLife(this.parts.clock, true)
    this.charges.forEach(reopen)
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
    this.records.keepOnly([...this.charges].map(({ arc }) => arc))
    this.trustees.prune()
    this.charges.forEach(reopen)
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
    this.trustees.ownLife = intact ? life : newLife(clock, damaged || life !== 0)
    if (intact) this.saved = `${life}/${this.records.version}`
    // A founder, or a host whose earlier version kept no records, takes the holders to have what they should.
    if (life === 0 && settled) {
      for (const { arc, successors } of divide(this.parts, ring.self!).shares) {
        const whole = placement.holders(successors.filter(isEstablished)).map(({ host }) => unasked(host))
        this.records.merge({ arc, value: custodians(0, [tidied({ whole, partial: [], partialCopies: 0 })]) })
      }
    }
    this.absence.begin(this.records.lineagesIn(WHOLE_RING), ring.self!.host)
    await this.save()
    if (holdings.damage.lostEntries > 0) await holdings.engine.setMeta(LOSS_UNCOUNTED, new Uint8Array(0))
  }

  /** Shares the records of the arcs that need work, updates them, lists losses, catches up, and saves the result. */
  private async round(): Promise<void> {
    const { ring, clock } = this.parts
    const { wanted, records } = this
    this.busyUntil = Math.min(Math.max(this.busyUntil, clock.now()) + SECOND_MS, clock.now() + 2 * QUICK_MS)
    await this.load()
    const open = [...this.charges].filter((charge) => !isResting(charge, records))
    await this.share(open)
    await this.listMissedWrites()
    const informed = open.filter((charge) => this.mayChange(charge))
    for (const charge of informed) this.change(charge, (lineage) => lineage)
    const judged = new Map(informed.map((charge) => [charge, stateOf(charge, records)]))
    await this.listLosses(informed)
    await this.share(informed)
    const behind = informed.filter((charge) => this.sourcesOf(charge).length > 0)
    await this.catchUp(behind)
    await this.share(behind)
    await this.save()
    this.roundEnded.ring()

    const finished = open.filter(
      (charge) =>
        this.exchange.isShared(charge) &&
        (!charge.kept || ring.cutOff || (judged.has(charge) && this.sourcesOf(charge).length === 0)),
    )
    for (const charge of finished.filter((one) => mayRest(one, records)))
      charge.restingAt = charge.kept ? judged.get(charge) : stateOf(charge, records)
    if (finished.length === open.length) this.done = wanted
    else this.routine.wake((this.recheckMs = Math.min(2 * this.recheckMs, SLOWEST_RECHECK_MS)))
  }

  /**
   * Only an acting holder that has compared with the rest of the scope, and is not cut off, may change a record. A
   * returning host may not: it may know little of the scope yet, and its old record would show a loss that never
   * happened.
   */
  private mayChange(charge: Charge): boolean {
    const { cutOff, self } = this.parts.ring
    const knowsScope = !cutOff && self!.phase !== 'returning'
    return knowsScope && charge.kept && this.charges.has(charge) && this.exchange.isShared(charge)
  }

  private async share(charges: Charge[]): Promise<void> {
    const { version } = this.records
    const answered = await this.exchange.run(charges)
    if (this.records.version === version) return
    this.wake()
    if (answered) await this.exchange.run(charges)
  }

  private situationOf({ through }: Arc): Situation {
    const { ring, placement } = this.parts
    const successors = ring.successors(through)
    const actingHolders = placement.actingHolders(successors)
    const withRoom = actingHolders.filter(({ full }) => !full)
    const overflowHosts = [...placement.overflowHosts(successors).values()].filter((member) => member !== undefined)
    const trusteesOf = (members: Member[]): Trustee[] => members.map(({ host }) => this.trustees.of(host))
    return {
      fateOf: this.trustees.fateOf,
      // With no room anywhere, there are no writes for the full ones to miss.
      actingHolders: trusteesOf(withRoom.length + overflowHosts.length > 0 ? withRoom : actingHolders),
      overflowHosts: trusteesOf(overflowHosts),
      quorum: Math.min(placement.quorum, staying(successors).length),
    }
  }

  /** Brings an arc's record up to date, with `edit` applied to each lineage. If that changes it, it is a new epoch. */
  private change(charge: Charge, edit: (lineage: Lineage, situation: Situation) => Lineage): void {
    const situation = this.situationOf(charge.arc)
    const { actingHolders } = situation
    if (actingHolders.length > 0 && !actingHolders.some(({ host }) => host === this.parts.ring.self!.host)) return
    const pieces = this.records.within(charge.arc)
    const epoch = 1 + Math.max(...pieces.map(({ value }) => value?.epoch ?? 0))
    const next = pieces.map(({ arc, value }) => {
      const marked = (value?.lineages ?? [this.presumed(arc.through)]).map((lineage) => this.trustees.marked(lineage))
      const current = advanced(
        marked.filter((lineage) => !this.isGivenUp(lineage)),
        situation,
      )
      const edited = current.map((lineage) => edit(lineage, situation))
      return { arc, value: custodians(epoch, advanced(edited, situation)) }
    })
    if (next.every(({ value }, index) => value.text === pieces[index]!.value?.text)) return
    for (const piece of next) this.records.merge(piece)
    reopen(charge)
  }

  /** For each copy set in which this host could be whole and is not yet, the hosts that it has to catch up with. */
  private sourcesOf({ arc }: Charge): Trustee[][] {
    const [self, situation] = [this.trustees.of(this.parts.ring.self!.host), this.situationOf(arc)]
    return this.records
      .lineagesIn(arc)
      .map((lineage) => sourcesFor(self, lineage, situation))
      .filter((sources) => sources !== undefined)
  }

  /** Marks this host as whole in each of these arcs in which it has fetched everything. */
  private async catchUp(charges: Charge[]): Promise<void> {
    const self = this.trustees.of(this.parts.ring.self!.host)
    const errands = charges.flatMap((charge) =>
      this.sourcesOf(charge)
        .flat()
        .map((source) => ({ arc: charge.arc, source })),
    )
    const caughtUp = await catchUp(this.parts, this.exchange, errands, this.sync.finished)
    if (self.life !== this.trustees.ownLife) return
    for (const charge of charges.filter((one) => this.mayChange(one))) {
      this.change(charge, (lineage, situation) => {
        const has = (source: Trustee): boolean => caughtUp({ arc: charge.arc, source })
        const sources = sourcesFor(self, lineage, situation)
        return sources !== undefined && (sources.every(has) || lineage.whole.some(has))
          ? withWhole(lineage, self)
          : lineage
      })
    }
  }

  /** Lists the losses in these arcs, and closes those whose hosts are back with their data. */
  private async listLosses(charges: Charge[]): Promise<void> {
    const found = charges.flatMap((charge) =>
      this.records
        .within(charge.arc)
        .flatMap(({ arc, value }) =>
          this.lostAmong(value?.lineages ?? []).map((lineage) => this.entryFor(lineage, arc)),
        ),
    )
    const there = (trustee: Trustee): boolean =>
      trustee.writtenOff === 0 ? !isGone(this.trustees.fateOf(trustee)) : this.trustees.isBack(trustee)
    const over = this.book.list.open().filter(({ lineage }) => copiesOn(lineage!, there) > 0)
    await this.book.learn([...found, ...over.map((entry) => ({ ...entry, state: RECOVERED }))])
  }

  /**
   * Lists the writes missed while this host was off as lost. Any live host may yet show that none were, so all are
   * heard first.
   */
  private async listMissedWrites(): Promise<void> {
    const { ring, placement } = this.parts
    const missed = this.absence.lost(placement.quorum)
    if (missed === undefined || ring.cutOff || ![...this.charges].every((one) => this.exchange.isShared(one))) return
    this.absence.end()
    await this.book.learn([{ ...this.entryFor(missed.lineage, WHOLE_RING), id: missed.id, missed: true }])
  }

  private entryFor(lineage: Lineage, arc: Arc): LossEntry {
    const foundAtMs = Math.max(0, Math.floor(this.parts.clock.wallMs()))
    return {
      id: lossIdOf(lineage),
      state: OPEN,
      foundAtMs,
      lineage,
      arcs: [roughly(arc)],
      damaged: false,
      missed: false,
    }
  }

  private lostAmong(lineages: Lineage[]): Lineage[] {
    const { trustees } = this
    return lineages.filter((one) => copiesLeft(one, trustees.fateOf) === 0).map((one) => trustees.marked(one))
  }

  private isGivenUp(lineage: Lineage): boolean {
    return this.lostAmong([lineage]).some((lost) => this.book.list.get(lossIdOf(lost))?.state === ACKNOWLEDGED)
  }

  private hostsNeededBy(lineages: Lineage[]): Host[] {
    const { placement, leaseMs } = this.parts
    // In an open ring any stranger could write a record, and so stop every proof in its arcs.
    if (leaseMs !== undefined) return []
    const missed = [this.absence.lost(placement.quorum) ?? [], this.book.list.missed].flat()
    return [
      ...lineages.flatMap((lineage) => this.needed.forArc(lineage)),
      ...missed.flatMap(({ lineage }) => this.needed.forMissed(lineage!)),
    ]
  }

  /**
   * The copy set to assume for an id with no record, as when its whole scope has gone: the hosts that would be its
   * holders had none been written off.
   */
  private presumed(id: Id): Lineage {
    const { ring, placement } = this.parts
    const nearer = (a: Member, b: Member): number =>
      comesBefore(id, positionAfter(a, id), positionAfter(b, id)) ? -1 : 1
    const holders = placement.holders([...ring.successors(id), ...ring.writtenOff()].sort(nearer))
    return tidied({ whole: holders.map(({ host }) => unasked(host)), partial: [], partialCopies: 0 })
  }

  /** A failure is only reported: the records are still in memory, and the rest of the scope has them on disk. */
  private save(): Promise<void> {
    const { records, trustees, parts } = this
    return this.queue
      .run('save', async () => {
        const stamp = `${trustees.ownLife}/${records.version}`
        if (stamp === this.saved || this.stopped) return
        const bytes = ArcRecords.encode({ life: trustees.ownLife, arcs: records.all().map(toWire) })
        await parts.holdings.engine.setMeta(SAVED_RECORDS, bytes)
        this.saved = stamp
      })
      .catch(parts.onError)
  }
}
