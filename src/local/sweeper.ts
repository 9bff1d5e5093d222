// Deletes the blocks that none of a replica's roots leads to. One sweep notes them and a later one deletes them, so a
// reader of an older state has time to finish. No write rests on that time: writes hold off deletions while they run.

import type { Address } from '../records/author.ts'
import { AREAS } from '../records/kind.ts'
import { fromHex, toHex } from '../ring/hash.ts'
import type { Id } from '../ring/id.ts'
import type { Clock } from '../time/clock.ts'
import { BlockWalk, type ReplicaTable } from './block-walk.ts'
import { BLOCKS_AT_ONCE, GARBAGE_GRACE_MS, MAX_GARBAGE_BLOCKS, SWEEP_AFTER } from './limits.ts'
import { Garbage } from './pb/local.ts'
import { forEach, namesIn, type Replica } from './replica.ts'

const KINDS = ['block', 'absent'] as const

export class Sweeper {
  /** How many more sweeps are due at once, because a write has found no room. It takes one to note and one to delete. */
  private urgent = 0
  /** What the last sweep left, as last read. Its row may be large, and every exchange asks whether another is due. */
  private last: Garbage | undefined

  constructor(
    private readonly replica: Replica,
    private readonly clock: Clock,
    private readonly tableAt: (address: Address) => Promise<ReplicaTable>,
  ) {}

  get isUrgent(): boolean {
    return this.urgent > 0
  }

  onFull(): void {
    this.urgent ||= 2
  }

  /** Call it in the replica's turn, so that nothing is being sent or taken in. */
  async sweepIfDue(): Promise<void> {
    const { replica, clock } = this
    const { store } = replica
    const row = replica.rowName('garbage')
    if (this.last !== undefined && !this.isDue(this.last)) return
    const last = (this.last = Garbage.decode((await store.get(row)) ?? new Uint8Array(0)))
    if (!this.isDue(last)) return

    const live = new Set<Id>()
    const mark = this.marker(live)
    await mark()
    const deleteUnused = async (): Promise<void> => {
      // This second pass reads only what was committed during the first, so writes wait briefly.
      // A revoked token does not open what a newer one has written here, and must not take that for garbage.
      if (!(await mark())) return
      const unused = last.ids.map((id) => toHex(id)).filter((id) => !live.has(id))
      await forEach(unused, BLOCKS_AT_ONCE, (id) =>
        Promise.all(KINDS.map((kind) => store.delete(replica.rowName(kind, id)))),
      )
    }
    if (last.ids.length > 0 && !(await replica.whenQuiet(deleteUnused))) return

    const ids: Uint8Array[] = []
    for (const prefix of KINDS.map((kind) => replica.rowName(kind))) {
      for await (const name of namesIn(store, 'all', prefix)) {
        if (ids.length === MAX_GARBAGE_BLOCKS) break
        if (!live.has(name.slice(prefix.length))) ids.push(fromHex(name.slice(prefix.length)))
      }
    }
    replica.addedBlocks = 0
    this.urgent = Math.max(0, this.urgent - 1)
    const atMs = Math.max(0, Math.floor(clock.wallMs()))
    await store.put(row, Garbage.encode({ atMs, ids, liveBlocks: live.size }), { frees: true })
    this.last = undefined
  }

  private isDue({ atMs, ids, liveBlocks }: Garbage): boolean {
    // The clock may have been set back.
    const sinceMs = Math.abs(this.clock.wallMs() - atMs)
    if (this.isUrgent) return sinceMs >= GARBAGE_GRACE_MS.full
    const hasGrown = this.replica.addedBlocks > liveBlocks * SWEEP_AFTER.share
    return sinceMs >= (ids.length > 0 || hasGrown ? GARBAGE_GRACE_MS.usual : SWEEP_AFTER.ms)
  }

  /** Gives a function that adds to `live` whatever the roots lead to at that moment, and says if that is all. */
  private marker(live: Set<Id>): () => Promise<boolean> {
    const { replica } = this
    const visit = async (id: Id, hasLinks: boolean): Promise<boolean> => {
      live.add(id)
      return hasLinks && replica.hasBlock(id)
    }
    const walks = new Map<string, { table: ReplicaTable; walk: BlockWalk }>()
    return async () => {
      for await (const address of replica.addresses('all', toHex(Uint8Array.of(AREAS.table)))) {
        const { versions, unsent } = await replica.record(address)
        // The ring keeps the snapshots that it has. Those that are yet to be sent are nowhere else.
        const intoSnapshots = unsent.length > 0
        const name = `${address.id} ${intoSnapshots}`
        const table = walks.get(name)?.table ?? (await this.tableAt(address))
        const walk = walks.get(name)?.walk ?? new BlockWalk(table, visit, intoSnapshots)
        walks.set(name, { table, walk })
        for (const state of await table.statesOf(versions)) await walk.root(state)
      }
      return ![...walks.values()].some(({ table }) => table.hasUnopened)
    }
  }
}
