import { equals } from 'uint8arrays/equals'
import { BLOCK } from '../../blocks/kind.ts'
import { idOf, keyOf } from '../../dhash/entry.ts'
import { SECOND_MS } from '../../limits.ts'
import type { Host } from '../../ring/member.ts'
import type { Key } from '../../storage/engine.ts'
import type { World } from '../world.ts'
import { CLOCK_ERROR_MS } from './periods.ts'

/** The network holds a message up for three seconds at most, so a copy that was sent before a fault is flushed by then. */
const IN_FLIGHT_MS = 4 * SECOND_MS

/**
 * Records the events that no program could make up for, such as the destruction of a last copy. Only such an event
 * excuses a broken promise. Each is taken from the disks and clocks themselves, because a node with a bug could
 * otherwise excuse itself. Once set, a fact holds for the rest of the history.
 */
export class Facts {
  /**
   * By entry, when a fault last destroyed a copy that held something, such as a version or a pin, which no other disk
   * had. Checks use it to excuse missing data, "not found" and space that is never freed.
   */
  readonly destroyedAt = new Map<Key, number>()
  /**
   * One fault destroyed every copy of a fully replicated entry, and no new copy was on its way to a disk. This excuses
   * nothing: it is a loss that the hosts can detect, so every one of them must report it.
   */
  allCopiesLostAtOnce = false
  /**
   * At some time most hosts' clocks were ahead, or most were behind, so no node could learn the true time. This excuses
   * a value that expires too early or too late.
   */
  mostClocksWrong = false
  /**
   * As `mostClocksWrong`, and at least two hosts were wrong in the same direction. Only this excuses freeing data
   * early. A host whose clock no other host confirms has to wait before it frees anything.
   */
  wrongClocksAgreed = false
  /** Some clock was set wrong, or time leapt. This excuses a write that is refused because of its date. */
  clockJumped = false
  /** This excuses a write that is refused for lack of space, and trash that is emptied early. */
  diskWasFull = false
  /**
   * An operator came to forget dead hosts while another host was off or asleep. That host may have had the only other
   * copy of the dead hosts' last writes. This excuses replaced content that is not freed.
   */
  forgotWhileHostOff = false
  /**
   * A thief's expulsion of an honest machine stood on some honest machine, which had yet to hear of the thief's own. This
   * excuses a call that is refused before the ring has healed.
   */
  struckBack = false
  /** Takes out of a record's state what thieves have forged, since to lose that is no loss. */
  genuine = (state: Uint8Array): Uint8Array => state
  /** For each entry, when its copies were destroyed. */
  private readonly destructionTimes = new Map<Key, number[]>()

  constructor(private readonly world: World) {
    world.ledger.onDestroy = (host, key) => void this.noteDestruction(host, key).catch(world.onError)
  }

  /** The latest `destroyedAt` of these entries, or by default of all entries. It is `-Infinity` if none was lost. */
  lastLossAt(keys: Iterable<Key> = this.destroyedAt.keys()): number {
    return Math.max(...Array.from(keys, (key) => this.destroyedAt.get(key) ?? -Infinity))
  }

  /** Looks at the clocks and disks. Call it after each fault, before the fault can end unseen. */
  watch(): void {
    this.clockJumped ||= this.world.timeline.leaptMs > 0 || this.world.machines.some(({ skewMs }) => skewMs !== 0)
    this.diskWasFull ||= this.world.machines.some(({ drive }) => drive.full)
    const hosts = this.world.machines.filter(({ client, retired }) => !client && !retired)
    for (const sign of [1, -1]) {
      const wrong = hosts.filter(({ skewMs }) => sign * skewMs > CLOCK_ERROR_MS)
      if (wrong.length <= hosts.length / 2) continue
      this.mostClocksWrong = true
      this.wrongClocksAgreed ||= wrong.length > 1
    }
  }

  private async noteDestruction(host: Host, key: Key): Promise<void> {
    const { machines, ledger, recordKind, timeline, replicas } = this.world
    const kind = key === keyOf(idOf(key), recordKind) ? recordKind : BLOCK
    const destructionTimes = [...(this.destructionTimes.get(key) ?? []), timeline.now()]
    this.destructionTimes.set(key, destructionTimes)
    const atOnce = destructionTimes.filter((at) => at === timeline.now()).length
    const tookAll = ledger.of(key).on.size === 0 && atOnce >= replicas.most
    // The engines answer from memory, so these are the states at the moment of the fault.
    const heads = [host, ...ledger.of(key).on].map((each) =>
      machines.find((machine) => machine.host === each)!.drive.engine.head(key),
    )
    const [destroyed, ...others] = (await Promise.all(heads)).map((head) =>
      kind === BLOCK ? head!.state : this.genuine(head!.state),
    )
    // By now the fault has struck all its hosts, so only a survivor's copy counts.
    if (tookAll && !machines.some(({ process }) => process?.disk.unflushed.has(key) === true))
      timeline.after(IN_FLIGHT_MS, () => (this.allCopiesLostAtOnce ||= ledger.of(key).on.size === 0))
    // If merging the destroyed copy into the surviving ones would change them, it held something that they lack.
    const left = others.reduce((a, b) => kind.merge(a, b), others[0]!) as Uint8Array | undefined
    if (left === undefined || !equals(kind.merge(left, destroyed!), left)) this.destroyedAt.set(key, timeline.now())
  }
}
