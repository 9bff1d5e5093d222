import { UnavailableError } from '../errors.ts'
import type { Member } from '../ring/member.ts'
import { sample } from '../time/clock.ts'
import type { Fingers } from './fingers.ts'
import { learnAround, type LookupParts } from './lookup.ts'
import type { News } from './news.ts'
import { isLive } from './sighting.ts'

/** In how many rounds a host checks its own place through a stranger. */
const SELF_CHECK_SHARE = 0.2

/** One round of upkeep of what lies beyond the neighbours. None of it is needed for a lookup to be right. */
export async function lookAfar(parts: LookupParts, news: News, fingers: Fingers): Promise<void> {
  const { view, clock } = parts
  await news.follow()
  if (view.self === undefined) return
  try {
    if (!news.whole) await fingers.fix()
    if (clock.random() > SELF_CHECK_SHARE) return
    const { hosts } = view.neighbourhood
    const strangers = view.table
      .hosts()
      .filter((known) => isLive(known) && !hosts.has(known) && known.member !== view.self)
    for (const { member } of sample(clock, strangers, 1)) await checkOwnPlace(parts, member)
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error
  }
}

/** Stabilization cannot see a second ring, or a ring that winds twice. A lookup that starts elsewhere can. */
export async function checkOwnPlace(parts: LookupParts, via: Member): Promise<void> {
  const [position] = sample(parts.clock, parts.view.self!.positions, 1)
  await learnAround(parts, position!.id, { via, unconfirmed: true })
}
