// Brings back what one volume has lost to a removal, a prune or a wiped root, from the roots that holders keep.

import { compare } from 'uint8arrays/compare'
import { UnavailableError } from '../errors.ts'
import { pastOf } from '../records/past.ts'
import { readRecord, type RecordStore } from '../records/store.ts'
import { survivors, type OpenedVersion } from '../records/versions.ts'
import { toHex } from '../ring/hash.ts'
import type { Row } from '../tables/chunks.ts'
import { diff } from '../tables/diff.ts'
import { dateOf } from '../tables/draft.ts'
import { mergeStates } from '../tables/merge.ts'
import { isPinned, mendRoot, readUnlessBroken, stateIn, unlessBroken } from '../tables/old-roots.ts'
import { Revival } from '../tables/revival.ts'
import { decodeState, type State } from '../tables/state.ts'
import type { TableStore } from '../tables/store.ts'
import { Tree } from '../tables/tree.ts'
import type { Undeleted } from './api.ts'
import { entriesIn } from './reserved.ts'
import { isVolume } from './store.ts'

export type Brought = Omit<Undeleted, 'id' | 'name'>

/** `intact`: it lacks nothing that hosts keep. `no root`, `no blocks`: hosts have emptied that from their trash. */
export type Miss = 'intact' | 'no root' | 'no blocks'

interface Options {
  w?: number | undefined
  signal?: AbortSignal | undefined
}

/** One volume's tables, and the roots that it has had. */
export class VolumePast {
  private constructor(
    private readonly store: RecordStore,
    private readonly tables: Record<'table' | 'uploads', TableStore>,
    private readonly current: OpenedVersion[],
    /** The present state, unless it is broken. */
    private readonly now: State | undefined,
    /** Those in which it was a volume, the latest first. */
    private readonly roots: Map<OpenedVersion, State>,
  ) {}

  static async read(store: RecordStore, tables: VolumePast['tables'], signal?: AbortSignal): Promise<VolumePast> {
    const { table } = tables
    // What this node has cached may have been freed since.
    table.root.chunks.forget()
    const now = await readUnlessBroken(store, table)
    const { current, all } = await pastOf(store, table.root.address(store).id, { what: 'the volume', signal })
    const roots = new Map<OpenedVersion, State>()
    for (const version of all) {
      const state = await stateIn(store, table, version)
      if (state !== undefined && isWhole(state)) roots.set(version, state)
    }
    return new VolumePast(store, tables, current, now, roots)
  }

  /** The volume as it is, unless it has been removed or wiped. */
  get standing(): State | undefined {
    return this.now !== undefined && isWhole(this.now) ? this.now : undefined
  }

  /** Whether hosts have any root to bring it back from. */
  get hasRoots(): boolean {
    return this.roots.size > 0
  }

  async undelete({ w, signal }: Options): Promise<Brought | Miss> {
    const { store, standing, now } = this
    const { table } = this.tables
    if (!this.hasRoots) return standing === undefined ? 'no root' : 'intact'
    // Shortening this period is one more way to prune.
    const keepMs = Math.max(standing?.keepMs ?? 0, ...[...this.roots.values()].map((root) => root.keepMs))
    const graceMs = Math.max(...[...this.roots.values()].map((root) => root.graceMs))
    const missing = await this.missingSnapshots(keepMs)
    const pinned = now !== undefined && (await isPinned(store, table, now))
    if (standing !== undefined && pinned && missing.rows.length === 0) return missing.lost ? 'no blocks' : 'intact'

    return Revival.run(store, table, w, async (revival) => {
      const snapshots: Row[] = []
      for (const row of missing.rows) {
        signal?.throwIfAborted()
        if (await revival.pinRows(row.cells[0]!.rows)) snapshots.push(row)
      }
      const last = standing === undefined ? await this.lastState(revival, snapshots) : undefined
      if (standing === undefined ? last === undefined : pinned && snapshots.length === 0) return 'no blocks'
      if (now === undefined) await mendRoot(store, table, this.current, decodeState(table.root.chunks), w)
      else if (!pinned) await revival.pinState(now)
      await this.mendUploads(w)

      await revival.commit(signal, async (draft) => {
        if (now !== undefined && isWhole(draft.state) !== (standing !== undefined))
          throw new UnavailableError('Another device has removed or undeleted the volume meanwhile. Try again.')
        // A broken root may have had a sound one beside it, which is then all that is needed.
        if (last !== undefined && !isWhole(draft.state)) await revival.restoreRows(draft, last.state)
        await revival.restoreSnapshots(draft, snapshots.toReversed())
        // The date is set even if the period is not changed, so that it outranks that of any removal.
        draft.amend({ keepMs, graceMs, keepSetAtMs: draft.dot.atMs })
      })
      const volume = last && { entries: await entriesIn(last.state.rows), atMs: last.atMs }
      const lostSnapshots = missing.rows.length - snapshots.length
      return { keepMs, ...(volume && { volume }), snapshots: snapshots.length, lostSnapshots }
    })
  }

