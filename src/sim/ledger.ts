import { idOf } from '../dhash/entry.ts'
import { staying } from '../dhash/placement.ts'
import type { Host } from '../ring/member.ts'
import type { Key } from '../storage/engine.ts'
import type { DiskWatcher } from './disk.ts'
import type { Ring } from '../chord/routing.ts'

export interface Copies {
  /** The hosts that have an intact copy on disk, running or not. */
  on: Set<Host>
  /** How many copies a fault has destroyed. */
  destroyed: number
  /** How many of those have not been made again. */
  missing: number
  /** Its pins may end, so a host may rightly drop it. */
  reclaimable: boolean
  /** A fault destroyed the last one, or those that it was dropped for, so the code is not to blame if the entry is gone. */
  wipedOut: boolean
  /** A host that left gave its copy up to a ring with one member. */
  leftToOne: boolean
}

/** Where every copy really is. It watches the disks, and takes no host's word. */
export class Ledger {
  /** The scenario judges for itself what may be dropped. */
  allReclaimable = false
  /** Hears of each copy that a fault takes, while the disk still has it. */
  onDestroy: ((host: Host, key: Key) => void) | undefined
  private readonly copies = new Map<Key, Copies>()

  constructor(
    private readonly replicas: number,
    private readonly violate: (message: string) => void,
  ) {}

  of(key: Key): Copies {
    const copies = this.copies.get(key) ?? {
      on: new Set(),
      destroyed: 0,
      missing: 0,
      reclaimable: this.allReclaimable,
      wipedOut: false,
      leftToOne: false,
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
        // A host may drop its copy for one that was confirmed and then destroyed, so a loss counts until there is a spare.
        if (copies.on.size > this.replicas) copies.missing = 0
      },
      onDelete: (key) => {
        const copies = this.of(key)
        const { on, missing, reclaimable } = copies
        if (!on.delete(host) || reclaimable) return
        const chord = machine.process?.chord
        const leaving = chord?.self?.phase === 'leaving'
        copies.leftToOne ||= leaving && staying(chord.successors(idOf(key))).length === 1
        if (on.size + missing < (leaving ? 1 : this.replicas))
          this.violate(`${host} dropped ${key.slice(0, 8)} and left only ${on.size} copies`)
        else copies.wipedOut ||= on.size === 0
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
      copies.missing++
      copies.wipedOut ||= copies.on.size === 0
    }
  }
}
