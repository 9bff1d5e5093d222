import type { DatabaseSync, StatementSync } from 'node:sqlite'
import type { Total } from '../engine.ts'
import { charge } from '../keys.ts'

/** What each account's entries come to, changed in the same transaction as they are. */
export class Accounts {
  /** What the open transaction adds. A batch usually has few accounts, so each is written once. */
  private readonly changes = new Map<string, number>()
  private readonly add: StatementSync
  private readonly dropIfEmpty: StatementSync
  private readonly largestStatement: StatementSync

  constructor(db: DatabaseSync) {
    this.add = db.prepare('INSERT INTO totals VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes')
    this.dropIfEmpty = db.prepare('DELETE FROM totals WHERE account = ? AND bytes = 0')
    this.largestStatement = db.prepare(
      'SELECT account, bytes FROM totals WHERE account >= ?1 AND account < ?1 || char(127) ORDER BY bytes DESC LIMIT ?2',
    )
  }

  charge(accounts: string | null | undefined, sizeBytes: number, sign: 1 | -1): void {
    charge(this.changes, { accounts, sizeBytes }, sign)
  }

  /** Writes the changes into the open transaction. */
  save(): void {
    for (const [account, bytes] of this.changes) {
      this.add.run(account, bytes)
      if (bytes < 0) this.dropIfEmpty.run(account)
    }
    this.changes.clear()
  }

  rolledBack(): void {
    this.changes.clear()
  }

  largest(prefix: string, limit: number): Total[] {
    this.save()
    return this.largestStatement.all(prefix, limit) as unknown as Total[]
  }
}