  /** The snapshots of old roots that the volume lacks and would still keep, the newest first. */
  private async missingSnapshots(keepMs: number): Promise<{ rows: Row[]; lost: boolean }> {
    const present = this.now?.history ?? new Tree(this.tables.table.root.chunks, undefined)
    const found = new Map<string, Row>()
    let [later, lost] = [present, false]
    // Each history is compared with the one after it, from which it differs little.
    for (const { history } of this.roots.values()) {
      const compared = await unlessBroken(async () => {
        for await (const { key, before, after } of diff(later, history, () => (lost = true)))
          if (before.length === 0 && after[0]?.rows !== undefined)
            found.set(toHex(key), { key, cells: after.slice(0, 1) })
        return history
      })
      later = compared ?? later
    }
    const isOld = ({ cells }: Row): boolean => this.store.dhash.clock.provenAgeMs(dateOf(cells[0]!.dot)) >= keepMs
    let start: Uint8Array = new Uint8Array(0)
    for await (const row of present.rows({}, () => undefined)) {
      if (!isOld(row)) break
      start = row.key
    }
    // The newest snapshot from before the period is the state at its start, and is the last that a volume keeps.
    const rows: Row[] = []
    for (const row of [...found.values()].sort((a, b) => compare(b.key, a.key))) {
      if (compare(row.key, start) <= 0) break
      if ((await present.getUnlessLost(row.key)) === undefined) rows.push(row)
      if (isOld(row)) break
    }
    return { rows, lost }
  }

  /** The state before the removal, pinned, or if some of that is gone, the newest snapshot that is whole. */
  private async lastState(revival: Revival, snapshots: Row[]): Promise<{ state: State; atMs: number } | undefined> {
    const latest = survivors([...this.roots.keys()]).map((version) => this.roots.get(version)!)
    const merged = await unlessBroken(() => mergeStates(this.store, latest))
    const cell = snapshots[0]?.cells[0]
    if (merged !== undefined && isWhole(merged) && (await revival.pinRows(merged.rows.top)))
      return { state: merged, atMs: cell === undefined ? (merged.context[0]?.atMs ?? 0) : dateOf(cell.dot) }
    const base = merged ?? latest[0]!
    return (
      cell && { state: { ...base, rows: new Tree(base.rows.chunks, cell.rows), rowGaps: [] }, atMs: dateOf(cell.dot) }
    )
  }

  /** Unfinished uploads do not come back, but their table has to work. */
  private async mendUploads(w: number | undefined): Promise<void> {
    const { store } = this
    const { uploads } = this.tables
    if ((await readUnlessBroken(store, uploads)) !== undefined) return
    const record = await readRecord(store.dhash, uploads.root.address(store).id, { what: "the volume's uploads" })
    await mendRoot(store, uploads, record?.versions ?? [], decodeState(uploads.root.chunks), w)
  }
}

/** A volume always has a row, for its root folder. */
function isWhole(state: State): boolean {
  return isVolume(state) && state.rows.top !== undefined
}
