import type { MetaStore } from '../storage/engine.ts'
import { SavedView } from './pb/chord.ts'

const SAVED_VIEW = 'view'

/** Has a host that lost entries while it was stopped resume as a returning one, whose "no" counts for nothing. */
export async function markDamaged(store: MetaStore): Promise<void> {
  const bytes = await store.getMeta(SAVED_VIEW)
  if (bytes === undefined || bytes.length === 0) return
  const view = SavedView.decode(bytes)
  if (view.record !== undefined) await store.setMeta(SAVED_VIEW, SavedView.encode({ ...view, damaged: true }))
}
