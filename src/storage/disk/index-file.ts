import { existsSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf } from '../../errors.ts'
import { keepOwner } from '../owner.ts'
import { listBodyFiles } from './body-files.ts'
import { hasLog, hasPages, DamagedIndex } from './damaged-index.ts'
import { causeOf, DamageError, openDatabase, removeDatabase } from './database.ts'
import { isFullDisk, syncFolderNow } from './flush.ts'
import { MAX_CHECKED_INDEX_BYTES, RESERVE_BYTES } from './limits.ts'
import type { Failure, FilesInUse, Rebuilt, Setup } from './messages.ts'
import { readState, writeState } from './node-state.ts'
import { Rebuild } from './rebuild.ts'
import { Reserve } from './reserve.ts'
import { freeBytes } from './space.ts'
import { Tables } from './tables.ts'
import { wipeUnusedBytes } from './unused-bytes.ts'
import { TRACES_LEFT } from './values.ts'

/** At start, no write is under way. */
const NONE_IN_USE: FilesInUse = { unsettled: [], nextNumber: Infinity }

/** The index can be read, but is older than the rest of the folder, as when it was restored from a backup. */
class OutdatedError extends DamageError {}

/** The index as files on the disk: it opens it, replaces it when it is damaged, and keeps the copy of the node's values. */
export class IndexFile {
  readonly reserve: Reserve
  /** Set if the index had to be rebuilt before it could be opened. */
  readonly rebuiltAtStart: Rebuilt | undefined
  /** Set if it was found damaged at the start, and has to serve as it is for want of room to rebuild it. */
  readonly damagedAtStart: boolean = false
  private readonly setup: Setup
  private readonly path: string
  private readonly bodiesDir: string
  private openTables: Tables | undefined
  /** How many commits the index had made when the node's state was last saved. */
  private savedCommits: number | undefined

  /** Call it only while holding the folder's lock. */
  constructor(setup: Setup) {
    const { dataDir, storeDir } = setup
    this.setup = setup
    this.path = join(storeDir, 'index.db')
    this.bodiesDir = join(storeDir, 'bodies')
    this.reserve = new Reserve(dataDir, storeDir)
    keepOwner(dataDir, storeDir)
    this.finishReplacing()
    let usable = false
    try {
      this.withRoom(() => this.openAndInspect())
      usable = true
      if (this.isSmall()) this.check()
    } catch (damage) {
      if (this.failureOf(damage).cause !== 'damaged') throw damage
      try {
        this.rebuiltAtStart = this.rebuild(messageOf(damage), NONE_IN_USE, damage instanceof OutdatedError)
      } catch (error) {
        if (!usable || this.failureOf(error).cause !== 'full') throw error
        this.damagedAtStart = true
      }
    }
    try {
      if (this.tables.values.get(TRACES_LEFT) !== undefined) this.removeTraces()
    } catch {
      // The node has to start even so, and the next start tries again.
    }
    this.saveState(true)
    this.reserve.fill(this.tables.counters.entryCount)
  }

  /** After a rebuild that failed, this opens the damaged index again, so that what is sound in it is still served. */
  get tables(): Tables {
    return (this.openTables ??= this.open(false))
  }

  /** Throws if SQLite finds a fault. A large index is checked without its bodies, which the scrub reads. */
  check(): void {
    this.tables.check(this.isSmall())
  }

  /** Replaces the index by one with all that can be salvaged. A crash at any point leaves the old one or the new one. */
  rebuild(reason: string, inUse: FilesInUse, outdated = false): Rebuilt {
    this.closeTables()
    const draft = `${this.path}.draft`
    const outcome = this.withRoom(() => {
      removeDatabase(draft)
      const oldIndex = new DamagedIndex(this.path)
      try {
        const sources = { oldIndex, inUse, outdated, state: readState(this.setup.dataDir) }
        const db = openDatabase(draft, true)
        try {
          return new Rebuild(db, { ...sources, files: listBodyFiles(this.bodiesDir) }).run()
        } finally {
          db.close()
        }
      } catch (error) {
        removeDatabase(draft)
        throw error
      } finally {
        oldIndex.close()
      }
    })
    renameSync(draft, `${this.path}.new`)
    syncFolderNow(this.setup.storeDir)
    this.finishReplacing(outcome.entriesLost || outcome.valuesLost)
    this.saveState(true)
    return { reason, ...outcome }
  }

  /** Whether a value has a copy outside the index. */
  isCopied(name: string): boolean {
    return !this.setup.uncopiedValues.some((prefix) => name.startsWith(prefix))
  }

