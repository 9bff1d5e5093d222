import { BusyError, UnreachableError } from '../../net/rpc.ts'
import type { Arc } from '../../ring/id.ts'
import type { Member } from '../../ring/member.ts'
import type { HostParts } from '../host/parts.ts'
import { MAX_SPANS } from '../methods.ts'
import type { CountedHost } from '../pb/custody.ts'
import { compare, pull } from '../repair/reconcile.ts'
import { nameOf } from './copy-set.ts'
import type { RecordExchange } from './record-exchange.ts'

/** An arc in which this host has to have all that `source` has, before the record may count it as whole. */
export interface CatchUpJob {
  arc: Arc
  source: CountedHost
}

/** Does the jobs as far as it can, and returns a function that says whether a given job is done. */
export async function catchUp(
  parts: HostParts,
  exchange: RecordExchange,
  jobs: CatchUpJob[],
  mayFetch: boolean,
): Promise<(job: CatchUpJob) => boolean> {
  const done = new Set<string>()
  const keyOf = ({ arc, source }: CatchUpJob): string => `${nameOf(source)}/${arc.through}`
  await Promise.all(
    [...Map.groupBy(jobs, ({ source }) => nameOf(source)).values()].map(async (batch) => {
      const { source } = batch[0]!
      const { member } = parts.ring.sighting(source.host)!
      const arcs = await caughtUpWith(parts, member, [...new Set(batch.map(({ arc }) => arc))], mayFetch)
      // A source that has just been wiped is empty, so catching up with it proves nothing. Comparing records with it
      // afterwards reveals a wipe.
      if (await exchange.compare(member, arcs)) for (const arc of arcs) done.add(keyOf({ arc, source }))
    }),
  )
  return (job) => done.has(keyOf(job))
}

/**
 * The arcs in which this host has all that `other` has. Fetching is normally left to sync. But under steady writes two
 * hosts may never have equal fingerprints, so once sync has finished (`mayFetch`), the remaining difference is pulled
 * here.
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
