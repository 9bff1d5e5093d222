// Looks after the registers in whose groups this host has a seat. It moves each group to the hosts that now hold the
// register's id, and finishes what a coordinator that died has left undone.

import { isGone } from '../chord/sighting.ts'
import type { Parts } from '../dhash/parts.ts'
import { UnavailableError } from '../errors.ts'
import { UnreachableError } from '../net/rpc.ts'
import type { Id } from '../ring/id.ts'
import { tagOf } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import { Routine } from '../time/routine.ts'
import type { Coordinator } from './coordinator.ts'
import type { Directory } from './directory.ts'
import type { Finder, StoreNames } from './finder.ts'
import { hasSeat, majorityOf, ROOT_DIRECTORY, sameSeats, type Group, type Seat } from './group.ts'
import { MOVES, FOLLOW_UP_MS, REGISTERS_AT_ONCE, SEAT_WAIT_MS, UPKEEP_MS } from './limits.ts'
import { Listing, TableValue } from './pb/registers.ts'
import type { Proposer } from './proposer.ts'
import type { Publisher } from './publisher.ts'
import type { Voter } from './voter.ts'
import type { Copy } from './voting.ts'

const GATHER_MS = 100

export interface UpkeepParts extends Pick<Parts, 'ring' | 'clock' | 'onError' | 'stopping'> {
  voter: Voter
  finder: Finder
  proposer: Proposer
  directory: Directory
  publisher: Publisher
  coordinator: Coordinator
}

/** What this host keeps in memory of a group that it sits in. */
interface Seated extends Pick<Group, 'seats' | 'isDirectory'> {
  /** Since when it has wanted other seats. */
  misplacedAt?: number | undefined
  /** When this host has lately moved the register. */
  movedAt: number[]
  /** So many of its seats are gone for good that only an admin can move it. */
  isLost?: boolean
  /** This host has voted to end the group. If the proposer has failed, that could otherwise take effect years later. */
  isEnding?: boolean
  /** Stands for the last value that this host has voted for. */
  valueTag?: number | undefined
  /** Of a directory: the listed registers whose seats have all heard of their first group from this host. */
  told?: Set<Id>
}

export class Upkeep {
  /** Its last look found nothing to do that could be done, and nothing has changed since. */
  settled = false
  private readonly seated = new Map<Id, Seated>()
  /** For each register, when this host last voted for a new value, if it has yet to follow that up. */
  private readonly votedAt = new Map<Id, number>()
  /** The groups that the next look has to cover. After a change of the ring, and now and then, it covers all. */
  private readonly due = new Set<Id>()
  private allDueAt = -Infinity
  private readonly routines: Record<'groups' | 'votes', Routine>
  private loaded = false
  private knowsRoot = false
  private changes = 0

  constructor(private readonly parts: UpkeepParts) {
    this.routines = {
      groups: new Routine(parts, { everyMs: UPKEEP_MS, gatherMs: GATHER_MS, run: () => this.placeGroups() }),
      votes: new Routine(parts, { everyMs: Infinity, gatherMs: FOLLOW_UP_MS, run: () => this.followUpVotes() }),
    }
    parts.voter.onSaved = (copy, self) => this.note(copy, self)
    parts.ring.onChange(() => this.wake())
  }

  /** The seats that a host has to hand over before it leaves. */
  get seatsToHandOver(): number {
    return this.loaded ? [...this.seated.values()].filter(({ isLost }) => isLost !== true).length : 1
  }

  start(): void {
    this.routines.groups.start()
    this.routines.votes.start(FOLLOW_UP_MS)
  }

  stop(): void {
    for (const routine of Object.values(this.routines)) routine.stop()
  }

  private wake(id?: Id): void {
    if (id === undefined) this.allDueAt = -Infinity
    else this.due.add(id)
    this.changes++
    this.settled = false
    this.routines.groups.wake()
  }

