import { isEstablished, type Member } from '../../ring/member.ts'
import type { FixedPlacement } from '../fixed-placement.ts'
import { FLUSHED } from '../methods.ts'
import type { PutReply } from '../pb/dhash.ts'
import { includes, type Placement } from '../placement.ts'
import type { ScopeCall } from './scope-call.ts'

/**
 * A read is sure to find the last write if the hosts that it hears overlap those that the write reached. So a writer
 * and its readers have to agree on how far a write must get before it counts. One that gets less far is `degraded`.
 *
 * - `holders`: to `w` of the `n` holders. While those are up, a read needs only the quickest few of them.
 * - `scope`: to half of the scope. A read then has to ask the whole scope, and can do without any minority of it.
 */
export type Overlap = 'holders' | 'scope'

/** How many hosts of a scope have each write that was not degraded. */
export function copiesInScope(placement: FixedPlacement, scope: Member[], overlap: Overlap | undefined): number {
  const half = Math.ceil(scope.filter(isEstablished).length / 2)
  return Math.max(placement.quorum, overlap === 'scope' ? Math.min(placement.replicas, half) : 0)
}

/** How many holders a read has to hear. They are a majority too, since a smaller ring may have taken fewer copies. */
export function holdersToHear(placement: FixedPlacement, scope: Member[]): number {
  const { length } = placement.holders(scope)
  return Math.max(length - placement.quorum + 1, Math.floor(length / 2) + 1)
}

/**
 * Whether a write that `w` holders take as `replacing` cannot have missed an earlier one. They have to be as many as a
 * read would hear, and no write may have been placed by another `n`.
 */
export function mayReplaceUnread(placement: Placement, scope: Member[], w: number | undefined): boolean {
  const [{ replicas, quorum }, other] = placement.forProofs(scope)
  return other === undefined && (w ?? quorum) >= Math.max(quorum, replicas - quorum + 1)
}

/** A write is degraded until `lacking` more of the hosts in `among` have confirmed it. */
export interface MissingConfirmations {
  among: Member[]
  lacking: number
}

/**
 * Which confirmations a write still needs so as not to be degraded.
 *
 * A copy may be on a joining host that some reader has not heard of, and that reader would miss it. So the writer
 * counts confirmers, not copies. A confirmer is an established host of the scope that has flushed the entry, or whose
 * own view of the scope includes enough hosts that have. A reader that hears a confirmer is led to the entry.
 */
export function missingConfirmations(
  placement: Placement,
  scopeCall: ScopeCall<PutReply>,
  overlap: Overlap | undefined,
): MissingConfirmations[] {
  // While `n` changes, a reader may go by any value that a host wants, so the write has to suit them all.
  const scopes = new Map<FixedPlacement, Member[]>()
  for (const scope of [scopeCall.scope, ...scopeCall.quorumScopes()])
    for (const fixed of placement.forWrites(scope)) if (!scopes.has(fixed)) scopes.set(fixed, scope)
  return [...scopes].flatMap(([fixed, scope]) => missingFor(fixed, fixed.scope(scope), scopeCall, overlap))
}

function missingFor(
  placement: FixedPlacement,
  guess: Member[],
  scopeCall: ScopeCall<PutReply>,
  overlap: Overlap | undefined,
): MissingConfirmations[] {
  const calls = [...scopeCall.calls.values()].map((call) => ({ ...call, scope: placement.scope(call.scope ?? []) }))
  const quorumScopes = scopeCall.quorumScopes().map((scope) => placement.scope(scope))
  const flushed = calls.filter(({ reply }) => reply?.outcome === FLUSHED).map(({ member }) => member)
  const confirmers = calls
    .filter(
      ({ member, reply, scope }) =>
        scope.some((other) => other.host === member.host && isEstablished(other)) &&
        (reply?.outcome === FLUSHED ||
          flushed.filter((other) => includes(scope, other)).length >= copiesInScope(placement, scope, overlap)),
    )
    .map(({ member }) => member)
  const established = guess.filter(isEstablished)

  // A proof may leave out fewer established hosts than a write has copies, and fewer than half of them. With this many
  // confirmers, it cannot leave out all of them.
  const needed = (scope: Member[]): number =>
    Math.min(copiesInScope(placement, scope, overlap), Math.ceil(scope.filter(isEstablished).length / 2))
  const missing = [{ among: established, lacking: Math.max(...quorumScopes.map(needed)) - confirmers.length }]
  if (overlap === 'holders') {
    const ofHolders = (scope: Member[], done: Member[]): MissingConfirmations => {
      const among = placement.holders(scope)
      const counted = among.filter((holder) => includes(done, holder))
      return { among, lacking: Math.min(placement.quorum, among.length) - counted.length }
    }
    // The first count is for readers that know of the joiners, and the second for readers that do not yet.
    missing.push(ofHolders(guess, flushed), ofHolders(established, confirmers))
  }
  return missing.filter(({ lacking }) => lacking > 0)
}
