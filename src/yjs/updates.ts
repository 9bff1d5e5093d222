// Work on encoded Yjs updates. Applying one is idempotent, and the order does not matter.

import * as Y from 'yjs'
import { MERGED_AT_ONCE } from './limits.ts'

export function sizeOf(updates: Uint8Array[]): number {
  return updates.reduce((bytes, update) => bytes + update.length, 0)
}

export function isUpdate(bytes: Uint8Array): boolean {
  try {
    Y.decodeUpdate(bytes)
    return true
  } catch {
    return false
  }
}

/** One update with the effect of them all. It still has the content that they delete. */
export function merge(updates: Uint8Array[]): Uint8Array {
  if (updates.length <= MERGED_AT_ONCE) return Y.mergeUpdates(updates)
  const half = updates.length >> 1
  return Y.mergeUpdates([merge(updates.slice(0, half)), merge(updates.slice(half))])
}

/** In one transaction, so that observers see one change. The largest go first, as the others mostly build on them. */
export function applyAll(doc: Y.Doc, updates: Uint8Array[], origin?: unknown): void {
  const inOrder = updates.toSorted((a, b) => b.length - a.length)
  Y.transact(doc, () => inOrder.forEach((update) => Y.applyUpdate(doc, update)), origin, false)
}

/** Like `merge`, but with `gc` it leaves out the content that has been deleted. */
export function squash(updates: Uint8Array[], gc: boolean): Uint8Array {
  const doc = new Y.Doc({ gc })
  applyAll(doc, updates)
  return Y.encodeStateAsUpdate(doc)
}

/** What a document has been given and cannot apply yet, for lack of earlier updates. */
export function heldBackIn({ store }: Y.Doc): Uint8Array[] {
  return [store.pendingStructs?.update, store.pendingDs].flatMap((held) =>
    held ? [Y.convertUpdateFormatV2ToV1(held)] : [],
  )
}

/** The part of an update that the others lack, if there is any. */
export function beyond(update: Uint8Array, others: Uint8Array[]): Uint8Array | undefined {
  const doc = new Y.Doc({ gc: false })
  applyAll(doc, others)
  const added: Uint8Array[] = []
  doc.on('update', (part) => added.push(part))
  Y.applyUpdate(doc, update)
  // What waits for a missing update causes no event, and must not be dropped.
  if (heldBackIn(doc).length > 0) return update
  return added.length === 0 ? undefined : merge(added)
}
