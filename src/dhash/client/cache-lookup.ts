import { fromHex } from '../../ring/hash.ts'
import type { Member } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { idOf, type Entry } from '../entry.ts'
import { GET, KEEP, NEAREST } from '../methods.ts'
import type { Parts } from '../parts.ts'
import type { GetReply } from '../pb/dhash.ts'
import { ScopeCall } from './scope-call.ts'
import { getFrom } from './search.ts'

/** One read's use of the caches: this node's own, those on its lookup's path, and any that a holder names. */
export class CacheLookup {
  entry: Entry | undefined
  /** The last host on the lookup's path that lacked the block. */
  private missed: Member | undefined

  constructor(
    private readonly parts: Parts,
    private readonly key: Key,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /**
   * Tries this node's own cache, and then the host to which a holder last redirected it. Says whether it got the block.
   */
  async tryRemembered(): Promise<boolean> {
    const { cache, redirects } = this.parts
    const cached = cache?.get(this.key)
    if (cached !== undefined) this.entry = { state: cached.state, body: new Uint8Array(cached.body) }
    const redirect = redirects.get(this.key)
    if (this.entry === undefined && redirect !== undefined && !(await this.ask(redirect))) redirects.delete(this.key)
    return this.entry !== undefined
  }

  /** Asks a host on the lookup's path for the block. If it gives true, the lookup can stop. */
  readonly visit = async (member: Member): Promise<boolean> => {
    if (await this.ask(member)) return true
    this.missed = member
    return false
  }

  /** Takes the block from a reply, or from the host that the reply names. */
  async follow(from: Member, reply: GetReply): Promise<boolean> {
    const { ring, redirects } = this.parts
    const [other] = reply.elsewhere === undefined ? [] : await ring.learn([reply.elsewhere]).catch(() => [])
    if (other !== undefined) redirects.set(this.key, other)
    return this.take(from, reply) || (other !== undefined && this.ask(other, false))
  }

  /** A host that is slow to answer is given up on, as the holders are still there to ask. */
  private async ask(member: Member, onward = true): Promise<boolean> {
    const { parts, key } = this
    if (parts.ring.health(member) !== 'live') return false
    const scopeCall = new ScopeCall<GetReply>(parts, idOf(key), [], GET)
    scopeCall.ask(member, (to) => getFrom(parts, to, key, NEAREST, 0))
    while (scopeCall.awaited().length > 0) await scopeCall.next(this.signal)
    const { reply } = scopeCall.calls.get(member.host)!
    return reply !== undefined && (onward ? this.follow(member, reply) : this.take(member, reply))
  }

  private take(from: Member, { state, body, popular, ageMs }: GetReply): boolean {
    if (state === undefined || this.entry !== undefined) return this.entry !== undefined
    const { ring, peers, cache } = this.parts
    const local = from.host === ring.self?.host
    // An engine in memory hands out its own bytes, and the caller may change what it is given.
    this.entry = { state, body: local ? new Uint8Array(body) : body }
    if (!popular || local) return true
    cache?.keep(this.key, { state, body, ageMs })
    // CFS's caching along the path: the next lookup that comes this way ends a hop sooner.
    if (this.missed !== undefined && this.parts.limited !== true && this.missed.host !== ring.self?.host)
      peers.call(this.missed, KEEP, { key: fromHex(this.key), source: from.record }).catch(this.parts.onError)
    return true
  }
}
