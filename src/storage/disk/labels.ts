import type { DatabaseSync, StatementSync } from 'node:sqlite'
import type { Key, Label, Labelled } from '../engine.ts'
import { MAX_LABEL_DIGITS } from '../keys.ts'

/** A row's label as hex digits. */
export const DIGITS = 'substr(lower(hex(label)), 1, 2 * length(label) - 1 + even)'

/**
 * The index of labels, in two tables. `places` is sorted by label and key, which is the order that `find` reads.
 * `labels` lists each entry's labels under the entry's row number in `contents`. Those numbers rise, so a new entry
 * appends to `labels`, and only its write to `places` lands on a random page.
 */
export class Labels {
  private readonly ofEntry: StatementSync
  private readonly addLabel: StatementSync
  private readonly addPlace: StatementSync
  private readonly removeLabel: StatementSync
  private readonly removePlace: StatementSync
  private readonly findStatement: StatementSync

  constructor(db: DatabaseSync) {
    this.ofEntry = db.prepare(`SELECT ${DIGITS} AS digits FROM labels WHERE content = ?`)
    this.addLabel = db.prepare('INSERT OR IGNORE INTO labels VALUES (?, unhex(?), ?)')
    this.addPlace = db.prepare('INSERT OR IGNORE INTO places VALUES (unhex(?), ?, unhex(?))')
    this.removeLabel = db.prepare('DELETE FROM labels WHERE content = ? AND label = unhex(?) AND even = ?')
    this.removePlace = db.prepare('DELETE FROM places WHERE label = unhex(?) AND even = ? AND key = unhex(?)')
    this.findStatement = db.prepare(`
      SELECT ${DIGITS} AS digits, lower(hex(key)) AS hex FROM places
      WHERE (label, even, key) > (unhex(?), ?, unhex(?)) AND label <= unhex(?) ORDER BY label, even, key LIMIT ?`)
  }

  add(key: Key, content: number, labels: Iterable<Label>): void {
    for (const label of labels) {
      const [bytes, even] = columnsOf(label)
      this.addLabel.run(content, bytes, even)
      this.addPlace.run(bytes, even, key)
    }
  }

  /** Writes only the difference from what the entry has. */
  replace(key: Key, content: number, labels: Label[]): void {
    const missing = new Set(labels)
    for (const { digits } of this.ofEntry.all(content) as Array<{ digits: Label }>) {
      if (missing.delete(digits)) continue
      const [bytes, even] = columnsOf(digits)
      this.removeLabel.run(content, bytes, even)
      this.removePlace.run(bytes, even, key)
    }
    this.add(key, content, missing)
  }

  find(prefix: Label, after: Labelled, limit: number): Labelled[] {
    const rows = this.findStatement.all(
      ...columnsOf(after.label),
      after.key,
      prefix.padEnd(MAX_LABEL_DIGITS, 'f'),
      limit,
    )
    return (rows as Array<{ digits: Label; hex: Key }>).map(({ digits, hex }) => ({ label: digits, key: hex }))
  }
}

/**
 * A label is stored as bytes. One with an odd number of digits is padded with a zero, so `abc` and `abc0` have the same
 * bytes. The `even` flag tells them apart, and sorts the shorter first.
 */
function columnsOf(label: Label): [bytes: string, even: number] {
  return label.length % 2 === 0 ? [label, 1] : [`${label}0`, 0]
}
