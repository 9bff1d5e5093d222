import { concat } from 'uint8arrays/concat'
import { toHex } from '../ring/hash.ts'
import type { Cell, ChunkWriter, Dot, Row } from './chunks.ts'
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
  private readonly pending = new Map<string, Row>()
  private readonly replaced = new Map<string, Dot>()

  constructor(
    /** Its rows lack the latest changes. `rows()` has them. */
    public state: State,
    readonly dot: Dot,
    private readonly writer: ChunkWriter,
  ) {}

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
    this.state = { ...this.state, ...fields }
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
    let { history, littered } = this.state
    if (this.rowsChanged && this.state.keepMs === 0) littered = true
    else if (this.rowsChanged)
      history = await edit(history, [{ key: snapshotKey(dot.atMs, dot.actor), cells: [{ dot, value: NOTHING, rows }] }])
    const context = joinDots([dot, ...this.replaced.values(), ...this.state.context])
    return { ...this.state, context, rows, history: writer.addTree(history.top), littered }
  }

  /** The actor of an old row may have left the context, and without it a merge would take the row for a new one. */
  private noteReplaced({ cells }: Row): void {
    for (const { dot } of cells)
      this.replaced.set(`${toHex(dot.actor)} ${dot.counter}`, { ...dot, atMs: this.dot.atMs - 1 })
  }
}
