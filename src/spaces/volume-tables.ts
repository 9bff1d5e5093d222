// Frees the two tables of a removed volume.

import type { VolumeStore } from '../volumes/store.ts'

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
