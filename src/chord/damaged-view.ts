import type { MetaStore } from '../storage/engine.ts'
import { SavedView } from './pb/chord.ts'

const SAVED_VIEW = 'view'

/**
 * Notes in a stopped host's saved view that the host has lost entries. A settled host then resumes as `returning`, so
 * that readers do not take its "not found" as proof that a key does not exist.
 */
export async function markDamaged(store: MetaStore): Promise<void> {
  const bytes = await store.getMeta(SAVED_VIEW)
  if (bytes === undefined || bytes.length === 0) return
  const view = SavedView.decode(bytes)
  if (view.record !== undefined) await store.setMeta(SAVED_VIEW, SavedView.encode({ ...view, damaged: true }))
}
