/**
 * A volume can go back: its newest state may be on hosts that are away or gone, or some of its rows may be lost. To a
 * folder that looks just like someone's edits and deletions, and a pull would copy them over the only good files.
 *
 * So a folder keeps the checkpoint of the newest state that it has seen. If the volume no longer includes that, each
 * entry on which the two differ is marked as lost. A pull leaves such an entry alone, and a push sends it. The marks are
 * saved, so the folder can then follow the volume's present state, and still knows what it owes after an interruption.
 *
 * Such a folder cannot tell a lost entry from one that someone has deleted meanwhile. So its push says which version it
 * sends again, and a folder that has seen that version deleted or replaced does not take it for a new write.
 */
import { COPY_MARK } from '../volumes/path.ts'
import type { ListedEntry, ListedState, ListingQuery } from './api.ts'
import { isFolderKey, parentOf } from './entries.ts'
import { OUT_OF_REACH, shortened, WRITTEN_AGAIN, type SyncedEntry, type SyncState } from './sync-state.ts'

type ListedVersion = Pick<ListedEntry, 'version' | 'newer' | 'resends' | 'amongLost'>
type ListedVersions = Map<string, ListedVersion>

export function queryFor({ marks: { listed, newest, missed } }: SyncState): ListingQuery {
  return { since: listed, expected: [newest, missed].filter((checkpoint) => checkpoint !== undefined) }
}

/** Marks what the volume has lost, and says whether it is behind the folder. */
export function markLosses(
  synced: SyncState,
  listed: ListedVersions,
  state: ListedState,
  ringHasLost: boolean,
): boolean {
  const { newest, missed } = synced.marks
  const { expected } = queryFor(synced)
  const includes = (checkpoint: string): boolean => state.included[expected.indexOf(checkpoint)] === true
  // A state that has lost rows may include every commit, and still lack what was marked.
  if (missed !== undefined && includes(missed) && state.damage === undefined) forgetLosses(synced)
  const hadLosses = hasLosses(synced)
  // A state from before folders kept checkpoints proves nothing, so any reason for doubt counts.
  const behind = newest === undefined ? synced.entries.size > 0 && (state.stale || ringHasLost) : !includes(newest)
  const inDoubt = behind || state.damage !== undefined

  for (const [key, entry] of synced.entries) {
    const there = listed.get(key)
    // Where rows are lost and no commit is, a version from a later commit is an ordinary change. But among the lost
    // rows its writer may never have seen this folder's version, which would then have stayed beside it.
    const isOrdinary = there?.newer === true && there.amongLost !== true
    const { next, lost } = classify(key, entry, there, behind || (inDoubt && !isOrdinary))
    if (next !== entry.next || lost !== entry.lost) synced.set(key, { ...entry, next, lost })
  }
  const formerCopies = formerCopiesIn(synced, listed)
  for (const [key, cameBackAs] of deletionsIn(synced)) {
    const there = listed.get(key)
    if (there?.version === cameBackAs || cameBackAs === WRITTEN_AGAIN) continue
    if (cameBackAs.startsWith(OUT_OF_REACH) && (there === undefined || cameBackAs === OUT_OF_REACH + there.version))
      continue
    if (there === undefined) {
      if (cameBackAs !== '') synced.setDeleted(key)
    } else {
      // A version that is older than the last listing is no new write. It has come back, whether with a rollback or
      // because the chunk with its deletion was lost.
      const isOld = there.newer === false && !formerCopies.has(parentOf(key) + there.version)
      const cameBack = isOld || resendsOneOf(there, synced.deletedVersions.get(key))
      synced.setDeleted(key, cameBack ? there.version : WRITTEN_AGAIN)
    }
  }

  // If the checkpoint in `missed` comes back, all marks of loss are cleared. After a second rollback some marks would
  // be from the other one, and they cannot be told apart. So then no checkpoint is kept.
  if (!hasLosses(synced) || (behind && hadLosses)) synced.mark({ missed: undefined })
  else if (!hadLosses) synced.mark({ missed: newest })
  return behind
}

function classify(
  key: string,
  { version, next, lost, earlier = [], deleted }: SyncedEntry,
  there: ListedVersion | undefined,
  inDoubt: boolean,
): Pick<SyncedEntry, 'next' | 'lost'> {
  const now = there?.version ?? ''
  if (version === '' || now === version) return {}
  if (now !== next && resendsOneOf(there, deleted ? [...earlier, shortened(version)] : earlier)) return { lost: now }
  if (lost !== undefined || now === next) return { next, lost }
  if (!inDoubt) return { next: now }
  // The last listing had the folder's own version here, so a version that was written before that listing is an earlier one.
  if (there?.newer === false && next === undefined) return { lost: now }
  // So is one that this folder has had and replaced, though another folder may have just sent it again.
  if (earlier.includes(shortened(now))) return { lost: now }
  // Any other may be someone's work, so both are kept. A folder has no content to keep.
  return there !== undefined && isFolderKey(key) ? { next: now } : { lost: '' }
}

/**
 * A file whose name a folder takes is shown as a conflict copy, and gets its name back, with no new write, when that
 * folder goes. It must not pass for a deleted file that has come back. This gives the folder and version of each such copy.
 */
function formerCopiesIn({ entries }: SyncState, listed: ListedVersions): Set<string> {
  const former = new Set<string>()
  for (const [key, { version }] of entries)
    if (!listed.has(key) && COPY_MARK.test(key)) former.add(parentOf(key) + version)
  return former
}

function resendsOneOf(there: ListedVersion | undefined, versions: string[] = []): boolean {
  return there?.resends !== undefined && versions.includes(shortened(there.resends))
}

/** A copy, since setting a deletion moves it to the end of the map, where a loop would meet it again. */
function deletionsIn(synced: SyncState): [key: string, cameBackAs: string][] {
  return [...synced.deletions]
}

function isVersion(cameBackAs: string): boolean {
  return cameBackAs !== '' && cameBackAs !== WRITTEN_AGAIN && !cameBackAs.startsWith(OUT_OF_REACH)
}

export function hasLosses({ entries, deletions }: Pick<SyncState, 'entries' | 'deletions'>): boolean {
  for (const { lost } of entries.values()) if (lost !== undefined) return true
  for (const cameBackAs of deletions.values()) if (isVersion(cameBackAs)) return true
  return false
}

function forgetLosses(synced: SyncState): void {
  for (const [key, entry] of synced.entries)
    if (entry.lost !== undefined) synced.set(key, { ...entry, lost: undefined })
  for (const [key, cameBackAs] of deletionsIn(synced)) if (isVersion(cameBackAs)) synced.setDeleted(key)
}
