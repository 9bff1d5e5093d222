import QuickLRU from 'quick-lru'
import { MAX_HOSTS_AT_ADDRESS, MEMBER_CACHE_HOSTS } from '../limits.ts'
import { ANTICLOCKWISE, CLOCKWISE } from '../ring/circle.ts'
import { distance, type Id } from '../ring/id.ts'
import { positionAfter, positionBefore, type Host, type Member, type MemberRecords } from '../ring/member.ts'
import type { MemberRow, MemberTable } from './member-table.ts'
import { gapsOf, neighbourhoodOf, type Gap, type Neighbourhood } from './neighbourhood.ts'
import type * as pb from './pb/chord.ts'
import { isGone, isWrittenOff, openSightings, type Sighting } from './sighting.ts'

const REACH_SAMPLES = 6

export interface ViewListener {
  /** What this node believes of the host is in doubt, or it has just fallen silent. */
  onSuspect(known: MemberRow): void
  /** Another node has sent a sighting of this host itself. */
  onSightingOfSelf(sighting: Sighting): void
  /**
   * For an open ring: whether the host really is at the address that its positions follow from. It may dial to check.
   */
  vet?: ((member: Member) => boolean | Promise<boolean>) | undefined
  /** For a closed ring: whether the host is on the roster, as far as this node knows. */
  isOnRoster?: ((host: Host) => boolean) | undefined
}

/**
 * A node's picture of the ring: the member table, and the rules by which other nodes' reports may change it.
 *
 * A record is signed by its own host, so a newer one is believed. A standing is only the sender's opinion, and the
 * sender may be the one with the broken link. So a node probes a neighbour itself before it believes bad news of it.
 */
export class RingView {
  private gaps: { of: Member | undefined; list: Gap[] } = { of: undefined, list: [] }
  private readonly vetting = new Set<Promise<unknown>>()
  /** Sightings of hosts that are not on the roster. Their admission may be on its way. */
  private readonly waiting = new QuickLRU<Host, Sighting>({ maxSize: MEMBER_CACHE_HOSTS })
  private cached: { version: number; neighbourhood: Neighbourhood } | undefined

  constructor(
    readonly table: MemberTable,
    readonly memberRecords: MemberRecords,
    private readonly listener: ViewListener,
  ) {}

  get self(): Member | undefined {
    return this.table.get(this.memberRecords.host)?.member
  }

  get neighbourhood(): Neighbourhood {
    const { table } = this
    if (this.cached?.version !== table.version) {
      const neighbourhood = neighbourhoodOf(table, this.memberRecords.host, this.ownGaps())
      this.cached = { version: table.version, neighbourhood }
    }
    return this.cached.neighbourhood
  }

  /**
   * How long to let changes gather before acting on them. With more neighbours, changes come more often and each
   * reaction costs more, so the wait is longer.
   */
  get gatherMs(): number {
    return 20 + 4 * (this.cached?.neighbourhood.hosts.size ?? 0)
  }

  /** Roughly what fraction of the ring a successor list spans. A client has no list to measure, and gets 1. */
  get listReach(): number {
    const { self, table } = this
    if (self === undefined) return 1
    const reaches = this.ownGaps()
      .slice(0, REACH_SAMPLES)
      .map(({ id, direction }) => {
        const { member } = table.list(id, direction).at(-1)!
        return direction === CLOCKWISE
          ? distance(id, positionAfter(member, id))
          : distance(positionBefore(member, id), id)
      })
    return reaches.reduce((sum, reach) => sum + reach) / reaches.length
  }

  /** Whether this host is in one of the lists from an id, so that it knows every host between the two. */
  covers(id: Id): boolean {
    const { table } = this
    const own = table.get(this.memberRecords.host)
    return own !== undefined && (table.list(id, CLOCKWISE).includes(own) || table.list(id, ANTICLOCKWISE).includes(own))
  }

  open(encoded: pb.Sighting[]): Promise<Sighting[]> {
    return openSightings(this.memberRecords, encoded)
  }

