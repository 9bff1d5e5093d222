import type { DatabaseSync, StatementSync } from 'node:sqlite'
import { crc32 } from 'node:zlib'
import { DamageError } from './database.ts'

/** Some releases of node:sqlite bind an empty array as NULL. A row that format 1 wrote has no checksum. */
export type ValueRow = { name: string; value: Uint8Array | null; checksum?: number | null }

/** The node's own values. SQLite does not notice damage to the last page of a long one, so each has a checksum. */
export class Values {
  readonly #get: StatementSync
  readonly #set: StatementSync
  readonly #names: StatementSync

  constructor(db: DatabaseSync) {
    this.#get = db.prepare('SELECT * FROM meta WHERE name = ?')
    this.#set = db.prepare('REPLACE INTO meta VALUES (?, ?, ?)')
    this.#names = db.prepare('SELECT name FROM meta')
  }

  get(name: string): Uint8Array | undefined {
    const row = this.#get.get(name) as ValueRow | undefined
    return row && valueIn(row)
  }

  set(name: string, value: Uint8Array): void {
    this.#set.run(name, value, checksumOf(value))
  }

  names(): string[] {
    return this.#names.all().map(({ name }) => name as string)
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
