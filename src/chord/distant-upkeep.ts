import { UnavailableError } from '../errors.ts'
import type { Member } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import type { Fingers } from './fingers.ts'
import { learnAround, type LookupParts } from './lookup.ts'
import type { News } from './news.ts'
import { isLive } from './sighting.ts'

/** The share of rounds in which a host looks up one of its own positions through a host that is not its neighbour. */
const SELF_CHECK_SHARE = 0.2

/**
 * One round of upkeep of what a node knows beyond its neighbours: the member cache, the fingers, and now and then a
 * check that the ring has not split. The cache and the fingers only make lookups faster, so a round may fail.
 */
export async function maintainDistantHosts(parts: LookupParts, news: News, fingers: Fingers): Promise<void> {
  const { view, clock } = parts
  await news.follow()
  if (view.self === undefined) return
  try {
    if (!news.hasAllMembers) await fingers.fix()
    if (clock.random() > SELF_CHECK_SHARE) return
    const { hosts } = view.neighbourhood
    const distantHosts = view.table
      .hosts()
      .filter((known) => isLive(known) && !hosts.has(known) && known.member !== view.self)
    for (const { member } of sample(clock, distantHosts, 1)) await checkOwnPlace(parts, member)
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error
  }
}

/**
 * Looks up one of this host's own positions, starting at `via`, and learns the hosts that the lookup finds there.
 *
 * Stabilization talks only to neighbours, so it cannot notice that the ring has split in two, or winds twice round the
 * id space. In both cases a lookup that starts far away can end at hosts that this one has not heard of. Once they are
 * in the table, stabilization joins the parts.
 */
export async function checkOwnPlace(parts: LookupParts, via: Member): Promise<void> {
  const [position] = sample(parts.clock, parts.view.self!.positions, 1)
  await learnAround(parts, position!.id, { via, unconfirmed: true })
}
