import type { DatabaseSync, StatementSync } from 'node:sqlite'
import type { Key, Label } from '../engine.ts'
import { MAX_BATCH_BYTES, MAX_BATCH_CALLS } from './limits.ts'
import type { Body, BodyFile, Stray } from './messages.ts'

type Row = {
  id: number
  key: Key | null
  state: Uint8Array | null
  accounts: string | null
  labels: string
  body: Uint8Array | null
  file: number | null
  fileBytes: number
}

/**
 * The table of strays: pieces of entries that a rebuild could not copy whole. Each waits here until it is identified.
 */
export class Strays {
  private readonly addStatement: StatementSync
  private readonly labelStatement: StatementSync
  private readonly forgetLabelsStatement: StatementSync
  private readonly firstStatement: StatementSync
  private readonly hasFileStatement: StatementSync
  private readonly removeStatement: StatementSync

  constructor(db: DatabaseSync) {
    this.addStatement = db.prepare(`INSERT OR IGNORE INTO strays VALUES (NULL, ?, ?, ?, '', ?, ?, ?)`)
    this.labelStatement = db.prepare(`UPDATE strays SET labels = labels || ? || ' ' WHERE key = ?`)
    this.forgetLabelsStatement = db.prepare(`UPDATE strays SET labels = ''`)
    this.firstStatement = db.prepare('SELECT * FROM strays ORDER BY id LIMIT ?')
    this.hasFileStatement = db.prepare('SELECT 1 FROM strays WHERE key = ? AND file = ?')
    this.removeStatement = db.prepare('DELETE FROM strays WHERE id = ?')
  }

  /** If a stray with this key is there already, the new one is ignored. */
  add({ key, state, accounts, body }: Omit<Stray, 'id' | 'labels'>): void {
    const [bytes, file] = body instanceof Uint8Array ? [body, undefined] : [null, body]
    this.addStatement.run(
      key ?? null,
      state ?? null,
      accounts ?? null,
      bytes,
      file?.number ?? null,
      file?.lengthBytes ?? 0,
    )
  }

  label(key: Key, label: Label): void {
    this.labelStatement.run(label, key)
  }

  forgetLabels(): void {
    this.forgetLabelsStatement.run()
  }

  /** About one batch of them. */
  first(): Stray[] {
    const strays: Stray[] = []
    let bytes = 0
    for (const row of this.firstStatement.iterate(MAX_BATCH_CALLS) as Iterable<Row>) {
      const body: Body =
        row.file === null ? (row.body ?? new Uint8Array(0)) : { number: row.file, lengthBytes: row.fileBytes }
      const labels = row.labels.split(' ').slice(0, -1)
      const { id, key, state, accounts } = row
      strays.push({
        id,
        key: key ?? undefined,
        state: state ?? undefined,
        accounts: accounts ?? undefined,
        labels,
        body,
      })
      bytes += (state?.length ?? 0) + (row.body?.length ?? 0)
      if (bytes >= MAX_BATCH_BYTES) break
    }
    return strays
  }

  hasFile({ key, number }: BodyFile): boolean {
    return this.hasFileStatement.get(key, number) !== undefined
  }

  remove(id: number): void {
    this.removeStatement.run(id)
  }
}
