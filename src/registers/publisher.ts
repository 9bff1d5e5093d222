// Writes the root that a register has chosen to its table's record, as an ordinary version. The root is signed, so any
// host can do that, and it does not matter if the transaction's own node has died.

import QuickLRU from 'quick-lru'
import { equals } from 'uint8arrays/equals'
import type { DHash } from '../dhash/dhash.ts'
import { NotAuthorizedError, UnavailableError } from '../errors.ts'
import { recordKey } from '../records/kind.ts'
import { toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import { REMEMBERED_REGISTERS } from './limits.ts'
import type { TableValue } from './pb/registers.ts'

export class Publisher {
  /** For each register, the stamp of the last value that this host has published. */
  private readonly published = new QuickLRU<Id, string>({ maxSize: REMEMBERED_REGISTERS })

  constructor(private readonly dhash: DHash) {}

  /** Returns the number of copies. It fails unless every proven read will find the root. */
  async publish(id: Id, { stamp, root }: TableValue, w?: number): Promise<number> {
    const { dhash } = this
    const key = recordKey(id)
    const entry = { state: root!, body: new Uint8Array(0) }
    // The table's transactions wait for this write, so hosts that are full take it too.
    const { copies, degraded } = await dhash.put(key, entry, { overlap: 'scope', frees: true, w })
    if (degraded && !dhash.isAlone(key))
      throw new UnavailableError(
        'Too few hosts answer for every reader to see a transaction. Retry when they are back.',
      )
    this.published.set(id, toHex(stamp))
    return copies
  }

  async publishIfNeeded(id: Id, value: TableValue): Promise<void> {
    if (!this.mayBeUnpublished(id, value)) return
    await this.publish(id, value)
  }

  /** Whether the table has a record which lacks this root, and has nothing that replaces it. */
  async isMissing(id: Id, value: TableValue): Promise<boolean> {
    if (!this.mayBeUnpublished(id, value)) return false
    const key = recordKey(id)
    const { state } = await this.dhash.getState(key, { what: "a table's root", overlap: 'scope' })
    return state !== undefined && !equals(this.dhash.parts.kinds.of(key).merge(state, value.root!), state)
  }

  /** Holders refuse a root once its writer is shut out or its lease is over, and that must not hold up the table. */
  private mayBeUnpublished(id: Id, { stamp, root }: TableValue): boolean {
    const { parts, clock } = this.dhash
    if (root === undefined || this.published.get(id) === toHex(stamp)) return false
    const kind = parts.kinds.of(recordKey(id))
    try {
      kind.checkWrite?.(root, clock.wallMs())
      return kind.hasLapsed?.(root, clock) !== true
    } catch (error) {
      if (error instanceof NotAuthorizedError) return false
      throw error
    }
  }
}
