// The changes that delete versions for good. They are made in transactions: if two nodes each deleted one of a key's
// last two versions, the first would otherwise make current the very version that the second deletes.

import { fromString } from 'uint8arrays/from-string'
import type { Change } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { itemsOf } from './conflicts.ts'
import { itemIn, type Item } from './item.ts'
import { noteRemovals } from './notes.ts'
import { removals, spared } from './object-rows.ts'
import { currentVersions, idOf, keeping, keptKey, latestAt, versionsIn, versionsOf } from './version-rows.ts'

/** Deletes one version or delete marker. If it was the latest, the one before it takes its place. */
export async function versionRemoval(tree: Tree, key: string, id: string): Promise<Change[]> {
  const changes = await discards(tree, key, new Set([id]))
  const latest = await latestAt(tree, key)
  if (latest === undefined || idOf(latest) !== id) return changes
  const next = await newestBesides(tree, key, id)
  if (next !== undefined && next.keptAt === undefined) return changes

  const others = (await currentVersions(tree, key)).filter((item) => idOf(item) !== id)
  changes.push(...others.map((item) => keeping(key, item)))
  if (next === undefined || next.deleted) return [...changes, ...(await removals(tree, [key]))]
  const [from, cell] = [next.keptAt!, next.cell!]
  return [
    ...changes,
    { key: from },
    { key: fromString(key), value: cell.value, file: cell.file, copyOf: { key: from, cell } },
  ]
}

/** Removes versions and their notes from wherever they are, and puts nothing in their place. */
export async function discards(tree: Tree, key: string, ids: Set<string>): Promise<Change[]> {
  const changes: Change[] = []
  for (const id of ids) {
    if ((await tree.get(keptKey(key, id))) !== undefined) changes.push({ key: keptKey(key, id) })
    changes.push(...(await noteRemovals(tree, key, id)))
  }
  if (!(await currentVersions(tree, key)).some((item) => ids.has(idOf(item)))) return changes
  const { cells } = (await tree.get(fromString(key)))!
  // Files that conflicted before versioning began all have the null id. Only the first is that version.
  const versions = versionsIn(key, cells).map(({ cell }) => cell)
  const copies = itemsOf(key, cells).filter((item) => ids.has(idOf(item)) && !versions.includes(item.cell))
  const kept = cells.filter((cell) => !ids.has(idOf(itemIn(key, cell))))
  return [...changes, { key: fromString(key), kept }, ...spared(copies)]
}

async function newestBesides(tree: Tree, key: string, id: string): Promise<Item | undefined> {
  for await (const item of versionsOf(tree, key)) if (idOf(item) !== id) return item
  return undefined
}
