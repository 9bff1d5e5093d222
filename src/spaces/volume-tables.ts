// The work on a volume's two tables that its owner's node does: applying lifecycle rules, and freeing a removed volume.

import { applyLifecycle } from '../volumes/lifecycle.ts'
import type { VolumeStore } from '../volumes/store.ts'
import { UploadCalls } from '../volumes/uploads.ts'

export async function expire(store: VolumeStore, signal: AbortSignal | undefined): Promise<void> {
  await applyLifecycle(store, new UploadCalls(store), signal)
}

export async function destroyTables(
  { table, uploads, access }: VolumeStore,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (const { collector } of [table, uploads]) await collector.withCopies(access.w).destroy(signal)
}

/** Says whether the volume was still removed. Another device may have undeleted it. */
export async function finishRemoval(
  { table, uploads, access }: VolumeStore,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (!(await table.collector.withCopies(access.w).finishRemoval(signal))) return false
  await uploads.collector.withCopies(access.w).destroy(signal)
  return true
}
