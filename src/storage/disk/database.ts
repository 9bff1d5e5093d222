import { chmodSync, rmSync } from 'node:fs'
import { DatabaseSync } from 'node:sqlite'
import { CHECKPOINT_BYTES, MAX_BATCH_BYTES, PAGE_CACHE_BYTES } from './limits.ts'
import type { Failure } from './messages.ts'

export const PAGE_BYTES = 4096

// Entries are apart from their contents so that listing reads no body, and so that bodies are appended in order
// instead of being scattered by their keys.
const FORMAT_1 = `
  CREATE TABLE entries (
    key BLOB PRIMARY KEY, digest BLOB NOT NULL, size INTEGER NOT NULL, content INTEGER NOT NULL, file INTEGER
  ) WITHOUT ROWID;
  CREATE TABLE contents (id INTEGER PRIMARY KEY, state BLOB, accounts TEXT, body BLOB);
  CREATE TABLE totals (account TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE labels (content INTEGER, label BLOB, even INTEGER, PRIMARY KEY (content, label, even)) WITHOUT ROWID;
  CREATE TABLE places (label BLOB, even INTEGER, key BLOB, PRIMARY KEY (label, even, key)) WITHOUT ROWID;
  CREATE TABLE buckets (id INTEGER PRIMARY KEY, tallies BLOB NOT NULL);
  CREATE TABLE discarded (file INTEGER PRIMARY KEY, key BLOB NOT NULL);
  CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB);
  CREATE TABLE counters (storedBytes INTEGER, entryCount INTEGER, settledBelow INTEGER, nextNumber INTEGER);
  INSERT INTO counters VALUES (0, 0, 0, 0);
`

// A new index is made by the same steps as an old one is upgraded, so that the two never differ.
const TO_FORMAT_2 = `
  ALTER TABLE counters ADD COLUMN commits INTEGER NOT NULL DEFAULT 1;
  ALTER TABLE meta ADD COLUMN checksum INTEGER;
  CREATE TABLE strays (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, state BLOB, accounts TEXT, labels TEXT NOT NULL,
    body BLOB, file INTEGER, fileBytes INTEGER NOT NULL
  );
`

/** Notes in an index that no trace of the node's values is outside their own table. `secure_delete` keeps that true. */
export const MARK_TIDY = 'PRAGMA user_version = 1'

/** Damage that this code has noticed, and SQLite has not. */
export class DamageError extends Error {}

const SQLITE_CAUSES: Record<number, Failure['cause']> = { 5: 'locked', 11: 'damaged', 13: 'full', 26: 'damaged' }
const SQLITE_IOERR = 10
const SQLITE_CANTOPEN = 14

/** Opens an index, takes its lock, and brings it to the present format. One that has that format is not written. */
export function openDatabase(path: string, create: boolean): DatabaseSync {
  const db = begin(path)
  try {
    if (db.prepare('SELECT 1 FROM sqlite_schema').get() === undefined) {
      if (!create) throw new DamageError('it had no tables')
      db.exec(FORMAT_1 + MARK_TIDY)
    }
    const hasColumn = db.prepare("SELECT 1 FROM pragma_table_info('counters') WHERE name = ?")
    if (hasColumn.get('nextNumber') === undefined) throw new DamageError('it had other tables')
    if (hasColumn.get('commits') === undefined) db.exec(TO_FORMAT_2)
    db.exec('COMMIT')
    return db
  } catch (error) {
    db.close()
    throw error
  }
}

/** Writes an empty index with only the tables that every format has. */
export function createFirstFormat(path: string): void {
  const db = begin(path)
  try {
    db.exec(`${FORMAT_1} COMMIT; PRAGMA wal_checkpoint(TRUNCATE)`)
  } finally {
    db.close()
  }
}

export function removeDatabase(path: string): void {
  for (const suffix of ['-wal', '-journal', '']) rmSync(path + suffix, { force: true })
}

function begin(path: string): DatabaseSync {
  const db = new DatabaseSync(path)
  try {
    // By path, since closing any descriptor of the file would drop its lock. The log takes the same mode.
    chmodSync(path, 0o600)
  } catch {
    // FAT and some network file systems have no modes.
  }
  try {
    db.exec('PRAGMA locking_mode = EXCLUSIVE')
    if (db.prepare('PRAGMA page_count').get()?.page_count === 0) {
      db.exec(`PRAGMA page_size = ${PAGE_BYTES}; PRAGMA auto_vacuum = FULL`)
    }
    db.exec(`
      PRAGMA journal_mode = WAL;
      PRAGMA synchronous = FULL;
      PRAGMA fullfsync = ON;
      PRAGMA secure_delete = ON;
      PRAGMA temp_store = MEMORY;
      PRAGMA cache_size = ${-PAGE_CACHE_BYTES / 1024};
      PRAGMA wal_autocheckpoint = ${CHECKPOINT_BYTES / PAGE_BYTES};
      PRAGMA journal_size_limit = ${CHECKPOINT_BYTES + MAX_BATCH_BYTES};
      BEGIN EXCLUSIVE;
    `)
    return db
  } catch (error) {
    db.close()
    throw error
  }
}

/** Sorts an error from SQLite. It reports some kinds of full disk as plain I/O errors, which `isTight` settles. */
export function causeOf(error: unknown, isTight: () => boolean): Failure['cause'] {
  if (error instanceof DamageError) return 'damaged'
  const code = ((error as { errcode?: number } | undefined)?.errcode ?? 0) & 0xff
  if ((code === SQLITE_IOERR || code === SQLITE_CANTOPEN) && isTight()) return 'full'
  return SQLITE_CAUSES[code] ?? 'other'
}
