import { REPAIR_BUDGET_BYTES } from '../limits.ts'
import type { Ring } from '../chord/routing.ts'
import { fromHex } from '../ring/hash.ts'
import type { Member } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import { Turns } from '../time/turns.ts'
import { idOf, keyFromBytes } from './entry.ts'
import type { Holdings } from './holdings.ts'
import { FETCH, STATE, WHOLE } from './methods.ts'
import type { Item } from './pb/dhash.ts'
import { digestOfMembers, type Placement } from './placement.ts'

/** Small entries count as this much, which bounds how many are fetched at once. */
const LEAST_SHARE_BYTES = REPAIR_BUDGET_BYTES / 128

/** The one way in which repair moves data. The receiver pulls, so an entry comes once however many hosts have it. */
export class Fetcher {
  repairedBytes = 0
  private readonly budget = new Budget(REPAIR_BUDGET_BYTES)
  private readonly turns = new Turns()

  constructor(
    private readonly ring: Ring,
    private readonly placement: Placement,
    private readonly holdings: Holdings,
  ) {}

  /** Merges another host's entry into this one's, and says whether all of it is now flushed here. */
  async obtain(from: Member, item: Item, wanted: (successors: Member[]) => boolean): Promise<boolean> {
    const key = keyFromBytes(item.key)
    return this.turns.run(key, async () => {
      const here = await this.holdings.has(key, item.digest)
      if (here === 'same') return wanted(this.ring.successors(idOf(key)))
      return this.budget.run(Math.max(item.sizeBytes, LEAST_SHARE_BYTES), async () => {
        const successors = this.ring.successors(idOf(key))
        if (!wanted(successors)) return false
        const { state, body } = await this.ring.call(from, FETCH, {
          key: fromHex(key),
          part: here === 'none' ? WHOLE : STATE,
          scopeDigest: digestOfMembers(this.placement.scope(successors)),
        })
        if (state === undefined) return false
        this.repairedBytes += state.length + body.length
        return this.holdings.merge(key, here === 'none' ? { state, body } : { state })
      })
    })
  }
}

/** Waits for all the jobs, so that none outlives a failure, and then fails with the first that did. */
export async function finishAll<T>(jobs: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(jobs)
  return Promise.all(jobs)
}
