import { fromString } from 'uint8arrays/from-string'
import { BLOCK } from '../blocks/kind.ts'
import { keyOf } from '../dhash/entry.ts'
import { MINUTE_MS } from '../limits.ts'
import { SpacePins } from '../pins/pins.ts'
import { recordKey } from '../records/kind.ts'
import { fromHex, sha256, toHex } from '../ring/hash.ts'
import type { Key } from '../storage/engine.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

/** Few, so that pins share blocks. */
const BODIES = Array.from({ length: 24 }, (_, index) => fromString(`pinned ${index}`))

/** A pin that a user has created, and what the user has done with it. */
interface TrackedPin {
  id: string
  /**
   * Each block that was sent under the pin: how many copies were acknowledged (0 if the put failed), and how many
   * copies of the block faults had destroyed before the put began.
   */
  blocks: Map<Key, { copies: number; destroyedBefore: number }>
  removal: 'none' | 'tried' | 'done'
}

/**
 * Stores the same few blocks under many pins, removes some pins and empties the trash. It tests two promises: a pin in
 * force keeps all of its blocks, and a block with no pin left is freed.
 */
export class PinTraffic {
  private readonly pins: TrackedPin[] = []

  constructor(private readonly world: World) {}

  async use(machine: Machine): Promise<void> {
    const { timeline, ledger } = this.world
    const { withStore, dhash, reclaimer } = machine.process!
    const pins = new SpacePins(withStore, machine.host, () => undefined)
    const action = timeline.random()
    const old = timeline.pick(this.pins.filter(({ removal }) => removal !== 'done'))
    if (action < 0.2) await reclaimer?.emptyTrash()
    else if (action < 0.6 && old !== undefined) {
      old.removal = 'tried'
      await pins.remove(old.id)
      old.removal = 'done'
    } else {
      const pin: TrackedPin = { id: (await pins.create()).id, blocks: new Map(), removal: 'none' }
      this.pins.push(pin)
      for (const body of new Set([timeline.pick(BODIES)!, timeline.pick(BODIES)!])) {
        const key = keyOf(toHex(sha256(body)), BLOCK)
        const block = { copies: 0, destroyedBefore: ledger.of(key).destroyed }
        ledger.of(key).reclaimable = true
        pin.blocks.set(key, block)
        block.copies = (await dhash.put(key, { state: fromHex(pin.id), body })).copies
      }
    }
  }

  /**
   * Describes a block that is still on a disk though all of its pins were removed, if there is one. A removal counts
   * only if it was acknowledged and no fault destroyed a copy of the pin's record, since that could undo the removal.
   */
  leak(): string | undefined {
    const { ledger } = this.world
    const surelyEnded = ({ id, removal }: TrackedPin): boolean =>
      removal === 'done' && ledger.of(recordKey(id)).destroyed === 0
    for (const key of new Set(this.pins.flatMap(({ blocks }) => [...blocks.keys()]))) {
      const { on } = ledger.of(key)
      if (on.size > 0 && this.pins.filter(({ blocks }) => blocks.has(key)).every(surelyEnded)) {
        return `${key.slice(0, 8)} has no pin left, and is still on [${[...on].join(', ')}]`
      }
    }
    return undefined
  }

  /** Tests that each pin which nobody tried to remove still has its blocks. Call it once the ring has converged. */
  async check(): Promise<void> {
    const { world } = this
    const { dhash } = world.members()[0]!.process!
    for (const { id, blocks } of this.pins.filter(({ removal }) => removal === 'none')) {
      for (const [key, { copies, destroyedBefore }] of blocks) {
        // Skip a put that failed, or one since which faults have destroyed as many copies as were acknowledged.
        if (world.ledger.of(key).destroyed - destroyedBefore >= copies) continue
        const entry = await world.timeline.finish(dhash.get(key, { what: 'the block' }), MINUTE_MS)
        if (entry === undefined || !toHex(entry.state).includes(id))
          world.violate(`the pin ${id.slice(0, 8)} was never removed, and has lost ${key.slice(0, 8)}`)
      }
    }
  }
}
