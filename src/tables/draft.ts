import { concat } from 'uint8arrays/concat'
import { toHex } from '../ring/hash.ts'
import { sameChunk, type Cell, type ChunkWriter, type Dot, type Link, type Row } from './chunks.ts'
import { edit } from './edit.ts'
import { MAX_INLINE_BYTES } from './limits.ts'
import { joinDots, type State } from './merge.ts'
import type { Root } from './pb/tables.ts'
import type { Tree } from './tree.ts'

const NOTHING = new Uint8Array(0)

/** One change to a row. With no value it removes the key. */
export interface Change {
  key: Uint8Array
  value?: Uint8Array | undefined
  /** The CID of a file that the row keeps alive. */
  file?: Uint8Array | undefined
  /** The pin that the file has just been stored under. With none, it must be one that the table or a snapshot has. */
  pin?: string | undefined
}

/** The key of a snapshot in the history, or with no actor the least key at that time. */
export function snapshotKey(atMs: number, actor: Uint8Array = NOTHING): Uint8Array {
  const time = new Uint8Array(8)
  new DataView(time.buffer).setBigUint64(0, BigInt(Math.max(0, Math.floor(atMs))))
  return concat([time.subarray(2), actor.subarray(0, 4)])
}

/** A commit that is being put together. Each call in it sees the changes of those before it. */
export class Draft {
  /** Something other than the rows has changed, so it has to be committed even if none of them has. */
  amended = false
  /** Files that were stored under a pin which is not, or no longer, the generation's. */
  readonly strays: Cell[] = []
  /** It takes content that may be only under an older generation's pin. */
  borrows = false
  private rowsChanged = false
  /** The rows before any change. */
  private start: Tree
  private readonly pending = new Map<string, Row>()
  private readonly replaced = new Map<string, Dot>()

  constructor(
    /** Its rows lack the latest changes. `rows()` has them. */
    public state: State,
    readonly dot: Dot,
    private readonly writer: ChunkWriter,
  ) {
    this.start = state.rows
  }

  get changed(): boolean {
    return this.amended || this.rowsChanged
  }

  async rows(): Promise<Tree> {
    const rows = await edit(this.state.rows, [...this.pending.values()], (row) => this.noteReplaced(row))
    this.pending.clear()
    this.state = { ...this.state, rows }
    return rows
  }

  /** Each change replaces every version that its key has now. */
  change(changes: Change[]): void {
    for (const { key, value, file, pin } of changes) {
      const cell = value && {
        dot: this.dot,
        file,
        ...(value.length > MAX_INLINE_BYTES ? { value: NOTHING, block: this.writer.add(value) } : { value }),
      }
      if (cell?.file !== undefined && pin === undefined) this.borrows = true
      else if (cell?.file !== undefined && pin !== this.state.pins[0])
        this.strays.push({ dot: this.dot, value: NOTHING, file })
      this.pending.set(toHex(key), { key, cells: cell === undefined ? [] : [cell] })
      this.rowsChanged = true
    }
  }

  amend(fields: Partial<State>): void {
    const { keepMs, graceMs } = this.state
    this.state = { ...this.state, ...fields }
    if (this.state.keepMs !== keepMs) this.state.keepSetAtMs = this.dot.atMs
    if (this.state.graceMs !== graceMs) this.state.graceSetAtMs = this.dot.atMs
    this.start = fields.rows ?? this.start
    this.amended = true
  }

  async dropSnapshots(keys: Uint8Array[]): Promise<void> {
    const rows = keys.map((key) => ({ key, cells: [] }))
    this.amend({ history: await edit(this.state.history, rows, (row) => this.noteReplaced(row)), littered: true })
  }

  /** Hands every new chunk to the writer. */
  async finish(): Promise<Root> {
    const { dot, writer } = this
    const rows = writer.addTree((await this.rows()).top)
    const { keepMs } = this.state
    const history = await edit(this.state.history, keepMs === 0 ? [] : await this.snapshots(rows))
    const littered = this.state.littered || (this.rowsChanged && keepMs === 0)
    const context = joinDots([dot, ...this.replaced.values(), ...this.state.context])
    return { ...this.state, context, rows, history: writer.addTree(history.top), littered }
  }

  private async snapshots(rows: Link | undefined): Promise<Row[]> {
    const { dot, start, state } = this
    const snapshot = (atMs: number, top: Link | undefined): Row => ({
      key: snapshotKey(atMs, dot.actor),
      cells: [{ dot: { ...dot, atMs }, value: NOTHING, rows: top }],
    })
    const snapshots = this.rowsChanged ? [snapshot(dot.atMs, rows)] : []
    // No commit made the state that a merge gives, so the first to build on it has to keep it.
    if (!(await endsWith(state.history, start.top)))
      snapshots.push(snapshot((state.context[0]?.atMs ?? 0) + 1, this.writer.addTree(start.top)))
    return snapshots
  }

  /** The actor of an old row may have left the context, and without it a merge would take the row for a new one. */
  private noteReplaced({ cells }: Row): void {
    for (const { dot } of cells)
      this.replaced.set(`${toHex(dot.actor)} ${dot.counter}`, { ...dot, atMs: this.dot.atMs - 1 })
  }
}

/** Whether these rows are the newest snapshot. */
async function endsWith(history: Tree, rows: Link | undefined): Promise<boolean> {
  const newest = history.top && (await history.get(history.top.last))?.cells[0]?.rows
  return newest === undefined || rows === undefined ? newest === rows : sameChunk(newest, rows)
}
