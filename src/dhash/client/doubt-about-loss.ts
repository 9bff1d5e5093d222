// The last check before data is reported as lost. A proof of absence does not cover degraded writes: a root can spread
// while its blocks are still on one host, which may be down or far from their scope. So every member is asked.
import { TooLargeError, UnavailableError } from '../../errors.ts'
import type { Member } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { Budget } from '../../time/budget.ts'
import { idOf } from '../entry.ts'
import { VERIFIED_STATE } from '../methods.ts'
import type { Parts } from '../parts.ts'
import { describeNeeded } from './must-hear.ts'
import { getFrom } from './search.ts'

const HOSTS_AT_ONCE = 64

/** The error to give in place of a loss, if a host is away or has one of these entries after all. */
export async function doubtAboutLoss(parts: Parts, keys: Key[]): Promise<UnavailableError | undefined> {
  // An open ring always has some host missing, and no operator could forget them all, so the doubt would never end.
  if (parts.leaseMs !== undefined) return undefined
  const { ring } = parts
  const members = await ring.members().catch((error: unknown) => {
    // In a ring that is too large to list, the hosts around the first id have to do.
    if (error instanceof TooLargeError) return ring.successors(idOf(keys[0]!))
    throw error
  })
  // A host that the ring has written off may come back with its disk, until an operator says that it will not.
  const away = ring.awaited()
  let found = false

  async function ask(member: Member): Promise<void> {
    for (const key of keys) {
      const { state } = await getFrom(parts, member, key, VERIFIED_STATE, 0)
      if (state !== undefined) found = true
    }
  }
  const slots = new Budget(HOSTS_AT_ONCE)
  if (away.length === 0)
    await Promise.all(members.map((member) => slots.run(1, () => ask(member)).catch(() => away.push(member.host))))

  if (found) return new UnavailableError('Some of the data is still on its way to the hosts that keep it. Retry.')
  if (away.length > 0)
    return new UnavailableError(`No host in reach has some of the data. ${describeNeeded(ring, away)}`)
  return undefined
}
