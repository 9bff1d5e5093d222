import { equals } from 'uint8arrays/equals'
import { BLOCK } from '../../blocks/kind.ts'
import { idOf, keyOf } from '../../dhash/entry.ts'
import type { Host } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import type { World } from '../world.ts'
import { CLOCK_ERROR_MS } from './periods.ts'

/**
 * What has happened to the world that no program could make up for. These are the only excuses for a broken promise,
 * and they come from the disks and the clocks themselves, never from what a node believes.
 */
export class Facts {
  /** For each entry of which a fault has destroyed something that no other disk had: when that last happened. */
  readonly destroyedAt = new Map<Key, number>()
  /** One fault has destroyed every copy of an entry that had all its copies, and no other was on its way to a disk. */
  wipedOut = false
  /** At some time most hosts' clocks were ahead, or most were behind, so nobody could know what time it was. */
  timeUnknown = false
  /** Two or more of those bore each other out. Only that excuses freeing something early: a lone host has to wait. */
  clocksMisled = false
  /** Some clock has been set, or time has leapt. */
  clockJumped = false
  diskWasFull = false
  /** An operator forgot dead hosts while another was off, which may have had the only other copy of their last writes. */
  forgotTooSoon = false
  /** For each entry, when its copies were destroyed. */
  private readonly blows = new Map<Key, number[]>()

  constructor(private readonly world: World) {
    world.ledger.onDestroy = (host, key) => void this.noteDestruction(host, key).catch(world.onError)
  }

  /** When a fault last destroyed the only copy of one of these entries, or by default of any. */
  lastLossAt(keys: Iterable<Key> = this.destroyedAt.keys()): number {
    return Math.max(...Array.from(keys, (key) => this.destroyedAt.get(key) ?? -Infinity))
  }

  /** Call it after each fault. */
  watch(): void {
    this.clockJumped ||= this.world.timeline.leaptMs > 0 || this.world.machines.some(({ skewMs }) => skewMs !== 0)
    this.diskWasFull ||= this.world.machines.some(({ platter }) => platter.full)
    const hosts = this.world.machines.filter(({ client, retired }) => !client && !retired)
    for (const sign of [1, -1]) {
      const wrong = hosts.filter(({ skewMs }) => sign * skewMs > CLOCK_ERROR_MS)
      if (wrong.length <= hosts.length / 2) continue
      this.timeUnknown = true
      this.clocksMisled ||= wrong.length > 1
    }
  }

  private async noteDestruction(host: Host, key: Key): Promise<void> {
    const { machines, ledger, recordKind, timeline, settings } = this.world
    const kind = key === keyOf(idOf(key), recordKind) ? recordKind : BLOCK
    const blows = [...(this.blows.get(key) ?? []), timeline.now()]
    this.blows.set(key, blows)
    const atOnce = blows.filter((at) => at === timeline.now()).length
    const tookAll = ledger.of(key).on.size === 0 && atOnce >= settings.replicas
    // The engines answer from memory, so these are the states at the moment of the fault.
    const heads = [host, ...ledger.of(key).on].map((each) =>
      machines.find((machine) => machine.host === each)!.platter.engine.head(key),
    )
    const [destroyed, ...others] = (await Promise.all(heads)).map((head) => head!.state)
    // By now the fault has struck all its hosts, so only a survivor's copy counts.
    this.wipedOut ||= tookAll && !machines.some(({ process }) => process?.disk.unflushed.has(key) === true)
    const left = others.reduce((a, b) => kind.merge(a, b), others[0]!) as Uint8Array | undefined
    if (left === undefined || !equals(kind.merge(left, destroyed!), left)) this.destroyedAt.set(key, timeline.now())
  }
}
