import FlatQueue from 'flatqueue'
import type { Host, Member } from '../../../ring/member.ts'
import type { StepRequest } from '../../pb/overlays.ts'
import { STEP } from '../methods.ts'
import type { Trail } from '../trail.ts'

/** How many zones across an overlay may be, so that its longest route is well within `MAX_STEPS`. */
export const MAX_ZONES_ACROSS = 1024
const MAX_STEPS = 4 * MAX_ZONES_ACROSS
/** Hosts in a row that may be asked without coming closer, on the way round dead ones. */
const MAX_DETOUR = 32

/**
 * Greedy routing, done iteratively as Chord's is: it asks the host nearest to the point among all that it has been told
 * of. Gives `undefined` if the owner is silent, or no way to it is found.
 */
export async function findOwner(
  trail: Trail,
  start: Member,
  request: StepRequest,
  avoiding: Host[] = [],
): Promise<{ owner: Member; has: boolean } | undefined> {
  const seen = new Set([start.host, ...avoiding])
  const candidates = new FlatQueue<Member>()
  candidates.push(start, Number.MAX_VALUE)
  let nearest = Infinity
  for (let steps = 0, redirect = 0; candidates.length > 0 && steps < MAX_STEPS && redirect < MAX_DETOUR; steps++) {
    const distance = candidates.peekValue()!
    const member = candidates.pop()!
    const reply = await trail.ask(member, STEP, request)
    if (reply?.owns === true) return { owner: member, has: reply.has }
    if (reply === undefined && distance === 0 && candidates.peekValue() !== 0) break

    redirect++
    if (reply === undefined) continue
    if (distance < nearest) [nearest, redirect] = [distance, 0]
    const neighbours = await trail.calls.open(reply.ways.map(({ record }) => record))
    for (const [index, neighbour] of neighbours.entries()) {
      if (!seen.has(neighbour.host)) candidates.push(neighbour, reply.ways[index]!.distance)
      seen.add(neighbour.host)
    }
  }
  return undefined
}
