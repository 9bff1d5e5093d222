// A version's notes are its tags, and the sizes of the parts that it was uploaded in. Either can be too large for the
// version's row, so each has a reserved row. A change of tags then never writes the object's row, where it could undo a
// put or a deletion that another node makes at the same time.

import { fromString } from 'uint8arrays/from-string'
import { decoding } from '../access/signatures.ts'
import { InvalidInputError, TooLargeError } from '../errors.ts'
import { textOf } from '../records/author.ts'
import { sha256, toHex } from '../ring/hash.ts'
import type { Change, Draft } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { keyOf, type Item } from './item.ts'
import { TAGS } from './limits.ts'
import type { ObjectPart, Tags } from './objects-api.ts'
import { hasReserved, reservedKey } from './reserved.ts'
import { idOf } from './version-rows.ts'

export interface Notes {
  tags?: Tags | undefined
  parts?: ObjectPart[] | undefined
}

const KINDS = ['tags', 'parts'] as const

export function checkedTags(tags: Tags): Tags {
  const isText = (text: unknown): boolean => typeof text === 'string' && text.isWellFormed()
  if (
    typeof tags !== 'object' ||
    tags === null ||
    Symbol.iterator in tags ||
    !Object.entries(tags).flat().every(isText)
  )
    throw new InvalidInputError('Tags are an object whose values are strings.')
  const pairs = Object.entries(tags)
  if (pairs.length > TAGS.count) throw new TooLargeError(`An object may have ${TAGS.count} tags.`)
  if (pairs.some(([name, value]) => name === '' || name.length > TAGS.nameChars || value.length > TAGS.valueChars))
    throw new InvalidInputError(
      `A tag's name has 1 to ${TAGS.nameChars} characters, and its value up to ${TAGS.valueChars}.`,
    )
  return Object.fromEntries(pairs)
}

/** In a commit, give the `draft`, which has the large values that are not stored yet. */
export async function noteOf<Kind extends keyof Notes>(
  tree: Tree,
  item: Item,
  kind: Kind,
  draft?: Draft,
): Promise<Notes[Kind]> {
  const row = hasReserved(tree) ? await tree.get(noteKey(kind, keyOf(item), idOf(item))) : undefined
  for (const cell of row?.cells ?? []) {
    const text = textOf(await tree.chunks.valueOf(draft?.readable(cell) ?? cell, row!.key))
    const mark = markOf(item)
    if (text.startsWith(mark))
      return decoding(`The ${kind} of an object`, () => JSON.parse(text.slice(mark.length)) as Notes[Kind])
  }
  return undefined
}

export async function notesOf(tree: Tree, item: Item, draft?: Draft): Promise<Notes> {
  return { tags: await noteOf(tree, item, 'tags', draft), parts: await noteOf(tree, item, 'parts', draft) }
}

/** Writes the notes that are given. An empty one is removed. */
export function noteChanges(item: Item, notes: Notes): Change[] {
  return KINDS.flatMap((kind) => {
    const [note, key] = [notes[kind], noteKey(kind, keyOf(item), idOf(item))]
    if (note === undefined) return []
    return Object.keys(note).length === 0 ? { key } : { key, value: fromString(markOf(item) + JSON.stringify(note)) }
  })
}

export async function noteRemovals(tree: Tree, key: string, id: string): Promise<Change[]> {
  const changes: Change[] = []
  for (const kind of KINDS) {
    const row = noteKey(kind, key, id)
    if ((await tree.get(row)) !== undefined) changes.push({ key: row })
  }
  return changes
}

function noteKey(kind: keyof Notes, key: string, id: string): Uint8Array {
  return reservedKey(kind, `${key}\0${id}`)
}

/** Two nodes may each put a null version at once. This mark keeps the one that wins from showing the other's notes. */
function markOf({ mtimeMs, size, target, metadata }: Item): string {
  return toHex(sha256(JSON.stringify([mtimeMs, target?.length ?? size, [...metadata]])).subarray(0, 8))
}