  /**
   * Takes other nodes' sightings into the table. `vetted` skips the checks of address and roster, for hosts that passed.
   */
  learn(sightings: Sighting[], vetted = false): void {
    const disputed: Sighting[] = []
    for (const sighting of sightings) {
      const { member, standing } = sighting
      const known = this.table.get(member.host)
      if (member.host === this.memberRecords.host) this.listener.onSightingOfSelf(sighting)
      else if (known === undefined || member.number > known.member.number) {
        if (member.origin !== undefined && !this.admits(sighting, known, vetted)) continue
        if (!vetted && !isGone(sighting) && this.listener.isOnRoster?.(member.host) === false) {
          this.waiting.set(member.host, sighting)
          continue
        }
        // The newer record is taken, but not a claim that a host with a place here is gone. That claim goes to
        // `resolveDispute`, like any other disagreement about a standing.
        const isDisputed = known !== undefined && !isGone(known) && isWrittenOff(sighting)
        const row = this.table.set(member, isDisputed ? known.standing : standing)
        if (isDisputed) disputed.push(sighting)
        else if (standing === 'silent') this.listener.onSuspect(row)
      } else if (member.number === known.member.number && standing !== known.standing) disputed.push(sighting)
      else if (member.number < known.member.number && this.self === undefined && isWrittenOff(sighting)) {
        // A client passes no record on. If it alone saw the host's last one, no verdict on that will ever come.
        known.olderVerdict = sighting
        if (!isGone(known)) this.listener.onSuspect(known)
      }
    }
    if (disputed.length === 0) return
    const { neighbourhood } = this
    for (const sighting of disputed) this.resolveDispute(sighting, neighbourhood)
  }

  /** Call it when the roster has changed. It takes in the hosts that were waiting for that. */
  learnWaiting(): void {
    const sightings = [...this.waiting.values()]
    this.waiting.clear()
    this.learn(sightings)
  }

  /** Resolves once each host heard of so far has been admitted or turned down. */
  async vetted(): Promise<void> {
    await Promise.all(this.vetting)
  }

  /** What this node knows better than a peer who has these sightings. */
  corrections(sightings: Sighting[]): Sighting[] {
    return sightings.flatMap((theirs) => {
      const ours = this.table.get(theirs.member.host)
      if (ours === undefined) return []
      // A host that was written off has to hear of it, even if it has a newer record for some other reason.
      const verdict = isWrittenOff(ours) && ours.standing !== theirs.standing && theirs.standing !== 'forgotten'
      return verdict || ours.member.number > theirs.member.number
        ? [{ member: ours.member, standing: ours.standing }]
        : []
    })
  }

  writeOff(known: MemberRow, standing: 'lost' | 'forgotten', wasNeighbour: boolean): void {
    this.table.set(known.member, standing).missed = wasNeighbour && standing === 'lost'
  }

  /**
   * Whether an open ring's rules let this record into the table: an address has only so many hosts, and a host must
   * really be at its address. If that check needs a dial, this gives false now, and learns the host once it passes.
   */
  private admits(sighting: Sighting, known: MemberRow | undefined, vetted: boolean): boolean {
    const { member } = sighting
    if (known?.member.origin === member.origin && (!isGone(known!) || isGone(sighting))) return true
    const atAddress = this.table.hosts().filter((other) => other.member.origin === member.origin)
    if (isGone(sighting) || atAddress.length >= MAX_HOSTS_AT_ADDRESS) return false
    const verdict = vetted || (this.listener.vet?.(member) ?? true)
    if (typeof verdict === 'boolean') return verdict
    const learning = verdict
      .then((genuine) => genuine && this.learn([sighting], true))
      .finally(() => this.vetting.delete(learning))
    this.vetting.add(learning)
    return false
  }

  private ownGaps(): Gap[] {
    const { self } = this
    if (this.gaps.of !== self) this.gaps = { of: self, list: gapsOf(self?.positions ?? []) }
    return this.gaps.list
  }

  /**
   * Handles a sighting whose standing differs from this node's, for the same record.
   *
   * - They say live: probe the host.
   * - They say silent: probe it if it is a live neighbour.
   * - They say written off, and it is live here: probe it if it is a neighbour. A client also probes, having no
   *   neighbours to correct a mistake, and so does any node of an open ring, where the sender may lie. Other nodes
   *   accept the verdict.
   * - They say written off, and it is not live here either: accept the verdict. But a host that is cut off accepts
   *   `lost` for no neighbour, since that would shrink its neighbourhood until its own side looked like a majority.
   */
  private resolveDispute(theirs: Sighting, { hosts, cutOff }: Neighbourhood): void {
    const known = this.table.get(theirs.member.host)
    if (known === undefined || known.member.phase === 'left') return
    const neighbour = hosts.has(known)
    if (theirs.standing === 'live') this.listener.onSuspect(known)
    else if (theirs.standing === 'silent' || known.standing === 'forgotten') {
      if (neighbour && known.standing === 'live') this.listener.onSuspect(known)
    } else if (
      known.standing === 'live' &&
      (neighbour || this.self === undefined || known.member.origin !== undefined)
    ) {
      known.reportedGone = !neighbour
      this.listener.onSuspect(known)
    } else if (!neighbour || !cutOff || theirs.standing === 'forgotten')
      this.writeOff(known, theirs.standing, neighbour)
  }
}
