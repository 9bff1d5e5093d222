import { MINUTE_MS } from '../limits.ts'
import { describePin } from '../pins/pin-record.ts'
import type { RecordStore } from '../records/store.ts'
import { coverage } from '../records/versions.ts'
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
    // The routine must not hold the state, whose chunks may be in memory.
    const { graceMs, keepMs } = state
    const everyMs = Math.min(Math.max(Math.min(graceMs, keepMs || Infinity) / 4, 100), SLOWEST_CHECK_MS)
    const stop = (): void => {
      routine.stop()
      parts.stopping.removeEventListener('abort', stop)
      if (this.routine?.routine === routine) this.routine = undefined
    }
    const run = async (): Promise<void> => {
      // A failure waits for the next look. Trying again sooner would repeat the walk.
      await this.collect(store).catch(parts.onError)
      const { state: after } = await this.table.head.read(store)
      if (mayHaveLitter(after, after.history.top?.count ?? 0) && after.graceMs === graceMs && after.keepMs === keepMs)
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
      await table.commit(undefined, (draft) => dropOldSnapshots(draft, store.wallMs()))
      await this.startGeneration(store)
      const { state } = await table.head.read(store)
      if (state.pins.length < 2) return
      const repinner = new Repinner(store, table.head.chunks, table.host.blocksOf, state.pins[0]!)
      if (state.unwalked.length > 0) await this.startGrace(repinner, state)
      else if (graceIsOver(store, state, repinner.pin)) await this.endOlderPins(store, repinner, state)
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

  private async startGeneration(store: RecordStore): Promise<void> {
    const { table } = this
    await table.commit(undefined, async (draft) => {
      const { littered, pins, generation, generationAtMs, graceMs } = draft.state
      if (!littered || pins.length !== 1 || store.wallMs() - generationAtMs < graceMs) return
      draft.amend({
        pins: [await table.pins.create(store), ...pins],
        generation: generation + 1,
        generationAtMs: draft.dot.atMs,
        littered: false,
        unwalked: [draft.dot],
      })
    })
  }

  /** The first walk. Whatever it leaves under the older pins alone was replaced before the grace period began. */
  private async startGrace(repinner: Repinner, state: State): Promise<void> {
    await repinner.walk(state)
    const walked = coverage(state.context)
    await this.table.commit(undefined, (draft) => {
      const { pins, unwalked } = draft.state
      if (pins[0] === repinner.pin && unwalked.some(walked))
        draft.amend({ unwalked: unwalked.filter((dot) => !walked(dot)), walkedAtMs: draft.dot.atMs })
    })
  }

  /** The second walk. It is outside any commit, as this node's writes would wait for it there. */
  private async endOlderPins(store: RecordStore, repinner: Repinner, start: State): Promise<void> {
    const { table } = this
    const older = start.pins.slice(1)
    // Most of the work comes first, so that few commits fall between reading the pins and ending them.
    await repinner.walk(start)
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      // The pins are read first. A commit that the walk misses writes to its pin after this, and that outlives the removal.
      const records = await table.pins.read(store, older, true)
      const inForce = records.filter((record) => describePin(store, record).state !== 'removed')
      const { state } = await table.head.read(store, true)
      if (inForce.length === 0 && !state.pins.some((pin) => older.includes(pin))) return
      if (!graceIsOver(store, state, repinner.pin)) return
      await repinner.walk(state)
      const { result: dropped, receipt } = await table.commit(undefined, (draft) => {
        if (!graceIsOver(store, draft.state, repinner.pin)) return false
        draft.amend({ pins: draft.state.pins.filter((pin) => !older.includes(pin)) })
        return true
      })
      if (!dropped || (receipt.degraded && store.dhash.parts.ring.cutOff)) return
      await table.pins.rewrite(store, inForce, true)
    }
  }
}

function graceIsOver(store: RecordStore, { pins, unwalked, walkedAtMs, graceMs }: State, pin: string): boolean {
  return pins[0] === pin && unwalked.length === 0 && store.wallMs() - walkedAtMs >= graceMs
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
