import { BusyError, UnreachableError } from '../../net/rpc.ts'
import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import { MAX_SPANS } from '../methods.ts'
import type { HostParts } from '../parts.ts'
import { compare, pull } from '../reconcile.ts'

/**
 * The arcs in which this host has all that another has. Sync does the fetching. Only once it has finished (`mayFetch`)
 * is what still differs pulled here, as with steady writes two hosts may never be found to be quite alike.
 */
export async function caughtUpWith(parts: HostParts, other: Member, arcs: Arc[], mayFetch: boolean): Promise<Arc[]> {
  const spans = await Promise.all(
    arcs
      .slice(0, MAX_SPANS)
      .map(async (arc) => ({ arc, fingerprint: (await parts.holdings.summarize(arc)).fingerprint })),
  )
  const done: Arc[] = []
  try {
    for (const [index, { count = 0 }] of (await compare(parts, other, spans)).entries()) {
      const { arc } = spans[index]!
      if (count === 0 || (mayFetch && (await pull(parts, other, arc, count)))) done.push(arc)
    }
  } catch (error) {
    if (!(error instanceof UnreachableError || error instanceof BusyError)) parts.onError(error)
  }
  return done
}