  private note({ id, group: { seats, isDirectory }, vote }: Copy, self: Seat): void {
    this.knowsRoot ||= id === ROOT_DIRECTORY && seats.length > 0
    if (!hasSeat(seats, self)) {
      this.seated.delete(id)
      this.votedAt.delete(id)
      return
    }
    const before = this.seated.get(id)
    if (before === undefined || !sameSeats(before.seats, seats)) {
      this.seated.set(id, { seats, isDirectory, movedAt: before?.movedAt ?? [], valueTag: before?.valueTag })
      this.wake(id)
    }
    const seated = this.seated.get(id)!
    seated.isEnding = (vote?.next.length ?? 0) > 0
    if (seated.isEnding) this.wake(id)
    if (vote === undefined || seated.valueTag === tagOf(vote.value)) return
    seated.valueTag = tagOf(vote.value)
    this.votedAt.set(id, this.parts.clock.now())
    this.routines.votes.wake()
  }

  /** Reads which seats this host has. If that fails, the next look tries again. */
  async load(): Promise<void> {
    const { voter } = this.parts
    for (let after = ''; !this.loaded;) {
      const { copies, store } = await voter.page(after)
      const self = { ...(await voter.seat()), store }
      for (const copy of copies as Copy[]) if (!this.seated.has(copy.id)) this.note(copy, self)
      this.loaded = copies.length === 0
      after = copies.at(-1)?.id ?? ''
    }
  }

  private async placeGroups(): Promise<'again' | void> {
    await this.load()
    const { changes } = this
    const names: StoreNames = new Map()
    const budget = new Budget(REGISTERS_AT_ONCE)
    const jobs = this.takeDue().map(async ([id, seated]) => {
      const outcome = await budget.run(1, () => this.place(id, seated, names)).catch((error) => this.failed(error))
      if (outcome !== undefined) this.due.add(id)
      return outcome
    })
    const outcomes = await Promise.all([this.learnRoot().catch((error) => this.failed(error)), ...jobs])
    this.settled = changes === this.changes && !outcomes.includes('waits')
    if (outcomes.some((outcome) => outcome !== undefined)) return 'again'
  }

  private takeDue(): [Id, Seated][] {
    const now = this.parts.clock.now()
    const ids = [...(now >= this.allDueAt ? this.seated.keys() : this.due)]
    // The routine's period varies, and its next regular look must not come too early to cover all.
    if (now >= this.allDueAt) this.allDueAt = now + UPKEEP_MS / 2
    this.due.clear()
    return ids.filter((id) => this.seated.has(id)).map((id) => [id, this.seated.get(id)!])
  }

  /** Every member notes that the root directory has been started, so that any one of them can prevent a second start. */
  private async learnRoot(): Promise<void> {
    const { ring, finder, proposer, directory } = this.parts
    if (this.knowsRoot) return
    const group = await finder.newestGroup(ROOT_DIRECTORY, 'scope')
    if (group !== undefined && group.seats.length > 0) await proposer.tell(ROOT_DIRECTORY, group, [ring.self!.host])
    else if (ring.awaited().length === 0) await directory.start()
    if (!this.knowsRoot) throw new UnavailableError('The root directory has not been started.')
  }

  private async place(id: Id, seated: Seated, names: StoreNames): Promise<'waits' | void> {
    const { ring, clock, finder, proposer, voter, stopping } = this.parts
    if (stopping.aborted) return
    seated.isLost = await this.isLost(seated, names)
    // A host that is cut off has a poor idea of where a group belongs, and is woken when that ends.
    if (ring.cutOff || seated.isLost) return
    const next = await finder.seatsFor(id, seated, names)
    if (sameSeats(next, seated.seats) && seated.isEnding !== true) return void (seated.misplacedAt = undefined)

    const waitedMs = clock.now() - (seated.misplacedAt ??= clock.now())
    seated.movedAt = seated.movedAt.filter((at) => clock.now() - at < MOVES.withinMs)
    if (waitedMs < SEAT_WAIT_MS * (Number(seated.isEnding === true) + (await this.seatsAhead(seated, names))))
      return 'waits'
    if (seated.movedAt.length >= MOVES.most) throw new UnavailableError('The group has been moved too often.')
    await proposer.change(
      id,
      (_value, { seats }) => (sameSeats(seats, seated.seats) && !sameSeats(seats, next) ? { next } : undefined),
      copyIsLost,
    )
    seated.movedAt.push(clock.now())
    // If this host's store has been lost meanwhile, it will hear no more of this register.
    if (!hasSeat(seated.seats, await voter.seat())) this.seated.delete(id)
  }

