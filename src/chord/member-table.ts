import { listLength, MAX_GONE_HOSTS, MAX_LIST_HOSTS, ZONE_REACH } from '../limits.ts'
import { ANTICLOCKWISE, Circle, CLOCKWISE, type Direction } from '../ring/circle.ts'
import type { Id } from '../ring/id.ts'
import { isEstablished, sameZone, type Host, type Member, type Position } from '../ring/member.ts'
import { PROTOCOL } from '../ring/versions.ts'
import { digestOf, isGone, type Sighting, type Standing } from './sighting.ts'

/** A row of the table. Only the table changes `member` and `standing`. */
export interface MemberRow extends Sighting {
  member: Member
  standing: Standing
  /** The table's `newsCursor` when this row last changed in a way that is worth passing on. */
  newsAt: number
  /** How many times it has become live again after being silent or written off. */
  returnCount: number
  /** Silent for the whole repair delay. */
  overdue: boolean
  /** It was a neighbour when it was lost, so this node keeps looking for it. */
  missed: boolean
  /** This node has seen it established. If it is `joining` now, it is no newcomer: it may be moving a position, say. */
  wasEstablished: boolean
  /** When it last answered a call from this node, by the monotonic clock. */
  heardAt: number
  /** Another host has written it off. This node will do the same if its own next probe fails. */
  reportedGone?: boolean
  /** On a client: the ring has written off an earlier record of the host than this one. */
  olderVerdict?: Sighting | undefined
  /** When it was last called, it spoke another version of the wire protocol. */
  foreign?: boolean
}

/** It speaks another version of the wire protocol, or did when it signed its newest record. */
export function isForeign({ member, foreign = false }: Pick<MemberRow, 'member' | 'foreign'>): boolean {
  return foreign || (member.protocol ?? PROTOCOL) !== PROTOCOL
}

/**
 * Every member that a node knows, in ring order. It takes the place of the paper's successor list, predecessor and
 * finger table: each of those is read from it.
 *
 * In the paper, stabilization overwrites the successor pointer, and adopting a dead node can split the ring. Here a
 * closer host is added and the earlier successor stays in the table, so a wrong or dead host does no such harm.
 */
export class MemberTable {
  /** Counts every change. */
  version = 0
  /** Counts the changes that are worth passing on: new records, and hosts that are gone. */
  newsCursor = 0
  /** A host was dropped for lack of room, so the table is not the whole ring. */
  overflowed = false
  /**
   * Some member has had another protocol version, or positions that this version cannot work out. While this is false,
   * the search for such members is skipped.
   */
  hasOtherVersions = false
  private readonly placed = new Map<Host, MemberRow>()
  private readonly gone = new Map<Host, MemberRow>()
  private readonly positions = new Map<Host, readonly Position[]>()
  private readonly circle = new Circle()
  /** The lists that have been read since the last change, by their first position. */
  private readonly lists = {
    [CLOCKWISE]: new Map<Position, MemberRow[]>(),
    [ANTICLOCKWISE]: new Map<Position, MemberRow[]>(),
  }

  constructor(
    /** How many live, established hosts a successor list spans. */
    private readonly listLength: number,
    private readonly onChange: () => void,
  ) {}

  get size(): number {
    return this.placed.size
  }

  get(host: Host): MemberRow | undefined {
    return this.placed.get(host) ?? this.gone.get(host)
  }

  /** The hosts that have a place on the ring, live or silent. */
  hosts(): MemberRow[] {
    return [...this.placed.values()]
  }

  goneHosts(): MemberRow[] {
    return [...this.gone.values()]
  }

  set(member: Member, standing: Standing): MemberRow {
    const before = this.get(member.host)
    const known: MemberRow = before ?? {
      member,
      standing,
      newsAt: 0,
      returnCount: 0,
      overdue: false,
      missed: false,
      wasEstablished: false,
      heardAt: -Infinity,
    }
    if (before?.member !== member || isGone({ member, standing })) known.newsAt = ++this.newsCursor
    if (standing === 'live' && known.standing !== 'live') known.returnCount++
    known.overdue &&= standing === 'silent'
    known.missed &&= standing === 'lost'
    known.wasEstablished = member.phase !== 'left' && (known.wasEstablished || isEstablished(member))
    this.hasOtherVersions ||= isForeign({ member }) || member.unplaceable === true
    if (known.member !== member) known.olderVerdict = undefined
    known.member = member
    known.standing = standing
    if (isGone(known)) this.moveToGone(known)
    else this.place(known)
    this.touch()
    return known
  }

