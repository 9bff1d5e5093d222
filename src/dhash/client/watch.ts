import { equals } from 'uint8arrays/equals'
import { NotAuthorizedError, QuotaExceededError, UnavailableError } from '../../errors.ts'
import { SECOND_MS } from '../../limits.ts'
import { fromHex } from '../../ring/hash.ts'
import type { Host, Member } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import { Bell } from '../../time/bell.ts'
import { digestOf, idOf } from '../entry.ts'
import { NO_ENTRY, STATE, WATCH, WATCH_HOLD_MS } from '../methods.ts'
import type { Parts } from '../parts.ts'
import { digestOfMembers } from '../placement.ts'
import { getFrom } from './search.ts'

/** How soon a host that failed is tried again. */
const RETRY_MS = SECOND_MS / 2

/** The state of a watch at one host. */
interface HostWatch {
  /** What that host last said it had. */
  digest: Uint8Array | undefined
  open: boolean
  retryAt: number
  /** Why its last call failed, if it did. */
  error?: unknown
}

/** A watcher's side. It keeps a call open with every live acting holder, so the first to flush a write tells it. */
export class Watch {
  private readonly watches = new Map<Host, HostWatch>()
  private readonly bell: Bell

  constructor(
    private readonly parts: Parts,
    private readonly key: Key,
    /** All that has been heard, merged. */
    public state: Uint8Array | undefined,
  ) {
    this.bell = new Bell(parts.clock)
  }

  /** Resolves when the state is no longer `seen`, or when the time is up. */
  async changed(seen: Uint8Array | undefined, withinMs: number, signal: AbortSignal): Promise<void> {
    const { ring, placement, clock } = this.parts
    for (const until = clock.now() + withinMs; this.state === seen && clock.now() < until;) {
      const errors = [...this.watches.values()].map(({ error }) => error)
      // A refusal ends the watch only if every host refuses, since a single one may be lying or have a wrong clock.
      if (
        errors.length > 0 &&
        errors.every((error) => error instanceof NotAuthorizedError || error instanceof QuotaExceededError)
      )
        throw errors[0]
      const { rings } = this.bell
      const successors = await ring.locate(idOf(this.key), { signal }).catch((error: unknown) => {
        if (error instanceof UnavailableError) return []
        throw error
      })
      const usual = placement.actingHolders(successors)
      const watched = [
        ...usual,
        ...[...placement.overflowHosts(successors).values()].filter((host) => host !== undefined),
      ]
      for (const [host, { open }] of this.watches)
        if (!open && !watched.some((member) => member.host === host)) this.watches.delete(host)
      for (const member of watched) this.listen(member, digestOfMembers(placement.scope(successors)))
      const allOpen =
        usual.length === placement.holders(successors).length &&
        watched.every(({ host }) => this.watches.get(host)!.open)
      if (this.bell.rings === rings)
        await this.bell.wait(
          Math.min(until - clock.now(), allOpen && watched.length > 0 ? WATCH_HOLD_MS : RETRY_MS),
          signal,
        )
    }
  }

  /** Takes in a state, wherever it was heard. */
  absorb(state: Uint8Array): void {
    const merged = this.state === undefined ? state : this.parts.kinds.of(this.key).merge(this.state, state)
    if (this.state === undefined || !equals(merged, this.state)) this.state = merged
  }

  private listen(member: Member, scopeDigest: number): void {
    const { clock } = this.parts
    const watch = this.watches.get(member.host) ?? { digest: undefined, open: false, retryAt: 0 }
    this.watches.set(member.host, watch)
    if (watch.open || clock.now() < watch.retryAt) return
    watch.open = true
    void this.hear(member, watch, scopeDigest)
      .then(() => (watch.error = undefined))
      .catch((error: unknown) => {
        watch.error = error
        watch.retryAt = clock.now() + RETRY_MS
      })
      .finally(() => {
        watch.open = false
        this.bell.ring()
      })
  }

  private async hear(member: Member, watch: HostWatch, scopeDigest: number): Promise<void> {
    const { parts, key } = this
    if (watch.digest !== undefined) {
      const { digest, moved } = await parts.peers.call(member, WATCH, { key: fromHex(key), digest: watch.digest })
      if (!moved && (equals(digest, watch.digest) || equals(digest, this.digestOf(this.state)))) {
        watch.digest = digest
        return
      }
    }
    const { state, held, scope } = await getFrom(parts, member, key, STATE, scopeDigest)
    await parts.ring.learn(scope)
    watch.digest = this.digestOf(held)
    if (state !== undefined) this.absorb(state)
  }

  private digestOf(state: Uint8Array | undefined): Uint8Array {
    return state === undefined ? NO_ENTRY : digestOf(this.key, state)
  }
}