  /** How many other seats should get the chance to move a group first. A host that is leaving waits for none. */
  private async seatsAhead({ seats }: Seated, names: StoreNames): Promise<number> {
    const { host, phase } = this.parts.ring.self!
    const ahead =
      phase === 'leaving'
        ? []
        : seats.slice(
            0,
            seats.findIndex((seat) => seat.host === host),
          )
    const stores = await Promise.all(ahead.map((seat) => this.storeAt(seat, names)))
    return ahead.filter(({ store }, index) => store === stores[index]).length
  }

  private async isLost({ seats }: Seated, names: StoreNames): Promise<boolean> {
    const left = seats.map(async (seat) => {
      const sighting = this.parts.ring.sighting(seat.host)
      if (sighting === undefined || (isGone(sighting) && sighting.standing !== 'lost')) return false
      return ((await this.storeAt(seat, names)) ?? seat.store) === seat.store
    })
    return (await Promise.all(left)).filter(Boolean).length < majorityOf(seats)
  }

  private async storeAt({ host }: Seat, names: StoreNames): Promise<string | undefined> {
    const sighting = this.parts.ring.sighting(host)
    return sighting === undefined || isGone(sighting) ? undefined : this.parts.finder.storeOf(sighting.member, names)
  }

  private async followUpVotes(): Promise<'again' | void> {
    const { clock, stopping } = this.parts
    let again = false
    for (const [id, votedAt] of this.votedAt) {
      if (stopping.aborted) return
      if (clock.now() - votedAt < FOLLOW_UP_MS) continue
      try {
        await (this.seated.get(id)?.isDirectory === true ? this.tellListed(id) : this.publishIfMissing(id))
      } catch (error) {
        this.failed(error)
        again ||= error instanceof UnavailableError
        if (error instanceof UnavailableError) continue
      }
      if (this.votedAt.get(id) === votedAt) this.votedAt.delete(id)
    }
    if (again) return 'again'
    if (this.votedAt.size > 0) this.routines.votes.wake()
  }

  private async publishIfMissing(id: Id): Promise<void> {
    const { voter, publisher, coordinator } = this.parts
    const vote = (await voter.copyOf(id))?.vote
    if (vote !== undefined && (await publisher.isMissing(id, TableValue.decode(vote.value))))
      await coordinator.settle(id)
  }

  /** If a coordinator died just after listing a first group, its seats have not heard of it, and so would never move it. */
  private async tellListed(id: Id): Promise<void> {
    const { proposer } = this.parts
    const { tables, directories } = Listing.decode(await proposer.change(id, () => undefined, copyIsLost))
    const seated = this.seated.get(id)
    if (seated === undefined) return
    const told = (seated.told ??= new Set())
    for (const { id: listed, group } of [...tables, ...directories].filter((entry) => !told.has(entry.id))) {
      const hosts = group!.seats.map(({ host }) => host)
      void proposer.tell(listed, group!, hosts).then((count) => count === hosts.length && told.add(listed))
    }
  }

  /** Hosts that are away are no news. Whoever runs a transaction meanwhile is told. */
  private failed(error: unknown): 'failed' {
    if (!(error instanceof UnavailableError || error instanceof UnreachableError)) this.parts.onError(error)
    return 'failed'
  }
}

async function copyIsLost(): Promise<never> {
  throw new UnavailableError('This host has lost its copy of the register, and no host nearby has one.')
}