  setForeign(known: MemberRow, foreign: boolean): void {
    if ((known.foreign ?? false) === foreign) return
    known.foreign = foreign
    this.hasOtherVersions = true
    this.touch()
  }

  /** Call it after changing a row directly, so that cached lists are dropped and the listener runs. */
  touch(): void {
    this.version++
    for (const lists of [this.lists[CLOCKWISE], this.lists[ANTICLOCKWISE]]) if (lists.size > 0) lists.clear()
    this.onChange()
  }

  /** Drops hosts that are not in `needed`, oldest first, until at most `spare` of those are left. */
  trim(needed: ReadonlySet<Host>, spare: number): void {
    for (const host of this.placed.keys()) {
      if (this.placed.size <= needed.size + spare) return
      if (needed.has(host)) continue
      this.unplace(host)
      this.overflowed = true
      this.touch()
    }
  }

  walk(id: Id, direction: Direction, visit: (position: Position) => boolean): void {
    this.circle.walk(id, direction, visit)
  }

  /**
   * The successor or predecessor list of an id: distinct hosts, nearest first.
   *
   * The list runs until it has `listLength` hosts that are live and established. Silent, joining and leaving hosts are
   * included but not counted, as they may be unable to serve a copy. While all the counted hosts are in one zone, the
   * list runs on, up to `ZONE_REACH` of them, so that a copy can be placed in another zone. A host that states more
   * copies than the ring was founded with makes each list that it is in long enough for those.
   */
  list(id: Id, direction: Direction): readonly MemberRow[] {
    const list: MemberRow[] = []
    let kept: readonly MemberRow[] | undefined
    let counted = 0
    let length = this.listLength
    let first: Member | undefined
    let spansZones = false
    const lists = this.lists[direction]
    const limit = Math.min(this.placed.size, MAX_LIST_HOSTS)
    this.circle.walk(id, direction, (position) => {
      if (list.length === 0) {
        kept = lists.get(position)
        if (kept !== undefined) return false
        lists.set(position, list)
      }
      const known = this.placed.get(position.host)!
      if (list.includes(known)) return true
      list.push(known)
      if (known.member.replicas !== undefined) length = Math.max(length, listLength(Math.max(...known.member.replicas)))
      if (known.standing === 'live' && isEstablished(known.member)) {
        counted++
        spansZones ||= (first ??= known.member).zone === undefined || !sameZone(first, known.member)
      }
      return counted < (spansZones ? length : Math.max(length, ZONE_REACH)) && list.length < limit
    })
    return kept ?? list
  }

  /** Both lists from an id. Two hosts next to that id should agree on them. */
  around(id: Id): readonly MemberRow[] {
    const successors = this.list(id, CLOCKWISE)
    return successors.concat(this.list(id, ANTICLOCKWISE).filter((known) => !successors.includes(known)))
  }

  digestAround(id: Id): number {
    return (digestOf(this.list(id, CLOCKWISE)) + digestOf(this.list(id, ANTICLOCKWISE))) >>> 0
  }

  private place(known: MemberRow): void {
    const { host, positions } = known.member
    this.gone.delete(host)
    const before = this.positions.get(host)
    if (before?.length === positions.length && before.every(({ id }, index) => id === positions[index]!.id)) return
    this.unplace(host)
    this.placed.set(host, known)
    this.positions.set(host, positions)
    this.circle.add(positions)
  }

  private unplace(host: Host): void {
    const positions = this.positions.get(host)
    if (positions !== undefined) this.circle.remove(positions)
    this.positions.delete(host)
    this.placed.delete(host)
  }

  private moveToGone(known: MemberRow): void {
    this.unplace(known.member.host)
    this.gone.set(known.member.host, known)
    if (this.gone.size > MAX_GONE_HOSTS) this.gone.delete(this.gone.keys().next().value!)
  }
}
