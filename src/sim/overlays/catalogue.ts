import type { Id } from '../../ring/id.ts'
import type { Host, Member } from '../../ring/member.ts'
import type { Calls } from './calls.ts'
import { REGISTER } from './methods.ts'
import { checkKey, checkRoom } from './overlay.ts'

/** A host is dropped after this many rounds of silence. Rounds are jittered, so even a live host can miss three. */
const SILENT_ROUNDS = 4
/** How many hosts one answer names, as the reader pings them all. */
const MAX_HOLDERS = 8

interface Entry {
  member: Member
  keys: Set<Id>
  silentRounds: number
}

/** Which hosts have which keys, as they say themselves: the directory's index, and an ultrapeer's of its leaves. */
export class Catalogue {
  private readonly byHost = new Map<Host, Entry>()
  private readonly byKey = new Map<Id, Set<Entry>>()

  constructor(calls: Calls, maxHosts: number) {
    calls.handle(REGISTER, async ({ record, keys }, caller) => {
      const member = await calls.openOwn(record, caller)
      if (!this.byHost.has(member.host) && this.byHost.size >= maxHosts) return { yes: false }
      this.add(member, keys)
      return { yes: true }
    })
  }

  /** The size of the index: one for each host, and one for each key of each host. */
  get size(): number {
    return [...this.byHost.values()].reduce((sum, { keys }) => sum + 1 + keys.size, 0)
  }

  member(host: Host): Member | undefined {
    return this.byHost.get(host)?.member
  }

  /** The records of some hosts that have the key. */
  holders(key: Id): Uint8Array[] {
    return [...(this.byKey.get(key) ?? [])].slice(-MAX_HOLDERS).map(({ member }) => member.record)
  }

  /** Counts one round, and drops the hosts that have stopped registering. */
  age(): void {
    for (const [host, entry] of this.byHost) {
      if (++entry.silentRounds <= SILENT_ROUNDS) continue
      this.byHost.delete(host)
      for (const key of entry.keys) {
        const entries = this.byKey.get(key)!
        entries.delete(entry)
        if (entries.size === 0) this.byKey.delete(key)
      }
    }
  }

  private add(member: Member, keys: Id[]): void {
    const entry = this.byHost.get(member.host) ?? { member, keys: new Set<Id>(), silentRounds: 0 }
    keys.forEach(checkKey)
    checkRoom(entry.keys, keys)
    this.byHost.set(member.host, Object.assign(entry, { member, silentRounds: 0 }))
    for (const key of keys) {
      entry.keys.add(key)
      this.byKey.set(key, (this.byKey.get(key) ?? new Set<Entry>()).add(entry))
    }
  }
}
