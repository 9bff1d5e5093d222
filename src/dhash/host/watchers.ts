import { equals } from 'uint8arrays/equals'
import type { Key } from '../../storage/engine.ts'
import { Bell } from '../../time/bell.ts'
import { idOf, keyFromBytes } from '../entry.ts'
import { NO_ENTRY, WATCH, WATCH_HOLD_MS } from '../methods.ts'
import { digestOfMembers } from '../placement.ts'
import type { HostParts } from './parts.ts'

/**
 * A holder's side of watching. It keeps a call open and answers it the moment that the entry changes. The watcher calls
 * again when it is ready for more, so nothing is ever queued for a slow one.
 */
export class Watchers {
  private readonly bells = new Map<Key, Set<Bell>>()
  private stopped = false

  constructor({ ring, peers, placement, holdings, clock, policy }: HostParts) {
    ring.onChange(() => this.ringAll())
    peers.handle(WATCH, async (request, caller) => {
      const key = keyFromBytes(request.key)
      const scopeDigest = (): number => digestOfMembers(placement.scope(ring.successors(idOf(key))))
      const [scopeBefore, until, bell] = [scopeDigest(), clock.now() + WATCH_HOLD_MS, new Bell(clock)]
      const bells = this.bells.get(key) ?? new Set()
      this.bells.set(key, bells.add(bell))
      try {
        for (;;) {
          const { rings } = bell
          const head = await holdings.head(key)
          if (head !== undefined) policy.checkRead(caller, key, head.state)
          const digest = head?.digest ?? NO_ENTRY
          const moved = scopeDigest() !== scopeBefore
          if (moved || this.stopped || clock.now() >= until || !equals(digest, request.digest)) return { digest, moved }
          if (bell.rings === rings) await bell.wait(until - clock.now())
        }
      } finally {
        bells.delete(bell)
        if (bells.size === 0) this.bells.delete(key)
      }
    })
  }

  changed(key: Key): void {
    for (const bell of this.bells.get(key) ?? []) bell.ring()
  }

  stop(): void {
    this.stopped = true
    this.ringAll()
  }

  private ringAll(): void {
    for (const key of this.bells.keys()) this.changed(key)
  }
}
