import { fromHex } from '../ring/hash.ts'
import { advance, ID_BITS, inArc, type Id } from '../ring/id.ts'
import type { Host } from '../ring/member.ts'
import { Lookup } from './lookup.ts'
import { FIND_SUCCESSOR } from './methods.ts'
import type { Parts } from './parts.ts'
import { isLive, live } from './sighting.ts'

/** How many working fingers are looked up again each round, in rotation. Missing and dead ones always are. */
const CHECKS_PER_ROUND = 1
/** With a spare, a dead finger costs a timeout but no extra hop. */
const HOSTS_PER_FINGER = 2
/** With server selection (see lookup.ts), a finger keeps more hosts, so that there is a choice of latencies. */
const CHOICES_PER_FINGER = 6
/** How many hosts a round calls only to measure their round trips, for server selection. */
const TIMINGS_PER_ROUND = 16

/**
 * The paper's finger table: for each of this host's positions, the hosts at doubling distances from it. It is kept up
 * only while the member cache lacks some of the ring.
 *
 * Lookups do not read this class. `fix` puts the fingers into the member table, where lookups find them like any other
 * host, and `hosts` says which rows must stay when the table is trimmed.
 */
export class Fingers {
  private readonly owners = new Map<Id, Host[]>()
  private turn = 0

  constructor(private readonly parts: Pick<Parts, 'clock' | 'peers' | 'view' | 'settings'>) {}

  hosts(): Iterable<Host> {
    return [...this.owners.values()].flat()
  }

  /** The paper's `fix_fingers`. */
  async fix(): Promise<void> {
    const { view, settings } = this.parts
    const targets = this.targets()
    for (const target of this.owners.keys()) if (!targets.includes(target)) this.owners.delete(target)
    this.turn = (this.turn + CHECKS_PER_ROUND) % Math.max(targets.length, 1)

    for (const [index, target] of targets.entries()) {
      const finger = view.table.get(this.owners.get(target)?.[0] ?? '')
      const sound = finger !== undefined && isLive(finger)
      if (sound && (index - this.turn + targets.length) % targets.length >= CHECKS_PER_ROUND) continue
      const { owner, successors } = await new Lookup(this.parts, target, { guess: sound }).run()
      const members = successors
        .slice(successors.indexOf(owner))
        .slice(0, settings.selection ? CHOICES_PER_FINGER : HOSTS_PER_FINGER)
      this.owners.set(
        target,
        members.map(({ host }) => host),
      )
      view.learn(members.map(live))
    }
    if (settings.selection) await this.measureRoundTrips()
  }

  private async measureRoundTrips(): Promise<void> {
    const { view, peers } = this.parts
    const untimed = [...new Set(this.hosts())]
      .flatMap((host) => view.table.get(host) ?? [])
      .filter((known) => isLive(known) && peers.roundTripMs(known.member, FIND_SUCCESSOR) === undefined)
    await Promise.allSettled(
      untimed
        .slice(0, TIMINGS_PER_ROUND)
        .map(({ member }) => peers.call(member, FIND_SUCCESSOR, { id: fromHex(member.positions[0]!.id) })),
    )
  }

  /**
   * The ids that need a finger. Ids within the successor list need none, and ids past this host's next position are
   * served by that position's fingers. Each position's ids come nearest first, so that after a restart of the whole
   * ring each finger can be found through those before it.
   */
  private targets(): Id[] {
    const { view } = this.parts
    const { positions } = view.self!
    return positions.flatMap(({ id }, index) => {
      const untilNext = { after: id, through: positions[(index + 1) % positions.length]!.id }
      const targets: Id[] = []
      let coveredInARow = 0
      // Going from far to near, stop once the targets are inside the successor list. A single covered target does not
      // show that, since it may be in the predecessor list of this host's next position. Two in a row do.
      for (let bit = ID_BITS - 1; bit >= 0 && coveredInARow < 2; bit--) {
        const target = advance(id, 1n << BigInt(bit))
        if (!inArc(target, untilNext)) continue
        coveredInARow = view.covers(target) ? coveredInARow + 1 : 0
        if (coveredInARow === 0) targets.unshift(target)
      }
      return targets
    })
  }
}
