import { NotAuthorizedError, UnavailableError } from '../../errors.ts'
import { fromHex } from '../../ring/hash.ts'
import { isEstablished, type Member } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { idOf } from '../entry.ts'
import type { FixedPlacement } from '../fixed-placement.ts'
import { GET, NEAREST, STATE, WHOLE } from '../methods.ts'
import type { Parts } from '../parts.ts'
import type { GetReply } from '../pb/dhash.ts'
import { digestOfMembers } from '../placement.ts'
import { describeNeeded } from './must-hear.ts'
import { copiesInScope, type Overlap } from './overlap.ts'
import { ScopeCall, describeFailures, retryAdvice, type HostCall } from './scope-call.ts'

/** Asks a host for some part of an entry, and verifies what it sends. `held` is its state with what is no longer in force. */
export async function getFrom(
  parts: Parts,
  to: Member,
  key: Key,
  part: number,
  scopeDigest: number,
): Promise<GetReply & { held?: Uint8Array }> {
  const reply = await parts.peers.call(to, GET, { key: fromHex(key), part, scopeDigest })
  const held = reply.state
  if (held === undefined) return reply
  await parts.kinds.validate(key, held, part === WHOLE || part === NEAREST ? reply.body : undefined)
  return { ...reply, state: parts.kinds.inForce(key, held), held }
}

/**
 * Asks the whole scope at once who has an entry, and judges whether the answers prove that no other host has more.
 * protocols/dhash.md has a worked example of that proof.
 */
export class Search {
  readonly scopeCall: ScopeCall<GetReply>

  constructor(
    private readonly parts: Parts,
    private readonly key: Key,
    successors: Member[],
    private readonly part: number,
    private readonly options: {
      /** Hosts whose copy has already failed, and whose answer counts for nothing. */
      excluded?: ReadonlyMap<string, unknown> | undefined
      overlap?: Overlap | undefined
    } = {},
  ) {
    this.scopeCall = new ScopeCall(parts, idOf(key), successors, GET)
  }

  /** Ends when `done` says so, or when there is nobody left to ask or wait for. */
  async run(done: () => boolean, signal?: AbortSignal): Promise<void> {
    const { scopeCall } = this
    const { placement } = this.parts
    let wide = false
    for (;;) {
      const hosts = [scopeCall.scope, ...scopeCall.quorumScopes()].flat()
      // A write by a cut-off node, or one that a partition has left behind, may lie beyond the scope.
      if (wide) hosts.push(...placement.scope(placement.live(scopeCall.named()), 2))
      for (const member of hosts) scopeCall.ask(member, (to, digest) => this.send(to, digest))
      if (done()) return
      if (!wide && scopeCall.awaited().length === 0) wide = true
      else if (scopeCall.pending().length > 0) await scopeCall.next(signal)
      else if (!(await scopeCall.relocate(signal))) return
    }
  }

  /** The hosts that have the entry. */
  found(): HostCall<GetReply>[] {
    return [...this.scopeCall.calls.values()].filter(({ reply }) => reply?.state !== undefined)
  }

  /** Whether so many hosts have answered that every acknowledged write is on one of them. */
  conclusive(): boolean {
    const scopes = this.scopeCall.quorumScopes()
    return (
      !this.parts.ring.cutOff &&
      this.scopeCall.scopes().length > 0 &&
      scopes.every((scope) => this.shortfall(scope) === 0)
    )
  }

  /** Equal for two searches in which the hosts reported the same scopes. */
  get signature(): string {
    return [...new Set(this.scopeCall.scopes().map((scope) => digestOfMembers(scope)))].sort((a, b) => a - b).join()
  }

  failure(what: string): NotAuthorizedError | UnavailableError {
    const { scopeCall } = this
    const calls = [...scopeCall.calls.values()]
    const refusal = calls.find(({ error }) => error instanceof NotAuthorizedError)?.error
    if (refusal !== undefined && calls.every(({ reply }) => reply === undefined)) return refusal as NotAuthorizedError

    const failures = scopeCall.failures(({ sure }) => (sure ? undefined : 'is cut off, or still fetching its share'))
    const answered = scopeCall.scope.filter((member) => this.counts(member)).length
    const needed = answered + Math.max(1, this.shortfall(scopeCall.scope))
    const doubt =
      this.part === STATE && this.found().length > 0
        ? `Hosts that did not answer may have a newer state of ${what}`
        : `No host that answered has ${what}, but it may exist`
    const absent = calls.flatMap(({ reply }) => this.unheard(reply?.mustHear ?? []))
    if (absent.length > 0) {
      const message = `${doubt}. ${describeNeeded(this.parts.ring, absent)}`
      return new UnavailableError(message, { needed, answered, failures })
    }
    const cause = this.parts.ring.cutOff
      ? 'This node is cut off from most of the ring'
      : `Only ${answered} of the ${needed} hosts needed could say`
    return new UnavailableError(`${doubt}. ${cause}: ${describeFailures(failures)}. ${retryAdvice(this.parts.ring)}`, {
      needed,
      answered,
      failures,
    })
  }

  private async send(to: Member, scopeDigest: number): Promise<GetReply> {
    const { excluded } = this.options
    if (excluded?.has(to.host) === true) throw excluded.get(to.host)
    return getFrom(this.parts, to, this.key, this.part, scopeDigest)
  }

  /**
   * Whether a host's answer counts towards a proof. An established host has to be `sure`. A joining or leaving host is
   * extra to the scope, so it need only be undamaged. A reply that names other hosts to hear counts once they have
   * answered.
   */
  private counts(member: Member): boolean {
    const reply = this.scopeCall.calls.get(member.host)?.reply
    if (reply !== undefined && reply.mustHear.length > 0) return this.unheard(reply.mustHear).length === 0
    return reply !== undefined && (reply.sure || !(isEstablished(member) || reply.damaged))
  }

  private unheard(hosts: string[]): string[] {
    return hosts.filter((host) => this.scopeCall.calls.get(host)?.reply?.damaged !== false)
  }

  /**
   * How many more answers a proof needs in this scope. Fewer hosts may be unheard than a write has copies, and a
   * majority of the established hosts must have been heard. While `n` changes, that goes for each of its values.
   */
  private shortfall(scope: Member[]): number {
    const placements = this.parts.placement.forProofs(scope)
    return Math.max(...placements.map((fixed) => this.shortfallFor(fixed, fixed.scope(scope))))
  }

  private shortfallFor(placement: FixedPlacement, scope: Member[]): number {
    const unheard = scope.filter((member) => !this.counts(member)).length
    const established = scope.filter(isEstablished)
    const sure = established.filter((member) => this.counts(member)).length
    const copies = copiesInScope(placement, scope, this.options.overlap)
    return Math.max(0, unheard - (copies - 1), Math.floor(established.length / 2) + 1 - sure)
  }
}
