import { statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { keepOwner } from '../owner.ts'

const LOCK_FILE = 'node.lock'

/**
 * Takes the data folder until the result is closed or the process dies. Node has no call that locks a file, so this
 * holds a transaction open on an empty database. The index's own lock would not do, as the index can be replaced.
 */
export function lockFolder(dataDir: string): DatabaseSync {
  const path = join(dataDir, LOCK_FILE)
  // Closing any descriptor of the file drops a lock that another engine in this process holds, so a sound one is not opened.
  const found = statSync(path, { throwIfNoEntry: false })
  if (found === undefined) {
    writeFileSync(path, '', { mode: 0o600, flag: 'a' })
    keepOwner(dataDir, path)
  } else if (found.size > 0) truncateSync(path)
  const lock = new DatabaseSync(path)
  try {
    lock.exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE')
    return lock
  } catch (error) {
    lock.close()
    throw error
  }
}
