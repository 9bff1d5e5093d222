import { BusyError, UnreachableError } from '../../net/rpc.ts'
import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import { MAX_SPANS } from '../methods.ts'
import type { HostParts } from '../host/parts.ts'
import type { Trustee } from '../pb/custody.ts'
import { compare, pull } from '../repair/reconcile.ts'
import type { Exchange } from './exchange.ts'
import { nameOf } from './lineage.ts'

export interface Errand {
  arc: Arc
  source: Trustee
}

/** Sees whether this host has all that each source has in its arc, and gives a test for those of which that is so. */
export async function catchUp(
  parts: HostParts,
  exchange: Exchange,
  errands: Errand[],
  mayFetch: boolean,
): Promise<(errand: Errand) => boolean> {
  const done = new Set<string>()
  const keyOf = ({ arc, source }: Errand): string => `${nameOf(source)}/${arc.through}`
  await Promise.all(
    [...Map.groupBy(errands, ({ source }) => nameOf(source)).values()].map(async (batch) => {
      const { source } = batch[0]!
      const { member } = parts.ring.sighting(source.host)!
      const arcs = await caughtUpWith(parts, member, [...new Set(batch.map(({ arc }) => arc))], mayFetch)
      // A host that was wiped just before would have had nothing to fetch. This shows whether it was.
      if (await exchange.compare(member, arcs)) for (const arc of arcs) done.add(keyOf({ arc, source }))
    }),
  )
  return (errand) => done.has(keyOf(errand))
}

/**
 * The arcs in which this host has all that another has. Sync does the fetching. Only once it has finished (`mayFetch`)
 * is what still differs pulled here, as with steady writes two hosts may never be found to be quite alike.
 */
async function caughtUpWith(parts: HostParts, other: Member, arcs: Arc[], mayFetch: boolean): Promise<Arc[]> {
  const spans = await Promise.all(
    arcs
      .slice(0, MAX_SPANS)
      .map(async (arc) => ({ arc, fingerprint: (await parts.holdings.summarize(arc)).fingerprint })),
  )
  const done: Arc[] = []
  try {
    for (const [index, { count = 0 }] of (await compare(parts, other, spans)).entries()) {
      const { arc } = spans[index]!
      if (count === 0 || (mayFetch && (await pull(parts, other, arc, count)).complete)) done.push(arc)
    }
  } catch (error) {
    if (!(error instanceof UnreachableError || error instanceof BusyError)) parts.onError(error)
  }
  return done
}
