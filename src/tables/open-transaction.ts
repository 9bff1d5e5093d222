// The `tx` that a user's transaction gets. Its writes stay in memory, where its own reads find them, until it returns.

import { InvalidInputError } from '../errors.ts'
import { guarded } from '../options.ts'
import type { ValueCodec } from '../records/api.ts'
import { toHex } from '../ring/hash.ts'
import type { TableChange, Transaction } from './api.ts'
import { Batch } from './batch.ts'
import type { Cell } from './chunks.ts'
import type { Change, Draft } from './draft.ts'
import { edit } from './edit.ts'
import { Reader, type DecodedRow } from './reader.ts'
import { SNAPSHOT_CALLS } from './signatures.ts'
import { Tree } from './tree.ts'

export class OpenTransaction<T> extends Reader<T> {
  private readonly batch: Batch<T>
  /** The rows, with the first `applied` of its changes. */
  private rows: Promise<Tree>
  private applied = 0
  private isOver = false

  constructor(
    private readonly draft: Draft,
    rows: Tree,
    codec: ValueCodec<T>,
  ) {
    super(() => this.rowsSoFar(), codec)
    this.batch = new Batch(codec, 'transaction')
    this.rows = Promise.resolve(rows)
  }

  get api(): Transaction<T, T> {
    return {
      ...guarded<Omit<Transaction<unknown>, 'put' | 'delete'>>('transaction', this as Reader<unknown>, SNAPSHOT_CALLS),
      put: (key, value) => this.add({ type: 'put', key, value }),
      delete: (key) => this.add({ type: 'delete', key }),
    } as Transaction<T, T>
  }

  get changes(): Change[] {
    return this.batch.changes
  }

  end(): void {
    this.isOver = true
  }

  protected override decode(tree: Tree, key: Uint8Array, cells: Cell[]): Promise<DecodedRow<T>> {
    return super.decode(
      tree,
      key,
      cells.map((cell) => this.draft.readable(cell)),
    )
  }

  private add(change: TableChange<T>): void {
    this.checkOpen()
    this.batch.add(change)
  }

  private async rowsSoFar(): Promise<Tree> {
    this.checkOpen()
    const { dot } = this.draft
    const changes = this.batch.changes.slice(this.applied)
    this.applied += changes.length
    if (changes.length === 0) return this.rows
    const rows = new Map(changes.map(({ key, value }) => [toHex(key), { key, cells: value ? [{ dot, value }] : [] }]))
    this.rows = this.rows.then(
      async (tree) => new Tree(tree.chunks, (await edit(tree, [...rows.values()])).top, tree.gaps),
    )
    return this.rows
  }

  private checkOpen(): void {
    if (this.isOver)
      throw new InvalidInputError(
        'The transaction has ended. Await everything that uses it, before its function returns.',
      )
  }
}
