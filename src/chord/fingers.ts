import { advance, ID_BITS, inArc, type Id } from '../ring/id.ts'
import type { Host } from '../ring/member.ts'
import { Lookup } from './lookup.ts'
import type { Parts } from './parts.ts'
import { isLive, live } from './sighting.ts'

/** Besides those that are missing or dead, this many are checked each round. */
const CHECKS_PER_ROUND = 1
/** With a spare, a dead finger costs a timeout but no extra hop. */
const HOSTS_PER_FINGER = 2

/** For each position, the hosts at doubling distances from it. They halve what is left of a lookup at each hop. */
export class Fingers {
  private readonly owners = new Map<Id, Host[]>()
  private turn = 0

  constructor(private readonly parts: Pick<Parts, 'clock' | 'peers' | 'view'>) {}

  hosts(): Iterable<Host> {
    return [...this.owners.values()].flat()
  }

  async fix(): Promise<void> {
    const { view } = this.parts
    const targets = this.targets()
    for (const target of this.owners.keys()) if (!targets.includes(target)) this.owners.delete(target)
    this.turn = (this.turn + CHECKS_PER_ROUND) % Math.max(targets.length, 1)

    for (const [index, target] of targets.entries()) {
      const finger = view.table.get(this.owners.get(target)?.[0] ?? '')
      const sound = finger !== undefined && isLive(finger)
      if (sound && (index - this.turn + targets.length) % targets.length >= CHECKS_PER_ROUND) continue
      const { owner, successors } = await new Lookup(this.parts, target, { guess: sound }).run()
      const members = successors.slice(successors.indexOf(owner)).slice(0, HOSTS_PER_FINGER)
      this.owners.set(
        target,
        members.map(({ host }) => host),
      )
      view.learn(members.map(live))
    }
  }

  /**
   * Nearest first, so that after a restart of the whole ring each can be found through those before it. Any nearer than
   * the successor list reaches, or further than this host's next position, would never be used.
   */
  private targets(): Id[] {
    const { view } = this.parts
    const { positions } = view.notary
    return positions.flatMap(({ id }, index) => {
      const untilNext = { after: id, through: positions[(index + 1) % positions.length]!.id }
      const targets: Id[] = []
      let coveredInARow = 0
      // One covered target may only be near the next position. Two in a row are inside the successor list.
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
