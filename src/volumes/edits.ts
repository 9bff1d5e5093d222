// The edits behind a volume's calls. Each reads a `VolumeView`, and returns the row changes for one call or fails as
// `node:fs` would. If two of the changes have the same key, the later one wins.

import type { Dot } from '../tables/chunks.ts'
import type { Change } from '../tables/draft.ts'
import type { EntryOptions, Replacing, WriteFileOptions } from './api.ts'
import { copyPath } from './conflicts.ts'
import { carryOf, newItem, putOf, removalOf, sameContent, versionOf, type Item } from './item.ts'
import type { FileChange } from './keep-versions.ts'
import { MAX_COMMIT } from './limits.ts'
import { checkedMetadata, weightOf } from './metadata.ts'
import type { Metadata } from './objects-api.ts'
import { checkLength, folderKey, fsError, parentOf, type Doing } from './path.ts'
import { rangeOf, type VolumeView } from './view.ts'

/** Writes a file or link. One that replaces a file keeps its mode, unless `mode` is given. */
export async function put(view: VolumeView, item: Item, options: WriteFileOptions, doing: Doing): Promise<Change[]> {
  const old = await view.find(item.path)
  if (old !== undefined && options.flag === 'wx') throw fsError('EEXIST', doing)
  if (old !== undefined && old.type !== 'file') throw fsError(old.type === 'folder' ? 'EISDIR' : 'ELOOP', doing)
  return [
    ...(await makeAbove(view, item.path, options.recursive, doing)),
    ...(await view.settle(item.path)),
    putOf(options.mode === undefined && old !== undefined ? { ...item, mode: old.mode } : item),
  ]
}

/**
 * A write must not silently replace a version that its writer never saw. If the file now at the item's path is not the
 * `seen` one, returns the change that keeps it as a conflict copy.
 */
export async function keepUnseen(
  view: VolumeView,
  item: Item,
  seen: Item | Replacing['replaces'],
  dot: Dot,
): Promise<Change[]> {
  const now = await view.find(item.path)
  if (now === undefined || now.type === 'folder' || sameContent(now, item)) return []
  if (typeof seen === 'string' ? versionOf(now) === seen : seen && sameContent(now, seen)) return []
  return [carryOf({ ...now, path: copyPath(now, dot) })]
}

export async function mkdir(view: VolumeView, folder: Item, recursive: boolean, doing: Doing): Promise<Change[]> {
  const old = await view.find(folder.path)
  if (old?.type === 'folder' && recursive) return []
  if (old !== undefined) throw fsError('EEXIST', doing)
  return [...(await makeAbove(view, folder.path, recursive, doing)), putOf(folder)]
}

export async function amend(
  view: VolumeView,
  path: string,
  given: EntryOptions & Replacing,
  doing: Doing,
): Promise<Change[]> {
  if (path === '') throw fsError('EINVAL', doing, 'the root has no mode or time to set')
  const item = await view.require(path, doing)
  const { mode = item.mode, mtimeMs = item.mtimeMs, replaces } = given
  if (replaces !== undefined && item.type !== 'folder' && versionOf(item) !== replaces) return []
  return [...(await view.settleAround(item)), amendment(item, { mode, mtimeMs })]
}

export async function updateMetadata(
  view: VolumeView,
  path: string,
  { change, mtimeMs }: { change: (metadata: Metadata) => Metadata; mtimeMs: number | undefined },
  doing: Doing,
): Promise<Change[]> {
  if (path === '') throw fsError('EINVAL', doing, 'the root has no metadata')
  const item = await view.require(path, doing)
  const metadata = checkedMetadata(change(Object.fromEntries(item.metadata)))
  return [...(await view.settleAround(item)), amendment(item, { metadata, mtimeMs: mtimeMs ?? item.mtimeMs })]
}

function amendment(item: Item, fields: Partial<Item>): FileChange {
  return { ...putOf({ ...item, ...fields }), amends: true, notesFrom: item }
}

