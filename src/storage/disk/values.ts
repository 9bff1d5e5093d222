import type { DatabaseSync, StatementSync } from 'node:sqlite'
import { crc32 } from 'node:zlib'
import { DamageError } from './database.ts'

/** Some releases of node:sqlite bind an empty array as NULL. A row that format 1 wrote has no checksum. */
export type ValueRow = { name: string; value: Uint8Array | null; checksum?: number | null }

/** The name of a value that is set from when another is shredded until its traces are gone too. */
export const TRACES_LEFT = 'traces-left'

/** The node's own values. SQLite does not notice damage to the last page of a long one, so each has a checksum. */
export class Values {
  private readonly getStatement: StatementSync
  private readonly setStatement: StatementSync
  private readonly deleteStatement: StatementSync
  private readonly namesStatement: StatementSync

  constructor(db: DatabaseSync) {
    this.getStatement = db.prepare('SELECT * FROM meta WHERE name = ?')
    this.setStatement = db.prepare('REPLACE INTO meta VALUES (?, ?, ?)')
    this.deleteStatement = db.prepare('DELETE FROM meta WHERE name = ?')
    this.namesStatement = db.prepare('SELECT name FROM meta')
  }

  get(name: string): Uint8Array | undefined {
    const row = this.getStatement.get(name) as ValueRow | undefined
    return row && valueIn(row)
  }

  set(name: string, value: Uint8Array): void {
    this.setStatement.run(name, value, checksumOf(value))
  }

  delete(name: string): void {
    this.deleteStatement.run(name)
  }

  names(): string[] {
    return this.namesStatement.all().map(({ name }) => name as string)
  }
}

export function valueIn({ name, value, checksum }: ValueRow): Uint8Array {
  const bytes = value ?? new Uint8Array(0)
  if (typeof checksum === 'number' && checksum !== checksumOf(bytes))
    throw new DamageError(`the value "${name}" fails its checksum`)
  return bytes
}

function checksumOf(value: Uint8Array): number {
  return value.length === 0 ? 0 : crc32(value)
}
