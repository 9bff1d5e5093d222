import { MINUTE_MS } from '../limits.ts'
import type { RecordStore } from '../records/store.ts'
import { Routine } from '../time/routine.ts'
import { Turns } from '../time/turns.ts'
import { snapshotKey, type Draft } from './draft.ts'
import { Repinner } from './generations.ts'
import { MAX_BATCH } from './limits.ts'
import type { State } from './merge.ts'
import type { TableStore } from './store.ts'
import { Tree } from './tree.ts'

const SLOWEST_CHECK_MS = 60 * MINUTE_MS
/** How often a collection starts over because another writer's commit has brought an older pin back. */
const MAX_PASSES = 3

/** Frees what a table no longer reaches, by moving all that it does reach to a new pin, and then ending the old one. */
export class Collector {
  private routine: { of: RecordStore['dhash']; routine: Routine } | undefined
  private readonly turns = new Turns()

  constructor(private readonly table: TableStore) {}

  /** A writer looks in on the table for as long as it may have something to free. */
  plan(store: RecordStore, state: State, snapshots = state.history.top?.count ?? 0): void {
    const { parts } = store.dhash
    if (!store.author.keys.writable || this.routine?.of === store.dhash || parts.stopping.aborted) return
    if (!mayHaveLitter(state, snapshots)) return
    const everyMs = Math.min(Math.max(Math.min(state.graceMs, state.keepMs || Infinity) / 4, 100), SLOWEST_CHECK_MS)
    const stop = (): void => {
      routine.stop()
      parts.stopping.removeEventListener('abort', stop)
      if (this.routine?.routine === routine) this.routine = undefined
    }
    const run = async (): Promise<void> => {
      // A failure waits for the next look. Trying again sooner would repeat the walk.
      await this.collect(store).catch(parts.onError)
      const { state: after } = await this.table.head.read(store)
      if (
        mayHaveLitter(after, after.history.top?.count ?? 0) &&
        after.graceMs === state.graceMs &&
        after.keepMs === state.keepMs
      )
        return
      stop()
      this.plan(store, after)
    }
    const routine = new Routine(parts, { everyMs, gatherMs: 0, run })
    this.routine = { of: store.dhash, routine }
    parts.stopping.addEventListener('abort', stop)
    // A short-lived writer has to do its part too.
    routine.start(Math.min(everyMs, MINUTE_MS / 6))
  }

  /** Takes whichever steps are due. */
  collect(store: RecordStore): Promise<void> {
    return this.turns.run('', async () => {
      const { table } = this
      const due = ({ generationAtMs, graceMs }: State): boolean => store.wallMs() - generationAtMs >= graceMs
      const ripe = (state: State): boolean => state.littered && state.pins.length === 1 && due(state)
      await table.commit(undefined, (draft) => dropOldSnapshots(draft, store.wallMs()))
      const { state } = await table.head.read(store)
      if (state.pins.length > 1 && due(state)) return this.endOlderPins(store, state.pins[0]!)
      if (!ripe(state)) return
      await table.commit(undefined, async (draft) => {
        if (!ripe(draft.state)) return
        const { pins, generation } = draft.state
        const fresh = await table.pins.create(store)
        draft.amend({
          pins: [fresh, ...pins],
          generation: generation + 1,
          generationAtMs: store.wallMs(),
          littered: false,
        })
      })
    })
  }

  /** Empties the table, snapshots and all, and ends its pins. What another writer commits at the same time stays. */
  destroy(store: RecordStore): Promise<void> {
    return this.turns.run('', async () => {
      const { table } = this
      const records = await table.pins.read(store, (await table.head.read(store, true)).state.pins, true)
      await table.head.read(store, true)
      if (records.length === 0) return
      await table.commit(undefined, async (draft) => {
        const empty = new Tree((await draft.rows()).chunks, undefined)
        draft.amend({
          rows: empty,
          history: empty,
          pins: [],
          keepMs: 0,
          generation: draft.state.generation + 1,
          littered: false,
        })
      })
      await table.pins.rewrite(store, records, true)
    })
  }

  private async endOlderPins(store: RecordStore, pin: string): Promise<void> {
    const { table } = this
    const repinner = new Repinner(store, table.head.chunks, table.host.blocksOf, pin)
    const walk = async ({ rows, history }: State): Promise<void> => {
      await repinner.tree(rows.top)
      await repinner.tree(history.top)
    }
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const [current, ...older] = (await table.head.read(store)).state.pins
      if (current !== pin || older.length === 0) return
      // The pins are read first. A commit that the walk misses writes to its pin after this, and that outlives the removal.
      const records = await table.pins.read(store, older, true)
      await walk((await table.head.read(store, true)).state)
      const { result: dropped, receipt } = await table.commit(undefined, async (draft) => {
        if (draft.state.pins[0] !== pin) return false
        await draft.rows()
        await walk(draft.state)
        draft.amend({ pins: draft.state.pins.filter((other) => !older.includes(other)) })
        return true
      })
      if (!dropped || (receipt.degraded && store.dhash.parts.ring.cutOff)) return
      await table.pins.rewrite(store, records, true)
    }
  }
}

function mayHaveLitter({ littered, pins }: State, snapshots: number): boolean {
  return (littered && pins.length > 0) || pins.length > 1 || snapshots > 1
}

/** Keeps the state of every moment within the period, and so also the last snapshot from before it. */
async function dropOldSnapshots(draft: Draft, nowMs: number): Promise<void> {
  const { history, keepMs } = draft.state
  const old = (await history.count({ lt: snapshotKey(nowMs - keepMs) })) - Number(keepMs > 0)
  if (old <= 0) return
  const keys: Uint8Array[] = []
  for await (const { key } of history.rows({ limit: Math.min(old, MAX_BATCH.changes) })) keys.push(key)
  await draft.dropSnapshots(keys)
}