export async function remove(view: VolumeView, item: Item, doing: Doing): Promise<Change[]> {
  const { path } = item
  if (path === '') throw fsError('EINVAL', doing, 'the root cannot be removed')
  const changes = await view.settleAround(item)
  // A folder may have no row, and exist only because of the paths under it. It gets a row now, or it would vanish with
  // its last entry.
  const parent = parentOf(path)
  if (parent !== '' && !(await view.hasRow(folderKey(parent))))
    changes.push(putOf(newItem('folder', parent, view.nowMs)))
  if (item.type !== 'folder') return [...changes, removalOf(path)]
  if ((await view.tree.count(rangeOf(path))) > MAX_COMMIT.changes) throw tooMuch(doing)
  // Copies, so that the chunks that the keys came from need not stay in memory.
  for await (const { key } of view.tree.rows(rangeOf(path))) changes.push({ key: new Uint8Array(key) })
  return changes
}

export async function rename(view: VolumeView, from: string, to: string, doing: Doing): Promise<Change[]> {
  for (const path of [from, to]) await view.requireFolder(parentOf(path), doing)
  const item = await view.require(from, doing)
  if (item.type !== 'folder' && doing.dest?.endsWith('/') === true) throw fsError('ENOTDIR', doing)
  if (from === to) return []
  if (to.startsWith(folderKey(from))) throw fsError('EINVAL', doing, 'a folder cannot move into itself')
  if (from.startsWith(folderKey(to))) throw fsError('ENOTEMPTY', doing)
  const old = await view.find(to)
  if (old !== undefined && (old.type === 'folder') !== (item.type === 'folder'))
    throw fsError(old.type === 'folder' ? 'EISDIR' : 'ENOTDIR', doing)
  if (old?.type === 'folder' && !(await view.isEmpty(to))) throw fsError('ENOTEMPTY', doing)

  const settled = await (old === undefined ? view.settle(to) : view.settleAround(old))
  return [...settled, ...(await remove(view, item, doing)), ...(await placedAt(view, item, to, doing))]
}

export async function copy(
  view: VolumeView,
  from: string,
  to: string,
  recursive: boolean,
  doing: Doing,
): Promise<Change[]> {
  await view.requireFolder(parentOf(to), doing)
  const item = await view.require(from, doing)
  if (item.type === 'folder' && !recursive)
    throw fsError('EISDIR', doing, 'it is a folder, which needs { recursive: true }')
  if (from === to || to.startsWith(folderKey(from))) throw fsError('EINVAL', doing, 'nothing can be copied into itself')
  const old = await view.find(to)
  if (old !== undefined && (old.type === 'folder' || item.type === 'folder')) throw fsError('EEXIST', doing)
  return [...(await view.settle(to)), ...(await placedAt(view, item, to, doing))]
}

/** The rows of an item, and of all that is in it, at another path. */
async function placedAt(view: VolumeView, item: Item, to: string, doing: Doing): Promise<Change[]> {
  const changes: FileChange[] = [{ ...putOf({ ...item, path: to }), notesFrom: item }]
  if (item.type !== 'folder') return changes
  let bytes = 0
  for await (const inner of view.walk(item.path)) {
    const path = to + inner.path.slice(item.path.length)
    checkLength(path, doing)
    bytes += path.length + inner.content.length + weightOf(inner.metadata)
    if (bytes > MAX_COMMIT.bytes || changes.length > MAX_COMMIT.changes) throw tooMuch(doing)
    changes.push({ ...putOf({ ...inner, path }), notesFrom: inner })
  }
  return changes
}

async function makeAbove(
  view: VolumeView,
  path: string,
  allowed: boolean | undefined,
  doing: Doing,
): Promise<Change[]> {
  const missing = await view.missingAbove(path, doing)
  if (missing.length > 0 && allowed !== true) throw fsError('ENOENT', doing)
  return missing.map((folder) => putOf(newItem('folder', folder, view.nowMs)))
}

function tooMuch(doing: Doing): Error {
  return fsError('EFBIG', doing, 'the folder holds too much for one commit, so take its subfolders one at a time')
}
