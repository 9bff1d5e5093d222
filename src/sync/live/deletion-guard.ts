import type { Clock } from '../../time/clock.ts'
import { isFolderKey } from '../entries.ts'
import { MANY_DELETIONS } from '../limits.ts'
import type { SyncState } from '../sync-state.ts'
import { DELETION_WINDOW_MS, LARGE_DELETION, MAX_DELETION_GATHER_MS } from './limits.ts'

/** Keeps a deletion that looks like an accident from reaching the volume, and so every other folder, until the user says. */
export class DeletionGuard {
  /** Files and folders that have been deleted here, and wait for the user. */
  private readonly held = new Set<string>()
  /** Those that wait only for a deletion to end. */
  gathering: string[] = []
  private gatheringSince: number | undefined
  private confirmed = new Set<string>()
  private recent: { at: number; files: number }[] = []

  constructor(private readonly clock: Clock) {}

  get heldFiles(): string[] {
    return [...this.held].filter((key) => !isFolderKey(key))
  }

  /** Lets through those that are held now, and returns them. */
  confirm(): string[] {
    this.confirmed = new Set(this.release())
    this.recent = []
    return [...this.confirmed]
  }

  release(): string[] {
    const keys = [...this.held]
    this.held.clear()
    return keys
  }

  /** Call it once a push has gone through, or a file that comes back could be deleted again unasked. */
  forgetConfirmed(): void {
    this.confirmed.clear()
  }

  /**
   * Of the files that a push would delete, gives those that have to wait. `synced` covers what the push has compared,
   * so a held file that it covers and does not name has been put back, or deleted by someone else.
   */
  withhold(keys: string[], synced: SyncState, isDeleting: () => boolean): string[] {
    const now = this.clock.now()
    const asked = keys.filter((key) => !this.confirmed.has(key))
    const isGathering = asked.length > 0 && now - (this.gatheringSince ??= now) < MAX_DELETION_GATHER_MS && isDeleting()
    this.gathering = isGathering ? asked : []
    if (isGathering) return asked
    this.gatheringSince = undefined

    for (const key of this.held) if (synced.covers(key)) this.held.delete(key)
    // What is held stays so until the user says, however little of it is left, and over a restart too.
    const files = countedAmong(asked)
    const isHolding = synced.marks.holding === true && [...this.held, ...asked].some((key) => !isFolderKey(key))
    const holds = isHolding || (files > 0 && this.looksLikeAccident(files, synced))
    if (holds) for (const key of asked) this.held.add(key)
    else this.held.clear()
    synced.mark({ holding: holds || undefined })
    if (!holds && files > 0) this.recent.push({ at: now, files })
    return holds ? asked : []
  }

  private looksLikeAccident(files: number, { all }: SyncState): boolean {
    this.recent = this.recent.filter(({ at }) => at > this.clock.now() - DELETION_WINDOW_MS)
    const earlier = this.recent.reduce((sum, each) => sum + each.files, 0)
    let present = 0
    for (const key of all.entries.keys()) if (!isFolderKey(key)) present++
    const gone = earlier + files
    const empties = files > 1 && files >= present
    return empties || gone >= LARGE_DELETION || (gone >= MANY_DELETIONS && gone > (earlier + present) / 2)
  }
}

/** `git gc` packs a repository's objects and deletes them, which is no loss as long as the repository stays. */
function countedAmong(keys: string[]): number {
  const files = keys.filter((key) => !isFolderKey(key))
  return files.some((key) => key.endsWith('.git/HEAD'))
    ? files.length
    : files.filter((key) => !key.includes('.git/objects/')).length
}