  /** Brings the copy of the node's values, and the count of commits, up to date. Says whether that could be done. */
  saveState(mayUseReserve: boolean): boolean {
    try {
      if (this.tables.counters.commits === this.savedCommits) return true
      if (mayUseReserve) this.withRoom(() => this.copyState())
      else this.copyState()
      return true
    } catch {
      // The values are safe in the index. A rebuild prefers the index to the copy whenever the index is newer.
      return false
    }
  }

  /** Removes what deleted values have left behind in any file. It is safe to cut short, and to do again. */
  removeTraces(): void {
    // Nothing can be picked out of a damaged index with certainty, so it goes whole, as does an unfinished rebuild.
    for (const suffix of ['.damaged', '.draft']) removeDatabase(this.path + suffix)
    this.withRoom(() => this.copyState())
    this.withRoom(() => this.tables.emptyLog())
    const roots = this.tables.rootsWithTraces()
    // SQLite would write the traces back from its cache of pages.
    this.closeTables()
    wipeUnusedBytes(this.path, roots)
    syncFolderNow(this.setup.storeDir)
    this.withRoom(() => this.tables.noteTracesGone())
    this.saveState(true)
  }

  /** Does the work, with room from the reserve if it fails for lack of any. */
  withRoom<T>(work: () => T): T {
    return this.reserve.lendAsNeeded(work, (error) => this.failureOf(error).cause === 'full')
  }

  failureOf(error: unknown): Failure {
    return failureOf(error, this.setup.storeDir)
  }

  close(): void {
    this.saveState(true)
    this.closeTables()
  }

  private copyState(): void {
    const { counters, values } = this.tables
    const names = values.names().filter((name) => this.isCopied(name))
    writeState(this.setup.dataDir, { ...counters, values: new Map(names.map((name) => [name, values.get(name)!])) })
    this.savedCommits = counters.commits
  }

  private open(create: boolean): Tables {
    if (!create && !hasPages(this.path)) throw new DamageError('it was missing or empty')
    // SQLite gives its log the owner and mode of the database.
    writeFileSync(this.path, '', { flag: 'a', mode: 0o600 })
    keepOwner(this.setup.dataDir, this.path)
    const db = openDatabase(this.path, create)
    try {
      return new Tables(db)
    } catch (error) {
      db.close()
      throw error
    }
  }

  /** Looks for the losses that SQLite does not notice by itself. */
  private openAndInspect(): void {
    this.closeTables()
    const state = readState(this.setup.dataDir)
    const hadLog = hasLog(this.path)
    const isNew = state?.commits === 0 && listBodyFiles(this.bodiesDir).length === 0
    const tables = (this.openTables = this.open(isNew))
    const { commits, nextNumber } = tables.counters
    this.savedCommits = state?.commits
    if (commits < (state?.commits ?? 0)) throw new OutdatedError('it was older than the rest of the folder')
    // Body files that the index has never heard of suggest an old index. A crash leaves such files too, but a crash
    // also leaves SQLite's write-ahead log.
    if (state === undefined && !hadLog && listBodyFiles(this.bodiesDir).some(({ number }) => number >= nextNumber))
      throw new OutdatedError('it lacked the newest bodies')
    if (!existsSync(this.bodiesDir) && tables.hasFiles()) throw new DamageError('the folder of bodies was missing')
    tables.ledger()
    for (const name of tables.values.names()) tables.values.get(name)
  }

  /**
   * Moves a finished `index.db.new` into place, if there is one. If the rebuild lost something, the old index may hold
   * the only copy, so it is kept as `index.db.damaged` for a person to look into.
   */
  private finishReplacing(keepOld = true): void {
    const [path, replacement, kept] = [this.path, `${this.path}.new`, `${this.path}.damaged`]
    if (!existsSync(replacement)) return
    for (const suffix of ['-wal', '']) {
      if (keepOld && existsSync(path + suffix) && statSync(path + suffix).size > 0) {
        renameSync(path + suffix, kept + suffix)
        keepOwner(this.setup.dataDir, kept + suffix)
      } else rmSync(path + suffix, { force: true })
    }
    // SQLite would apply the old write-ahead log to the new index, so its removal is flushed before the rename.
    syncFolderNow(this.setup.storeDir)
    keepOwner(this.setup.dataDir, replacement)
    renameSync(replacement, path)
    syncFolderNow(this.setup.storeDir)
  }

  private isSmall(): boolean {
    return statSync(this.path).size <= MAX_CHECKED_INDEX_BYTES
  }

  private closeTables(): void {
    this.openTables?.close()
    this.openTables = undefined
  }
}

export function failureOf(error: unknown, storeDir: string): Failure {
  const cause = isFullDisk(error) ? 'full' : causeOf(error, () => freeBytes(storeDir) < RESERVE_BYTES)
  return { cause, message: messageOf(error) }
}
