import type { Ring } from '../chord/routing.ts'
import { idOf } from '../dhash/entry.ts'
import { staying } from '../dhash/placement.ts'
import type { Host } from '../ring/member.ts'
import type { Key } from '../storage/engine.ts'
import type { DiskWatcher } from './disk.ts'

/** What has become of the copies of one entry. */
export interface Copies {
  /** The hosts that have an intact copy on disk, running or not. */
  on: Set<Host>
  /** How many copies a fault has destroyed. */
  destroyed: number
  /** How many copies faults have destroyed since the entry last had more copies than `replicas`. */
  destroyedSinceSpare: number
  /** The entry's pins may end, so a host may rightly delete it, and its deletions are not checked. */
  reclaimable: boolean
  /**
   * A fault is the reason that the entry had no copy left, so reads are excused from finding it. Either the fault
   * destroyed the last copy, or a host dropped the last copy while counting on others that a fault had destroyed.
   */
  lostToFault: boolean
  /** A leaving host dropped its copy when it knew of only one host that stays, so one copy is all there can be. */
  handedToLoneHost: boolean
}

/**
 * Records where every copy really is, by watching the disks instead of asking the hosts. It also tests the promise that
 * no host drops a copy too soon.
 */
export class Ledger {
  /** Turns off the check on dropped copies, for a scenario that frees data and has its own checks for that. */
  allReclaimable = false
  /** Called for each copy that a fault destroys, while the copy can still be read from the disk. */
  onDestroy: ((host: Host, key: Key) => void) | undefined
  private readonly copies = new Map<Key, Copies>()

  constructor(
    /** The numbers of copies that are in force. They differ only during a change. */
    private readonly replicas: { readonly least: number; readonly most: number },
    private readonly violate: (message: string) => void,
  ) {}

  of(key: Key): Copies {
    const copies = this.copies.get(key) ?? {
      on: new Set(),
      destroyed: 0,
      destroyedSinceSpare: 0,
      reclaimable: this.allReclaimable,
      lostToFault: false,
      handedToLoneHost: false,
    }
    this.copies.set(key, copies)
    return copies
  }

  entries(): Iterable<[Key, Copies]> {
    return this.copies
  }

  watcher(machine: { host: Host; process: { chord: Ring } | undefined }): DiskWatcher {
    const { host } = machine
    return {
      onPut: (key) => {
        const copies = this.of(key)
        copies.on.add(host)
        // A host drops its copy once the holders have confirmed theirs, and a fault may destroy one of theirs in
        // between. The host cannot know that, and must not be blamed. So a destroyed copy counts as present in
        // `onDelete` until the entry has a copy to spare again.
        if (copies.on.size > this.replicas.most) copies.destroyedSinceSpare = 0
      },
      onDelete: (key) => {
        const copies = this.of(key)
        const { on, destroyedSinceSpare, reclaimable } = copies
        if (!on.delete(host) || reclaimable) return
        const chord = machine.process?.chord
        const leaving = chord?.self?.phase === 'leaving'
        copies.handedToLoneHost ||= leaving && staying(chord.successors(idOf(key))).length === 1
        // A host that stays must leave a full set of copies behind. A leaving host must leave at least one.
        if (on.size + destroyedSinceSpare < (leaving ? 1 : this.replicas.least))
          this.violate(`${host} dropped ${key.slice(0, 8)} and left only ${on.size} copies`)
        else copies.lostToFault ||= on.size === 0
      },
    }
  }

  /** Notes that a fault has taken one of a host's copies, or all of them. */
  destroy(host: Host, key?: Key): void {
    for (const held of key === undefined ? this.copies.keys() : [key]) {
      const copies = this.of(held)
      if (!copies.on.delete(host)) continue
      this.onDestroy?.(host, held)
      copies.destroyed++
      copies.destroyedSinceSpare++
      copies.lostToFault ||= copies.on.size === 0
    }
  }
}
