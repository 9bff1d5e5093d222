// Proof that a block is absent does not cover a degraded write. Its root can spread while its blocks are still on one
// host, which may be away or far from their place. So before anything is called lost, every member is asked.
import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import { VERIFIED_STATE } from '../dhash/methods.ts'
import { describeNeeded } from '../dhash/client/rests-on.ts'
import { getFrom } from '../dhash/client/search.ts'
import { TooLargeError, UnavailableError } from '../errors.ts'
import type { RecordStore } from '../records/store.ts'
import { toHex } from '../ring/hash.ts'
import { LAST_ID } from '../ring/id.ts'
import type { Member } from '../ring/member.ts'
import { Budget } from '../time/budget.ts'
import type { Link } from './chunks.ts'
import { FETCHES_AT_ONCE } from './limits.ts'

/**
 * The error to give in place of a loss, if a host is away or has one of these chunks after all. With no chunks given, it
 * only asks who is away.
 */
export async function doubtAboutLoss({ dhash }: RecordStore, chunks: Link[]): Promise<UnavailableError | undefined> {
  const { parts } = dhash
  // An open ring always misses some host, and nobody could forget them all.
  if (parts.leaseMs !== undefined) return undefined
  const ids = chunks.length === 0 ? [LAST_ID] : chunks.map(({ id }) => toHex(id))
  const { ring } = parts
  const members = await ring.members().catch((error: unknown) => {
    // In a ring that is too large to list, the hosts around the first id have to do.
    if (error instanceof TooLargeError) return ring.successors(ids[0]!)
    throw error
  })
  // A host that the ring has written off may come back with its disk, until an operator says that it will not.
  const lost = ring.writtenOff().filter(({ host }) => ring.sighting(host)?.standing === 'lost')
  const away = [...ring.missing(), ...lost.map(({ host }) => host)]
  let found = false

  async function ask(member: Member): Promise<void> {
    for (const id of ids) {
      const { state } = await getFrom(parts, member, keyOf(id, BLOCK), VERIFIED_STATE, 0)
      if (state !== undefined) found = true
    }
  }
  const slots = new Budget(FETCHES_AT_ONCE)
  if (away.length === 0)
    await Promise.all(members.map((member) => slots.run(1, () => ask(member)).catch(() => away.push(member.host))))

  if (found) return new UnavailableError('Some of the data is still on its way to the hosts that keep it. Retry.')
  if (away.length > 0)
    return new UnavailableError(`No host in reach has some of the data. ${describeNeeded(ring, away)}`)
  return undefined
}
