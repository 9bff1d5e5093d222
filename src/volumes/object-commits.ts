// What the calls on objects and on uploads share: how an object is shown to a caller, and how one is committed.

import type { Receipt } from '../blocks/api.ts'
import { worstOf } from '../dhash/client/write.ts'
import { finishing, InvalidInputError } from '../errors.ts'
import { dateOf, type Draft } from '../tables/draft.ts'
import type { Tree } from '../tables/tree.ts'
import { keyOf, versionOf, type Item } from './item.ts'
import { nextStamp } from './keep-versions.ts'
import { expiryOf } from './lifecycle-rules.ts'
import { noteOf, type Notes } from './notes.ts'
import { asObject, objectAt, place } from './object-rows.ts'
import type { Condition, DeleteMarker, VolumeObject } from './objects-api.ts'
import { conditionFailed } from './only-if.ts'
import { checkLength, checkRange } from './path.ts'
import { hasReserved } from './reserved.ts'
import type { VolumeStore } from './store.ts'
import { idOf, madeAtMs, VERSIONING_KEY } from './version-rows.ts'

export function checkKey(key: string): void {
  if (typeof key !== 'string' || key === '' || key.includes('\0') || !key.isWellFormed())
    throw new InvalidInputError("An object's key is Unicode text of one or more characters, none of them NUL.")
  checkLength(key, { syscall: 'key', path: key })
}

export function checkCondition(onlyIf: Condition | undefined): void {
  if (onlyIf !== undefined && typeof onlyIf !== 'function')
    throw new InvalidInputError('The option "onlyIf" is a function, such as (current) => current === undefined.')
}

/** Shows the items of one state of a volume as objects. */
export class ObjectMaker {
  constructor(
    private readonly store: VolumeStore,
    readonly tree: Tree,
    private readonly showsIds: boolean,
  ) {}

  static async of(store: VolumeStore, tree: Tree): Promise<ObjectMaker> {
    // The loss of that one row must not make every object unreadable.
    const isVersioned = hasReserved(tree) && (await tree.getUnlessLost(VERSIONING_KEY)) !== undefined
    return new ObjectMaker(store, tree, isVersioned)
  }

  /** `known` are the notes of an item that has just been written, and that the rows may have replaced already. */
  object(given: Item, known?: Notes): VolumeObject {
    const { store, tree } = this
    const [item, key] = [asObject(given), keyOf(given)]
    const isVersioned = this.showsIds || item.stamp !== ''
    return {
      type: 'object',
      key,
      size: item.size,
      mtimeMs: isVersioned ? madeAtMs(item) : item.mtimeMs,
      changedAtMs: dateOf(item.dot!),
      version: versionOf(item),
      ...(isVersioned && { versionId: idOf(item) }),
      metadata: Object.fromEntries(item.metadata),
      async *read(range = {}) {
        checkRange(range, { syscall: 'read', path: key })
        yield* store.read(item, range)
      },
      getTags: async () => (known ? known.tags : await noteOf(tree, item, 'tags')) ?? {},
      getParts: async () => (known ? known.parts : noteOf(tree, item, 'parts')),
      getExpiry: () => expiryOf(tree, item, known && (known.tags ?? {})),
    }
  }

  version(item: Item): VolumeObject | DeleteMarker {
    if (!item.deleted) return this.object(item)
    return { type: 'marker', key: keyOf(item), versionId: idOf(item), mtimeMs: item.mtimeMs }
  }
}

/** Fails unless the key's current object meets the condition. It has to run in a transaction. */
export async function requireCondition(
  store: VolumeStore,
  draft: Draft,
  key: string,
  onlyIf: Condition | undefined,
): Promise<void> {
  if (onlyIf === undefined) return
  // An object whose row is lost must not be taken for absent.
  const tree = await draft.rowsWithGaps()
  const item = await objectAt(tree, key)
  const holds: unknown = onlyIf(item && (await ObjectMaker.of(store, tree)).object(item))
  // A promise would count as true, whatever it came to.
  if (typeof holds !== 'boolean') throw new InvalidInputError('The function "onlyIf" has to return true or false.')
  if (!holds) throw conditionFailed(key)
}

interface ObjectCommit {
  /** From storing the object's content. The result reports the worse of that and the commit's receipt. */
  receipt?: Receipt | undefined
  onlyIf: Condition | undefined
  signal: AbortSignal | undefined
}

/** Commits the object that `make` returns. With a condition, the commit is a transaction. */
export function commitObject(
  store: VolumeStore,
  make: (tree: Tree, draft: Draft) => Promise<{ item: Item; notes: Notes }>,
  { receipt, onlyIf, signal }: ObjectCommit,
): Promise<VolumeObject & Receipt> {
  const committing = store.commitWithResult(
    signal,
    async ({ tree }, draft) => {
      const { item, notes } = await make(tree, draft)
      await requireCondition(store, draft, keyOf(item), onlyIf)
      // It has its commit's date, so a reader who knows its `mtimeMs` can be told that it has not changed since.
      const { placed, copies, put } = await place(tree, { ...item, mtimeMs: dateOf(draft.dot) })
      const stamp = await nextStamp(draft)
      const result = { item: { ...placed, ...stamp, dot: draft.dot }, notes, stamp }
      return { changes: [...copies, { ...put, notes }], result }
    },
    { transaction: onlyIf !== undefined },
  )
  return finishing(committing, ({ result: { item, notes, stamp }, receipt: committed, state }) => ({
    ...new ObjectMaker(store, state.rows, stamp !== undefined).object(item, notes),
    ...worstOf(committed, receipt),
  }))
}
