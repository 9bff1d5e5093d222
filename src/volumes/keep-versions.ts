// Every commit of a volume passes its changes through here, whichever call made them. With versioning, each write is
// stamped as a new version, what it replaces moves to a reserved row, and a removal leaves a delete marker.

import { equals } from 'uint8arrays/equals'
import { fromString } from 'uint8arrays/from-string'
import { TooLargeError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import { toHex } from '../ring/hash.ts'
import { dateOf, type Change, type Draft } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { itemIn, type Item } from './item.ts'
import { MAX_COMMIT } from './limits.ts'
import { noteChanges, noteRemovals, notesOf, type Notes } from './notes.ts'
import { newObject } from './object-rows.ts'
import type { Versioning } from './objects-api.ts'
import { Entry } from './pb/volumes.ts'
import { hasReserved, isReserved } from './reserved.ts'
import { idOf, keeping, keptKey, NULL_ID, VERSIONING_KEY, versioningIn, versionsIn } from './version-rows.ts'

/** A change to a file's row, with what it means for the file's versions. */
export interface FileChange extends Change {
  /** It changes the mode, time or metadata of the current version, and makes no new one. */
  amends?: boolean
  /** For a removal: it leaves a delete marker even if nothing was there, as in S3. */
  alwaysMarks?: boolean
  notes?: Notes | undefined
  /** The version, in the same rows, whose notes it gets unless `notes` has others. */
  notesFrom?: Item | undefined
}

/** What a volume's next write gets. It has none if versioning has never been enabled. */
export type Stamp = Pick<Entry, 'stamp' | 'isNull'>

export async function needsKeeping(draft: Draft, changes: FileChange[]): Promise<boolean> {
  const addsNotes = changes.some(({ notes }) => (notes?.tags ?? notes?.parts) !== undefined)
  return addsNotes || hasReserved(await draft.rowsWithGaps())
}

/** A commit is dated after every commit that it has seen, and counts its changes. So stamps sort as the writes were made. */
export async function nextStamp(draft: Draft): Promise<Stamp | undefined> {
  const versioning = await versioningOf(draft)
  if (versioning === undefined) return undefined
  const { atMs, actor } = draft.dot
  const digits = (count: number, length: number): string => Math.floor(count).toString(16).padStart(length, '0')
  const stamp = digits(atMs, 12) + digits(draft.edits, 6) + toHex(actor.subarray(0, 4))
  return { stamp, isNull: versioning === 'suspended' }
}

/** The changes to make in place of those that an edit gave. */
export async function keepingVersions(draft: Draft, changes: FileChange[]): Promise<Change[]> {
  const [tree, stamp] = [await draft.rows(), await nextStamp(draft)]
  const all: Change[] = []
  let bytes = 0
  // Of two changes to one key the later stands, and only that one makes a version.
  for (const change of new Map(changes.map((each) => [toHex(each.key), each])).values()) {
    const key = isReserved(change.key) ? '' : textOf(change.key)
    const isObject = key !== '' && equals(fromString(key), change.key)
    for (const made of isObject ? await changesFor({ draft, tree, stamp }, key, change) : [change]) {
      all.push(made)
      bytes += made.key.length + (made.value?.length ?? 0)
    }
    if (stamp !== undefined && bytes > MAX_COMMIT.bytes)
      throw new TooLargeError('The versions to keep are too much for one commit. Take the subfolders one at a time.')
  }
  return all
}

async function changesFor(
  { draft, tree, stamp }: { draft: Draft; tree: Tree; stamp: Stamp | undefined },
  key: string,
  change: FileChange,
): Promise<Change[]> {
  const { value, file, copyOf, kept } = change
  const old = versionsIn(key, (await tree.get(change.key))?.cells).filter(hasVersions)
  const given = value && itemIn(key, { dot: draft.dot, value, file })
  const written = given !== undefined && hasVersions(given) ? given : undefined
  // A conflict copy that gets a row of its own is no new write. It keeps its bytes, and with them its author.
  const isCopy = copyOf !== undefined && !equals(copyOf.key, change.key)
  const isNew = written !== undefined && change.amends !== true && !isCopy
  const staying = isNew ? [] : (written ? [written] : versionsIn(key, kept).filter(hasVersions)).map(idOf)
  const deletes = !isNew && staying.length === 0 && (old.length > 0 || change.alwaysMarks === true)
  const replacesNull = (isNew || deletes) && stamp?.isNull !== false

  const changes = replacesNull ? await noteRemovals(tree, key, NULL_ID) : []
  if (stamp !== undefined) {
    const keptNull = keptKey(key, NULL_ID)
    if (replacesNull && (await tree.get(keptNull)) !== undefined) changes.push({ key: keptNull })
    const leaving = old.filter((item) => !staying.includes(idOf(item)) && !(replacesNull && idOf(item) === NULL_ID))
    changes.push(...leaving.map((item) => keeping(key, item)))
    if (deletes) {
      const marker = { ...newObject(key, dateOf(draft.dot)), ...stamp, deleted: true }
      changes.push({ key: keptKey(key, idOf(marker)), value: Entry.encode(marker) })
    }
  }
  if (written === undefined) return [...changes, change]

  const item = isNew ? { ...written, ...stamp } : written
  const inherited = change.notesFrom && (await notesOf(tree, change.notesFrom, draft))
  const notes = { tags: change.notes?.tags ?? inherited?.tags, parts: change.notes?.parts ?? inherited?.parts }
  const stamped = isNew && stamp !== undefined ? { ...change, value: Entry.encode(item), copyOf: undefined } : change
  return [...changes, stamped, ...noteChanges(item, notes)]
}

/** A folder has versions only if it was put as an object. */
function hasVersions({ type, keyed }: Item): boolean {
  return type !== 'folder' || keyed
}

/**
 * Writes the state of versioning again, before lost rows are given up. If its row went with them, later writes would
 * silently stop keeping versions.
 */
export async function versioningRenewal(draft: Draft): Promise<Change[]> {
  const versioning = await versioningOf(draft)
  return versioning === undefined ? [] : [{ key: VERSIONING_KEY, value: fromString(versioning) }]
}

/** If the ring has lost the row that says so, versions are kept, since that can be undone and the opposite cannot. */
async function versioningOf(draft: Draft): Promise<Versioning | undefined> {
  const rows = await draft.rowsWithGaps()
  if (!hasReserved(rows)) return undefined
  return (await versioningIn(await draft.rows())) ?? (rows.hasGapIn({ gte: VERSIONING_KEY }) ? 'enabled' : undefined)
}
