// Uses the ring to find a register's group, and to choose the seats of its next one. All of this is only a hint: a
// wrong answer costs time, and cannot change what a group agrees on.

import type { Parts } from '../dhash/parts.ts'
import { staying } from '../dhash/placement.ts'
import { UnavailableError } from '../errors.ts'
import type { Id } from '../ring/id.ts'
import type { Host, Member } from '../ring/member.ts'
import { majorityOf, newestGroup, type Group, type Seat } from './group.ts'
import { unlessLate } from './in-time.ts'
import { GROUP_SEATS, HINT_WAIT_MS } from './limits.ts'
import { LOOK } from './methods.ts'
import type { LookReply } from './pb/registers.ts'

/** The names of hosts' stores, so that each host is asked once for many registers. */
export type StoreNames = Map<Host, Promise<string | undefined>>

export class Finder {
  constructor(private readonly parts: Pick<Parts, 'peers' | 'ring' | 'clock' | 'placement'>) {}

  /** The newest group that the hosts after an id know of. `further` asks all those that a lookup names. */
  async newestGroup(id: Id, reach: 'scope' | 'further'): Promise<Group | undefined> {
    const { ring, placement } = this.parts
    const successors = await ring.locate(id)
    const hosts = placement.live(reach === 'scope' ? placement.scope(successors) : successors)
    return newestGroup(await Promise.all(hosts.map(async (member) => (await this.look(member, id))?.group)))
  }

  /**
   * The seats that a register should have: an odd number of its holders and the hosts after them. A host that is briefly
   * silent keeps a seat that it has, and gets none that it lacks. It fails unless a majority of them has just answered.
   */
  async seatsFor(
    id: Id,
    { seats, isDirectory }: Pick<Group, 'seats' | 'isDirectory'>,
    names: StoreNames = new Map(),
  ): Promise<Seat[]> {
    const { ring, placement } = this.parts
    const successors = await ring.locate(id)
    const wanted = Math.max(isDirectory ? GROUP_SEATS.directory : GROUP_SEATS.table, placement.replicas) | 1
    const isLastResort = (member: Member): boolean => member.full === true || ring.health(member) === 'overdue'
    const inOrder = [...new Set([...placement.holders(successors), ...staying(successors)])].sort(
      (a, b) => Number(isLastResort(a)) - Number(isLastResort(b)),
    )

    const found: { seat: Seat; answers: boolean }[] = []
    while (found.length < wanted && inOrder.length > 0) {
      const asked = inOrder.splice(0, wanted - found.length).map(async (member) => {
        const store = await this.storeOf(member, names)
        const seat = store === undefined ? seats.find(({ host }) => host === member.host) : { host: member.host, store }
        return seat === undefined ? [] : [{ seat, answers: store !== undefined }]
      })
      found.push(...(await Promise.all(asked)).flat())
    }
    // A ring of three that has written one host off would be left with groups of one, which could not use its return.
    const awaited = seats.find(({ host }) => ring.sighting(host)?.standing === 'lost')
    if (found.length === 2 && awaited !== undefined) found.push({ seat: awaited, answers: false })
    // An even number would survive no more failures than one fewer, and has one more host that can fail.
    if (found.length % 2 === 0)
      found.splice(
        found.findLastIndex(({ answers }) => !answers),
        1,
      )
    const chosen = found.map(({ seat }) => seat)
    if (found.filter(({ answers }) => answers).length >= majorityOf(chosen)) return chosen
    throw new UnavailableError('Too few hosts answer to take part in transactions. Retry when they are back.')
  }

  storeOf(member: Member, names: StoreNames): Promise<string | undefined> {
    if (!names.has(member.host)) {
      const asking = this.parts.ring.health(member) === 'live' ? this.look(member, undefined) : undefined
      names.set(
        member.host,
        Promise.resolve(asking).then((reply) => reply?.store),
      )
    }
    return names.get(member.host)!
  }

  private look(member: Member, id: Id | undefined): Promise<LookReply | undefined> {
    const { peers, clock } = this.parts
    const waitMs = Math.max(HINT_WAIT_MS, peers.hedgeDelayMs(member, LOOK))
    return unlessLate(clock, waitMs, peers.call(member, LOOK, { id })).catch(() => undefined)
  }
}
