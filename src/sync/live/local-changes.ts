// What has changed in a folder on disk since it was last compared, and which of that is ready to be sent.

import type { Stamp, SyncParts } from '../api.ts'
import { diskPathOf, isPartialName, parentOf, sameStamp, stampOf, statIfReachable } from '../entries.ts'
import type { Focus } from '../focus.ts'
import { isRulesFile, type Ignores } from '../ignores.ts'
import type { SyncState } from '../sync-state.ts'
import { Yielder } from '../yielder.ts'
import { FolderWatch } from './folder-watch.ts'
import { MAX_PENDING_PATHS, OPEN_FILES_REST, OPEN_QUIET_MS, QUIET_MS } from './limits.ts'
import { PendingPaths } from './pending-paths.ts'

export class LocalChanges {
  readonly watch: FolderWatch
  readonly pending: PendingPaths
  /** Changes may have gone unreported, or the rules of what to ignore are new. */
  needsRescan = true
  private missedEvents = false
  private mounts: Set<string> | undefined
  /** Paths that have been unsettled for so long that they are compared as they are. */
  private readonly overdue = new Set<string>()
  private openFiles = { paths: new Set<string>(), goodUntil: -Infinity }
  /** The rules as the last round had them. */
  private ignores: Ignores | undefined

  /** `wake` is told how soon there will be something to take. */
  constructor(
    private readonly parts: Pick<SyncParts, 'fs' | 'clock' | 'signal'>,
    private readonly root: string,
    private readonly wake: (inMs: number) => void,
  ) {
    this.pending = new PendingPaths(parts.clock)
    this.watch = new FolderWatch(parts.fs, root, (path) => this.note(path))
  }

  /** While a file of rules is being saved it may be missing or half written, and what it keeps back would be sent. */
  get areRulesUnsettled(): boolean {
    for (const path of this.pending.keys()) if (isRulesFile(path)) return true
    return false
  }

  /** Starts afresh, as when the folder has come back. */
  reset(): void {
    this.missedEvents = this.needsRescan = true
    this.pending.clear()
    this.watch.clear()
  }

  /** Moves the paths that are quiet, and that differ from what was synced, into the focus. Says whether there were any. */
  async takeInto(focus: Focus, synced: SyncState, ignores: Ignores): Promise<boolean> {
    const { pending } = this
    const yielder = new Yielder(this.parts)
    let any = false
    this.overdue.clear()
    this.ignores = ignores
    this.noteMounts()
    for (const path of pending.due()) {
      if (yielder.isDue) await yielder.yieldNow()
      if (isRulesFile(path)) this.needsRescan = true
      const verdict = this.judge(path, synced, ignores)
      if (pending.isOverdue(path)) this.overdue.add(path)
      else if (verdict === 'unsettled') {
        pending.touch(path)
        continue
      }
      pending.delete(path)
      if (verdict !== 'same') focus.add(path)
      any ||= verdict !== 'same'
    }
    if (!this.needsRescan) return any
    if (this.missedEvents || this.watch.isPartial) this.watch.clear()
    this.missedEvents = this.needsRescan = false
    return (focus.whole = true)
  }

  /** For a file that a scan has found. */
  isUnsettled(path: string, entry: Stamp, synced: SyncState): boolean {
    const seen = synced.all.entries.get(path)
    if ((seen !== undefined && sameStamp(seen, entry)) || this.overdue.has(path)) return false
    return this.pending.has(path) || this.isBeingWritten(path, entry)
  }

  /** Asking the system is slow, so an answer is used for a moment: several times as long as it took. */
  isOpenForWriting(path: string): boolean {
    const { fs, clock } = this.parts
    const askedAt = clock.now()
    if (askedAt >= this.openFiles.goodUntil) {
      const paths = fs.openForWriting?.(this.root) ?? new Set()
      this.openFiles = { paths, goodUntil: clock.now() + OPEN_FILES_REST * (clock.now() - askedAt) }
    }
    return this.openFiles.paths.has(diskPathOf(this.root, path))
  }

  forgetOpenFiles(): void {
    this.openFiles.goodUntil = -Infinity
  }

  /** Whether something that was synced has gone a moment ago, so that more deletions may follow. */
  isDeleting({ all: { entries } }: SyncState): boolean {
    for (const path of this.pending.keys())
      if ((entries.has(path) || entries.has(`${path}/`)) && this.statOf(path) === undefined) return true
    return false
  }

  private noteMounts(): void {
    const [before, now] = [this.mounts, (this.mounts = this.parts.fs.mountsUnder?.(this.root) ?? new Set())]
    for (const path of before === undefined ? [] : [...before, ...now])
      if (before!.has(path) !== now.has(path)) this.note(path.slice(this.root.replace(/\/$/, '').length + 1))
  }

  private note(path: string | undefined): void {
    if (path !== undefined && this.isOfNoInterest(path)) return
    if (path !== undefined && this.pending.size < MAX_PENDING_PATHS) return this.wake(this.pending.touch(path))
    this.missedEvents = this.needsRescan = true
    this.wake(QUIET_MS.least)
  }

  /** An ignored file may never be quiet. If the rules have changed since, a rescan follows anyway. */
  private isOfNoInterest(path: string): boolean {
    const { ignores } = this
    if (isPartialName(path.slice(parentOf(path).length))) return true
    return ignores !== undefined && !isRulesFile(path) && isIgnored(ignores, path) && isIgnored(ignores, `${path}/`)
  }

  /** Most events are the echo of a pull, and this spares those a call to the ring. */
  private judge(path: string, { all: { entries } }: SyncState, ignores: Ignores): 'same' | 'changed' | 'unsettled' {
    const [found, folderKey] = [this.statOf(path), `${path}/`]
    if (found?.type !== 'folder') this.watch.remove(folderKey)
    if (found === undefined) return entries.has(path) || entries.has(folderKey) ? 'changed' : 'same'
    const [entry, isFolder] = [stampOf(found), found.type === 'folder']
    const seen = entries.get(isFolder ? folderKey : path)
    if (
      isFolder ? seen?.mode === entry.mode && this.watch.has(folderKey) : seen !== undefined && sameStamp(seen, entry)
    )
      return 'same'
    if (!entries.has(path) && !entries.has(folderKey) && isIgnored(ignores, isFolder ? folderKey : path)) return 'same'
    return !isFolder && this.isBeingWritten(path, entry) ? 'unsettled' : 'changed'
  }

  private isBeingWritten(path: string, { ctimeMs }: Stamp): boolean {
    const ageMs = Math.abs(this.parts.clock.wallMs() - ctimeMs)
    // The disk's times and this process's timers are not quite in step, so a path that has just come due must pass.
    return ageMs < QUIET_MS.least / 2 || (ageMs < OPEN_QUIET_MS && this.isOpenForWriting(path))
  }

  private statOf(path: string): ReturnType<typeof statIfReachable> {
    return statIfReachable(this.parts.fs, diskPathOf(this.root, path))
  }
}

/** If the rules cannot be read, the comparison says so. */
function isIgnored(ignores: Ignores, key: string): boolean {
  try {
    return ignores.has(key)
  } catch {
    return false
  }
}
