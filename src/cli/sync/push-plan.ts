import { randomBytes } from 'node:crypto'
import { quote } from '../../files/path.ts'
import { counted, note } from '../output.ts'
import { obstacleTo, removable, type Comparison, type SyncFlags } from './comparison.ts'
import { foldersAbove, isFolderKey, pathOf } from './folder.ts'

/** The longest name that common file systems hold. */
const NAME_BYTES = 255

export interface PushPlan {
  removals: Set<string>
  writes: string[]
  /** The paths for those writes that go to a conflict copy, as one side has a file where the other has a folder. */
  diverted: Map<string, string>
}

/** It reports what cannot be pushed. */
export function planPush(comparison: Comparison, flags: SyncFlags): PushPlan {
  const { local, remote, seen, edited, report } = comparison
  const { deletable, unseen } = findDeleted(comparison)
  const removals = flags.delete === true ? deletable : new Set<string>()
  if (flags.delete === true && unseen > 0)
    note(`Kept ${counted(unseen, 'file')} in the volume that this folder has not seen. Pull first.`)

  const writes: string[] = []
  const clashes = new Map<string, string>()
  const refused = new Set<string>()
  let gone = 0
  for (const [key, { mtimeMs }] of local.entries) {
    const before = seen.entries.get(key)
    const touched = mtimeMs !== before?.mtimeMs && (!remote.has(key) || comparison.knows(key))
    if (!edited.has(key) && !touched) {
      if (!remote.has(key) && !isFolderKey(key) && before?.copy === undefined) gone++
      continue
    }
    const obstacle = obstacleTo(key, (other) => remote.has(other) && !removals.has(other))
    if (obstacle === undefined) writes.push(key)
    else if (deletable.has(obstacle)) refused.add(obstacle)
    else if (edited.has(key) || !isFolderKey(key)) {
      // The folders above it go too, so that they keep their modes.
      const path = pathOf(obstacle)
      for (const each of [...foldersAbove(key), key]) if (pathOf(each).length >= path.length) clashes.set(each, path)
    }
  }
  for (const obstacle of refused) {
    const [path, what] = [pathOf(obstacle), isFolderKey(obstacle) ? 'folder' : 'file']
    report.fail(path, `Cannot push ${quote(path)}: the volume has a ${what} of that name. Rename it, or use --delete.`)
  }
  if (gone > 0) {
    note(
      `Did not send ${counted(gone, 'unchanged file')} that the volume no longer has. ` +
        'Touch one to send it again, or remove them here with "pull --delete".',
    )
  }
  // In the order of the volume's rows, each commit rewrites few of its chunks.
  return { removals, writes: [...writes, ...clashes.keys()].sort(), diverted: divert(clashes) }
}

/** What `--delete` removes, and how many files it leaves as this folder has not seen them. */
function findDeleted(comparison: Comparison): { deletable: Set<string>; unseen: number } {
  const { local, remote, seen } = comparison
  let unseen = 0
  const deletable = removable(remote.keys(), (key) => {
    if (local.entries.has(key) || comparison.faultAt(key) !== undefined) return false
    if (isFolderKey(key)) return seen.entries.has(key)
    if (!comparison.knows(key)) unseen++
    return comparison.knows(key)
  })
  return { deletable, unseen }
}

/** Gives each key a path in or at the conflict copy of the path at which it clashes. */
function divert(clashes: Map<string, string>): Map<string, string> {
  const copies = new Map([...new Set(clashes.values())].map((path) => [path, newCopyPath(path)]))
  return new Map([...clashes].map(([key, path]) => [key, copies.get(path)! + pathOf(key).slice(path.length)]))
}

/** In the form that the volume gives its own conflict copies. */
function newCopyPath(path: string): string {
  const name = path.slice(path.lastIndexOf('/') + 1)
  const [, stem = name, extension = ''] = /^(.+)(\.[^.]{0,16})$/su.exec(name) ?? []
  const ending = ` (conflict ${new Date().toISOString().slice(0, 10)} ${randomBytes(3).toString('hex')})${extension}`
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(NAME_BYTES - Buffer.byteLength(ending)))
  return path.slice(0, -name.length) + stem.slice(0, read) + ending
}
